#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

using Axes = std::vector<int>;

Value sum(Value x, const Axes& axes) { return reduce(x, Combine::Sum, axes); }
Value times(Value x, const Axes& axes) { return reduce(x, Combine::Product, axes); }
Value least(Value x, const Axes& axes) { return reduce(x, Combine::Min, axes); }
Value most(Value x, const Axes& axes) { return reduce(x, Combine::Max, axes); }
Value sum_of_magnitudes(Value x, const Axes& axes) { return sum(abs(x), axes); }
Value sum_of_squares(Value x, const Axes& axes) { return sum(x * x, axes); }

Value as_real(Value x) { return is_float(x.dtype()) ? x : cast(x, DType::F64); }
Value length(Value x, const Axes& axes) { return sqrt(sum_of_squares(as_real(x), axes)); }
Value log_sum(Value x, const Axes& axes) { return log(sum(as_real(x), axes)); }

Value log_sum_exp(Value x, const Axes& axes) {
  const Value peak = most(as_real(x), axes), shift = where(abs(peak) < kInfinity, peak, 0);
  return log(sum(exp(as_real(x) - shift), axes)) + shift;
}

/// `kSince` is the operator set in which the axes became an input.
template <Value (*kReduce)(Value, const Axes&), int kSince = 18>
Value reduction(Node& n) {
  const Value x = n.input(0);
  Axes axes;
  for (const std::int64_t axis : n.list("axes", 1, kSince).value_or(Ints()))
    axes.push_back(normalize_axis(axis, x.rank()));
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  if (axes.empty() && !n.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  const Value y = cast(kReduce(x, axes), x.dtype());
  return n.flag("keepdims", true) ? y : squeeze(y, axes);
}

template <bool kLargest>
Value position_of_best(Node& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  n.builder().require_at_least(x.dim(axis), 1, "the axis is empty in the shape {}", {x.shape()});
  const Value position = n.flag("select_last_index")
                             ? n.builder().dim(x.dim(axis) - 1) - arg_reduce(flip(x, axis), axis, kLargest)
                             : arg_reduce(x, axis, kLargest);
  return n.flag("keepdims", true) ? position : squeeze(position, {axis});
}

template <Combine kCombine>
Value running(Node& n) {
  Value x = n.input(0);
  const int axis = normalize_axis(n.integer(1), x.rank());
  if (n.flag("reverse")) x = flip(x, axis);
  if (n.flag("exclusive"))
    x = slice(pad_axis(x, axis, 1, 0, kCombine == Combine::Sum ? 0 : 1), axis, 0, x.dim(axis));
  x = cumulate(x, kCombine, axis);
  return n.flag("reverse") ? flip(x, axis) : x;
}

Value log_add_exp(Value a, Value b) {
  const Value high = maximum(a, b);
  return where(abs(high) < kInfinity, high + log1p(exp(-abs(a - b))), high);
}

/// No one shift suits all prefixes, so this doubles the reach of each element until it covers the axis.
Value log_cum_sum_exp(Node& n) {
  Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  const std::int64_t length = n.fixed(x.dim(axis));
  for (std::int64_t reach = 1; reach < length; reach += std::min(reach, length - reach)) {
    x = log_add_exp(x, pad_axis(slice(x, axis, 0, length - reach), axis, reach, 0, -kInfinity));
  }
  return x;
}

}  // namespace

Family reductions() {
  using enum Mode;
  return {"Reductions",
          {
              {"ArgMax", position_of_best<true>},
              {"ArgMin", position_of_best<false>},
              {"CumProd", running<Combine::Product>, Widened},
              {"CumSum", running<Combine::Sum>, Widened},
              {"LogCumSumExp", log_cum_sum_exp, Widened},
              {"ReduceL1", reduction<sum_of_magnitudes>, Widened},
              {"ReduceL2", reduction<length>, Widened},
              {"ReduceLogSum", reduction<log_sum>, Widened},
              {"ReduceLogSumExp", reduction<log_sum_exp>, Widened},
              {"ReduceMax", reduction<most>},
              {"ReduceMean", reduction<mean>, Widened},
              {"ReduceMin", reduction<least>},
              {"ReduceProd", reduction<times>, Widened},
              {"ReduceSum", reduction<sum, 13>, Widened},
              {"ReduceSumSquare", reduction<sum_of_squares>, Widened},
          }};
}

}  // namespace tempra::lower
