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

/// Input `i` as `type`, shaped to broadcast against `x`. A vector lies along `axis`. Absent, it is 0.
Value operand_parameter(Node& n, std::size_t i, Value x, int axis, DType type) {
  if (!n.has_input(i)) return n.builder().scalar(0, type);
  const Value parameter = converted(n.input(i), type);
  return parameter.rank() > 1 ? parameter : spread(parameter, x, axis);
}

/// Input `i` less its zero point, which is input `zero`.
Value centered(Node& n, std::size_t i, std::size_t zero, int axis, DType type) {
  return converted(n.input(i), type) - operand_parameter(n, zero, n.input(i), axis, type);
}

Value integer_matmul(Node& n) {
  return numpy_matmul(centered(n, 0, 2, -2, DType::I32), centered(n, 1, 3, -1, DType::I32));
}

Value integer_convolution(Node& n) {
  return convolve(n, centered(n, 0, 2, 1, DType::I32), centered(n, 1, 3, 0, DType::I32));
}

/// Turns a QLinear operator's sums into its result. The scales of the operands lie along these axes.
Value requantize(Node& n, Value sums, int first_axis, int second_axis) {
  const auto parameter = [&](std::size_t i, int axis) {
    return operand_parameter(n, i, sums, axis, DType::F32);
  };
  const Value scale = parameter(1, first_axis) * parameter(4, second_axis) / parameter(6, first_axis);
  return to_steps(sums * scale, parameter(7, first_axis), n.input(7).dtype());
}

// These sum in float32, which errs by far less than one step of the result.

Value quantized_matmul(Node& n) {
  n.builder().precision = Precision::FP32;
  return requantize(n, numpy_matmul(centered(n, 0, 2, -2, DType::F32), centered(n, 3, 5, -1, DType::F32)), -2,
                    -1);
}

Value quantized_convolution(Node& n) {
  n.builder().precision = Precision::FP32;
  const Value sums = convolve(n, centered(n, 0, 2, 1, DType::F32), centered(n, 3, 5, 0, DType::F32));
  return requantize(n, sums + operand_parameter(n, 8, sums, 1, DType::F32), 1, 1);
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
