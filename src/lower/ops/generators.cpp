#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value tensor_attribute(Node& n) {
  const auto& tensor = n.attr<onnx::Initializer>("value");
  if (!tensor.other_type.empty()) unsupported("the type {} is not supported", tensor.other_type);
  return n.builder().constant(tensor.value);
}

template <class T>
Value vector_constant(Builder& builder, const std::vector<T>& values) {
  return builder.constant(Tensor::from(values, {std::ssize(values)}));
}

Value constant(Node& n) {
  Builder& builder = n.builder();
  if (n.has_attr("value_float")) return builder.scalar(n.attr<float>("value_float"), DType::F32);
  if (n.has_attr("value_floats")) return vector_constant(builder, n.attr<std::vector<float>>("value_floats"));
  if (n.has_attr("value_int")) return reshape(vector_constant(builder, Ints{n.attr("value_int", 0)}), {});
  if (n.has_attr("value_ints")) return vector_constant(builder, n.attr<Ints>("value_ints"));
  if (n.has_attr("value_string") || n.has_attr("value_strings")) unsupported("strings are not supported");
  return tensor_attribute(n);
}

Value constant_of_shape(Node& n) {
  const Value fill =
      n.has_attr("value") ? reshape(tensor_attribute(n), {}) : n.builder().scalar(0, DType::F32);
  return broadcast_to(fill, n.lengths(0));
}

Dim range_length(Node& n, Value start, Value limit, Value delta) {
  Builder& builder = n.builder();
  if (is_integer(start.dtype()) && builder.is_constant(delta)) {
    if (n.dim(2) == 0) fail("delta must not be 0");
    const Dim span = n.dim(1) - n.dim(0), step = n.dim(2);
    return max(step.value() > 0 ? ceil_div(span, step) : ceil_div(-span, -step), 0);
  }
  const Value steps = (cast(limit, DType::F64) - cast(start, DType::F64)) / cast(delta, DType::F64);
  const Dim length =
      builder.read_dims(cast(where(equal(delta, 0), -1, maximum(ceil(steps), 0)), DType::I64), true)[0];
  builder.require_at_least(length, 0, "delta must not be 0");
  return max(length, 0);
}

Value range(Node& n) {
  const Value start = n.scalar(0), delta = n.scalar(2);
  return start + cast(n.builder().iota(range_length(n, start, n.scalar(1), delta)), start.dtype()) * delta;
}

/// How far above the main diagonal each element of the last two axes is.
Value diagonal_offsets(Value x) {
  return counting(x.builder(), x.dim(-1), 1, 2) - counting(x.builder(), x.dim(-2), 0, 2);
}

Value eye_like(Node& n) {
  const Value x = n.input(0, 2);
  return cast(equal(diagonal_offsets(x), n.builder().dim(n.attr("k", 0))), n.dtype("dtype", x.dtype()));
}

Value triangle(Node& n) {
  const Value x = n.input(0), k = n.has_input(1) ? as_indices(n.scalar(1)) : n.builder().dim(0);
  expect_rank_at_least(x, 2);
  return where(n.flag("upper", true) ? diagonal_offsets(x) >= k : diagonal_offsets(x) <= k, x, 0);
}

Value one_hot(Node& n) {
  Builder& builder = n.builder();
  const Value given = cast(n.input(0), DType::I64), values = with_shape(flatten(n.input(2)), {2}, "values");
  const Dim depth = builder.read_dims(cast(n.scalar(1), DType::I64), true)[0];
  builder.require_at_least(depth, 1, "depth must be positive, but is {}", {{depth}});
  const int rank = given.rank() + 1, axis = n.axis(-1, rank);
  const Value index = n.opset() < 11 ? given : where(given < 0, given + builder.dim(depth), given);
  const Value hot = equal(unsqueeze(index, axis), counting(builder, depth, axis, rank));
  return where(hot, take(values, 0, 1), take(values, 0, 0));
}

}  // namespace

Family generators() {
  return {"Constants and patterns",
          {
              {"Constant", constant},
              {"ConstantOfShape", constant_of_shape},
              {"EyeLike", eye_like},
              {"OneHot", one_hot},
              {"Range", range, Mode::Widened},
              {"Trilu", triangle},
          }};
}

}  // namespace tempra::lower
