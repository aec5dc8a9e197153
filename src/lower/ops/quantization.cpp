#include "lower/codes.h"
#include "lower/einsum.h"
#include "lower/geometry.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// A scale or a zero point, which is for the whole of x, for each position along `axis`, or for each block.
Value spread(Value parameter, Value x, std::int64_t given_axis, std::int64_t block = 0) {
  if (product(parameter.shape()) == 1) return reshape(parameter, {});
  const int axis = normalize_axis(given_axis, x.rank());
  if (block == 0) return along(with_shape(parameter, {x.dim(axis)}, "a scale or zero point"), axis, x.rank());
  Dims blocks = x.shape();
  blocks[axis] = ceil_div(blocks[axis], positive(block, "block_size"));
  return slice(repeat(with_shape(parameter, blocks, "a scale or zero point"), axis, block), axis, 0,
               x.dim(axis));
}

/// Rounds what is already divided by its scale. The zero point, if any, is a float.
Value to_steps(Value x, Value zero, DType type, bool saturate = true) {
  if (!is_integer(type) && !is_coded_integer(type)) {
    return converted(zero ? where(equal(zero, 0), x, x + zero) : x, type, {saturate});
  }
  const auto [low, high] = integer_range(type);
  return converted(clamp(zero ? round(x) + zero : round(x), low, high), type);
}

Value as_float(Value x) { return converted(x, DType::F32); }

Value quantize(Node& n) {
  const Value x = n.input(0);
  const auto parameter = [&](std::size_t i) {
    return spread(as_float(n.input(i)), x, n.attr("axis", 1), n.attr("block_size", 0));
  };
  const DType scale_type = n.input(1).dtype(),
              precision = n.dtype("precision", is_float(scale_type) ? scale_type : DType::F32);
  const Value steps = cast(x, precision) / cast(parameter(1), precision);
  const DType type = n.has_input(2) ? n.input(2).dtype() : n.dtype("output_dtype", DType::U8);
  return to_steps(as_float(steps), n.has_input(2) ? parameter(2) : Value(), type, n.flag("saturate", true));
}

Value dequantize(Node& n) {
  const Value x = n.input(0);
  const auto parameter = [&](std::size_t i) {
    return spread(as_float(n.input(i)), x, n.attr("axis", 1), n.attr("block_size", 0));
  };
  const Value steps = n.has_input(2) ? as_float(x) - parameter(2) : as_float(x);
  const DType scale_type = n.input(1).dtype();
  return cast(steps * parameter(1), n.dtype("output_dtype", is_float(scale_type) ? scale_type : DType::F32));
}

Values dynamic_quantize(Node& n) {
  const Value x = n.input(0);
  const auto extreme = [&](Combine combine) {
    return reshape(reduce(x, combine, axis_range(0, x.rank())), {});
  };
  const Value low = minimum(extreme(Combine::Min), 0), high = maximum(extreme(Combine::Max), 0);
  const Value scale = where(equal(low, high), 1, (high - low) / 255),
              zero = round(clamp(-low / scale, 0, 255));
  return {to_steps(x / scale, zero, DType::U8), scale, cast(zero, DType::U8)};
}

/// Input `i` as float32, shaped to broadcast against `x`. A vector lies along `axis`. Absent, it is 0.
Value operand_parameter(Node& n, std::size_t i, Value x, int axis) {
  if (!n.has_input(i)) return n.builder().scalar(0, DType::F32);
  const Value parameter = as_float(n.input(i));
  return parameter.rank() > 1 ? parameter : spread(parameter, x, axis);
}

/// Input `i` less its zero point, which is input `zero`.
Value centered(Node& n, std::size_t i, std::size_t zero, int axis) {
  return as_float(n.input(i)) - operand_parameter(n, zero, n.input(i), axis);
}

/// The exact I32 product of float32 matrices whose elements are differences of 8-bit integers. Float32 holds
/// the sum of 256 such terms, so the fast kernels serve for one stretch of the inner axis at a time.
Value exact_product(Node& n, Value a, Value b) {
  constexpr std::int64_t kStretch = 256, kDeepest = 256 * kStretch;
  expect_rank_at_least(a, 1);
  const int inner = std::max(b.rank() - 2, 0);
  const Dim& depth = b.dim(inner);
  if (!depth.is_constant() || depth != a.dim(-1) || depth == 0 || depth.value() > kDeepest) {
    return numpy_matmul(cast(a, DType::I32), cast(b, DType::I32));
  }
  n.builder().precision = Precision::FP32;
  Value sum = n.builder().scalar(0, DType::I32);
  for (std::int64_t first = 0; first < depth.value(); first += kStretch) {
    const Dim count = min(depth - first, kStretch);
    sum = sum + cast(numpy_matmul(slice(a, -1, first, count), slice(b, inner, first, count)), DType::I32);
  }
  return sum;
}

Value integer_matmul(Node& n) { return exact_product(n, centered(n, 0, 2, -2), centered(n, 1, 3, -1)); }

/// A matrix product over the windows' taps, since a float convolution may round on the way.
Value integer_convolution(Node& n) {
  const Value x = centered(n, 0, 2, 1), weights = centered(n, 1, 3, 0);
  const Geometry geometry = read_geometry(n, part(x.shape(), 2), n.fixed(part(weights.shape(), 2)));
  const Dim& batch = x.dim(0);
  const Dim groups = positive(n.attr("group", 1), "group"), depth = product(part(weights.shape(), 1));
  const Value planes = with_shape(x, joined({{batch, groups * weights.dim(1)}, geometry.input}), "the input");
  const Taps taps = locate_taps(n.builder(), geometry);
  const Value seen =
      gather(reshape(planes, {batch, planes.dim(1), product(geometry.input)}), taps.positions, 2);
  const Value columns =
      reshape(where(taps.inside, seen, 0), {batch, groups, depth, product(geometry.result)});
  const Dim outputs = divided(n.builder(), weights.dim(0), groups, "the number of filters");
  const Value y = exact_product(n, reshape(weights, {groups, outputs, depth}), columns);
  return reshape(y, joined({{batch, weights.dim(0)}, geometry.result}));
}

/// Turns a QLinear operator's sums into its result. The scales of the operands lie along these axes.
Value requantize(Node& n, Value sums, int first_axis, int second_axis) {
  const auto parameter = [&](std::size_t i, int axis) { return operand_parameter(n, i, sums, axis); };
  const Value scale = parameter(1, first_axis) * parameter(4, second_axis) / parameter(6, first_axis);
  return to_steps(sums * scale, parameter(7, first_axis), n.input(7).dtype());
}

// These sum in float32, which errs by far less than one step of the result.

Value quantized_matmul(Node& n) {
  n.builder().precision = Precision::FP32;
  return requantize(n, numpy_matmul(centered(n, 0, 2, -2), centered(n, 3, 5, -1)), -2, -1);
}

Value quantized_convolution(Node& n) {
  n.builder().precision = Precision::FP32;
  const Value sums = convolve(n, centered(n, 0, 2, 1), centered(n, 3, 5, 0));
  return requantize(n, sums + operand_parameter(n, 8, sums, 1), 1, 1);
}

}  // namespace

Family quantization() {
  return {"Quantisation",
          {
              {"ConvInteger", integer_convolution},
              {"DequantizeLinear", dequantize},
              {"DynamicQuantizeLinear", dynamic_quantize},
              {"MatMulInteger", integer_matmul},
              {"QLinearConv", quantized_convolution, Mode::Plain, "computed in float32."},
              {"QLinearMatMul", quantized_matmul, Mode::Plain, "computed in float32."},
              {"QuantizeLinear", quantize},
          }};
}

}  // namespace tempra::lower
