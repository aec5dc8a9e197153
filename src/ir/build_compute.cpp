// Reductions, products and the primitives that are kept whole.
#include <algorithm>

#include "core/dtype.h"
#include "ir/build_checks.h"
#include "ir/build_ops.h"

namespace tempra::ir {
namespace {

void expect_float(Value x, const char* what) {
  if (!is_float(x.dtype())) fail("{} needs floats, not {}", what, tempra::name_of(x.dtype()));
}

void expect_number(Value x, const char* what) {
  if (!is_float(x.dtype()) && !is_integer(x.dtype()))
    fail("{} needs numbers, not {}", what, tempra::name_of(x.dtype()));
}

std::vector<int> ascending(std::vector<int> axes, int rank) {
  for (int& axis : axes) axis = normalize_axis(axis, rank);
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  return axes;
}

Type slid(Value x, const Sliding& sliding, const Dims& lengths, const Dim& channels) {
  const std::size_t axes = lengths.size();
  expect_rank(x, static_cast<int>(axes) + 2, "the input");
  if (sliding.taps.size() != axes || sliding.strides.size() != axes || sliding.dilations.size() != axes ||
      sliding.pads.size() != axes) {
    fail("the kernel, strides, dilations and pads must each cover {} spatial axes", axes);
  }
  Type type{x.dtype(), {x.dim(0)}};
  for (std::size_t i = 0; i < axes; ++i) {
    const auto [least, most] = std::minmax({sliding.taps[i], sliding.strides[i], sliding.dilations[i]});
    if (least < 1 || most > 1 << 30) fail("kernel lengths, strides and dilations must be between 1 and 2^30");
    x.builder().require_at_least(lengths[i], 0, "the input {} is smaller than the kernel", {x.shape()});
    type.shape.push_back(lengths[i]);
  }
  type.shape.push_back(channels);
  return type;
}

Dims with_matrix(Dims batch, const Dim& rows, const Dim& columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return batch;
}

Dims batch_of(Value x) { return {x.shape().begin(), x.shape().end() - 2}; }

}  // namespace

Value reduce(Value x, Combine combine, std::vector<int> axes) {
  if (is_coded(x.dtype()) || combine == Combine::Sum || combine == Combine::Product)
    expect_number(x, "a reduction");
  axes = ascending(std::move(axes), x.rank());
  Type type = x.type();
  for (const int axis : axes) type.shape[axis] = 1;
  return type == x.type() ? x : x.builder().add(Reduce{combine, std::move(axes)}, {x}, std::move(type));
}

Value arg_reduce(Value x, int axis, bool largest) {
  if (is_coded(x.dtype())) expect_number(x, "a search");
  axis = normalize_axis(axis, x.rank());
  Type type{DType::I64, x.shape()};
  type.shape[axis] = 1;
  return x.builder().add(ArgReduce{axis, largest}, {x}, std::move(type));
}

Value cumulate(Value x, Combine combine, int axis) {
  expect_number(x, "a running sum or product");
  return x.builder().add(Cumulate{combine, normalize_axis(axis, x.rank())}, {x}, x.type());
}

Values top_k(Value x, const Dim& k, int axis, bool largest) {
  if (is_coded(x.dtype())) expect_number(x, "sorting");
  x.builder().require_at_least(k, 0, "k is {}, which is negative", {{k}});
  x.builder().require_at_least(x.dim(axis), k, "k is {}, which is more than that axis of {} has",
                               {{k}, x.shape()});
  const Value rows = move_axis(x, axis, -1);
  Dims shape = rows.shape();
  shape.back() = k;
  Values results =
      x.builder().add(TopK{largest}, {rows}, std::vector<Type>{{x.dtype(), shape}, {DType::I64, shape}});
  for (Value& result : results) result = move_axis(result, -1, axis);
  return results;
}

Value window(Value x, Combine combine, Sliding sliding, const Dims& lengths) {
  expect_number(x, "pooling");
  Type type = slid(x, sliding, lengths, x.dim(-1));
  return x.builder().add(Window{combine, std::move(sliding)}, {x}, std::move(type));
}

Value matmul(Value a, Value b) {
  expect_number(a, "a matrix product");
  expect_type(b, a.dtype(), "the second factor");
  if (a.rank() < 2 || b.rank() < 2)
    fail("cannot multiply {} by {}", tempra::to_string(a.shape()), tempra::to_string(b.shape()));
  const Dim m = a.dim(-2), n = b.dim(-1), k = agree(a.dim(-1), b.dim(-2), "cannot multiply {} by {}", a, b);
  const Dims batch = broadcast_shapes(a.builder(), batch_of(a), batch_of(b));
  const bool shared = product(batch_of(b)) == 1;
  a = broadcast_to(restated(a, with_matrix(batch_of(a), m, k)), with_matrix(batch, m, k));
  b = shared ? restated(b, {k, n})
             : broadcast_to(restated(b, with_matrix(batch_of(b), k, n)), with_matrix(batch, k, n));
  return a.builder().add(MatMul{}, {a, b}, Type{a.dtype(), with_matrix(batch, m, n)});
}

Value conv(Value x, Value weights, Sliding sliding, std::int64_t groups, const Dims& lengths) {
  expect_number(x, "a convolution");
  expect_type(weights, x.dtype(), "the weights");
  expect_rank(weights, x.rank(), "the weights");
  ensure(lengths.size() >= 2, "a convolution has fewer than two spatial axes");
  const std::int64_t outputs = weights.dim(0).value(), inputs = weights.dim(-1).value();
  if (groups < 1 || outputs % groups != 0) fail("{} output channels do not form {} groups", outputs, groups);
  Type type = slid(x, sliding, lengths, outputs);
  for (int i = 0; i < std::ssize(lengths); ++i) {
    if (weights.dim(i + 1).value() != sliding.taps[i]) fail("the kernel's shape is not that of the weights");
  }
  Dims shape = x.shape();
  shape.back() = Dim(inputs) * groups;
  x.builder().require_equal(x.dim(-1), shape.back(), "the input has {} channels, but the weights take {}",
                            {{x.dim(-1)}, {shape.back()}});
  return x.builder().add(Conv{std::move(sliding), groups}, {restated(x, shape), weights}, std::move(type));
}

Values recurrent(Value x, Value initial, const Values& weights, std::vector<Recurrent::Stage> stages) {
  expect_float(x, "a recurrence");
  expect_rank(x, 4, "a recurrence's input");
  expect_rank(initial, 3, "the initial state");
  expect_type(initial, x.dtype(), "the initial state");
  ensure(weights.size() == stages.size(), "a recurrence needs one weight for each stage");
  const char* misfit = "the state {} does not fit the input {}";
  const Dim batch = agree(x.dim(1), initial.dim(1), misfit, initial, x),
            hidden = agree(x.dim(3), initial.dim(2), misfit, initial, x);
  Values inputs{restated(x, {x.dim(0), batch, x.dim(2), hidden}),
                restated(initial, {initial.dim(0), batch, hidden})};
  for (const Value& weight : weights) {
    expect_rank(weight, 3, "a recurrent weight");
    expect_type(weight, x.dtype(), "a recurrent weight");
    for (const int axis : {1, 2})
      agree(weight.dim(axis), hidden, "the weights {} do not fit the state {}", weight, initial);
    inputs.push_back(restated(weight, {weight.dim(0), hidden, hidden}));
  }
  return x.builder().add(Recurrent{std::move(stages)}, inputs,
                         std::vector<Type>{{x.dtype(), {x.dim(0), batch, hidden}}, inputs[1].type()});
}

Value softmax(Value x, int axis, bool log) {
  expect_float(x, "softmax");
  const Value rows = move_axis(x, axis, -1);
  return move_axis(x.builder().add(Softmax{log}, {rows}, rows.type()), -1, axis);
}

Value normalize(Value x, std::vector<int> axes, float epsilon, bool center) {
  expect_float(x, "normalisation");
  return x.builder().add(Normalize{ascending(std::move(axes), x.rank()), epsilon, center}, {x}, x.type());
}

Value resample(Value x, std::vector<Interpolation> along) {
  if (along.empty()) return x;
  expect_float(x, "interpolation");
  for (Interpolation& one : along) one.axis = normalize_axis(one.axis, x.rank());
  std::ranges::sort(along, {}, &Interpolation::axis);
  Resample op;
  Values inputs{x};
  Type type = x.type();
  for (const Interpolation& one : along) {
    expect_rank(one.positions, 2, "positions");
    op.axes.push_back(one.axis);
    type.shape[one.axis] = one.positions.dim(0);
    inputs.push_back(cast(one.positions, DType::I64));
    inputs.push_back(broadcast_to(cast(one.weights, x.dtype()), one.positions.shape()));
  }
  return x.builder().add(std::move(op), inputs, std::move(type));
}

Value suppress(Value boxes, Value candidates, Value threshold, Value limit) {
  expect_float(boxes, "suppression");
  expect_rank(boxes, 3, "boxes");
  const Dim problems = boxes.dim(0), count = boxes.dim(1);
  const Values inputs{reshape(boxes, {problems, count, 4}), reshape(cast(candidates, DType::I64), {problems}),
                      reshape(cast(threshold, boxes.dtype()), {}), reshape(cast(limit, DType::I64), {})};
  return boxes.builder().add(Suppress{}, inputs, Type{DType::Bool, {problems, count}});
}

}  // namespace tempra::ir
