#include <algorithm>
#include <numeric>

#include "core/dtype.h"
#include "ir/build_checks.h"
#include "ir/build_ops.h"

namespace tempra::ir {

void expect_type(Value x, DType type, const char* what) {
  if (x.dtype() != type)
    fail("{} must be {}, not {}", what, tempra::name_of(type), tempra::name_of(x.dtype()));
}

void expect_rank(Value x, int rank, const char* what) {
  if (x.rank() != rank)
    fail("{} must have rank {}, not the shape {}", what, rank, tempra::to_string(x.shape()));
}

Dim agree(const Dim& a, const Dim& b, const char* message, Value x, Value y) {
  x.builder().require_equal(a, b, message, {x.shape(), y.shape()});
  return b.is_constant() ? b : a;
}

Value restated(Value x, const Dims& shape) {
  if (x.shape() == shape) return x;
  if (x.producer() != nullptr && x.producer()->is<Reshape>()) return restated(x.operand(0), shape);
  return x.builder().add(Reshape{}, {x}, Type{x.dtype(), shape});
}

int normalize_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Dims broadcast_shapes(Builder& builder, const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  for (std::size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Dim &x = a[a.size() - back], &y = b[b.size() - back];
    result[result.size() - back] = broadcast(x, y);
    if (x == y || x == 1 || y == 1) continue;
    const Dim distance = x.is_constant() && y.is_constant()
                             ? 1
                             : min(max(x - y, y - x), min(max(x - 1, 1 - x), max(y - 1, 1 - y)));
    builder.require_equal(distance, 0, "the shapes {} and {} do not broadcast", {a, b});
  }
  return result;
}

Value reshape(Value x, Dims shape) {
  for (const Dim& dim : shape) {
    if (dim.upper_bound() < 0) fail("the shape {} has a negative length", tempra::to_string(shape));
  }
  x.builder().require_equal(product(x.shape()), product(shape), "cannot reshape {} to {}",
                            {x.shape(), shape});
  return restated(x, shape);
}

Value transpose(Value x, const std::vector<int>& order) {
  std::vector<int> identity(x.rank());
  std::ranges::iota(identity, 0);
  if (!std::ranges::is_permutation(order, identity)) {
    fail("the new order of axes does not name each axis of {} once", tempra::to_string(x.shape()));
  }
  if (order == identity) return x;
  if (const Transpose* inner = x.producer() == nullptr ? nullptr : x.producer()->as<Transpose>()) {
    std::vector<int> both;
    for (const int axis : order) both.push_back(inner->order[axis]);
    return transpose(x.operand(0), both);
  }
  Dims shape;
  for (const int axis : order) shape.push_back(x.shape()[axis]);
  return x.builder().add(Transpose{order}, {x}, Type{x.dtype(), shape});
}

Value move_axis(Value x, int from, int to) {
  from = normalize_axis(from, x.rank());
  std::vector<int> order(x.rank());
  std::ranges::iota(order, 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + normalize_axis(to, x.rank()), from);
  return transpose(x, order);
}

Value broadcast_to(Value x, const Dims& shape) {
  if (x.shape() == shape) return x;
  if (x.rank() > std::ssize(shape))
    fail("cannot broadcast {} to {}", tempra::to_string(x.shape()), tempra::to_string(shape));
  Dims padded(shape.size() - x.rank(), 1);
  padded.append_range(x.shape());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim &from = padded[axis], &to = shape[axis];
    if (from == 1 || from == to) continue;
    const Dim distance = min(max(from - to, to - from), max(from - 1, 1 - from));
    x.builder().require_equal(distance, 0, "cannot broadcast {} to {}", {x.shape(), shape});
  }
  x = restated(x, padded);
  return padded == shape ? x : x.builder().add(Broadcast{}, {x}, Type{x.dtype(), shape});
}

Value slice(Value x, int axis, const Dim& start, const Dim& length, std::int64_t step) {
  axis = normalize_axis(axis, x.rank());
  if (start == 0 && step == 1 && length == x.shape()[axis]) return x;
  Slice op{Dims(x.rank(), 0), std::vector<std::int64_t>(x.rank(), 1)};
  Type type = x.type();
  op.starts[axis] = start;
  op.steps[axis] = length.upper_bound() <= 1 ? 1 : step;
  type.shape[axis] = length;
  return x.builder().add(std::move(op), {x}, std::move(type));
}

Value concat(const Values& parts, int axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  axis = normalize_axis(axis, parts[0].rank());
  Type type = parts[0].type();
  type.shape[axis] = 0;
  for (const Value& part : parts) {
    expect_type(part, type.dtype, "each part of a concatenation");
    expect_rank(part, type.rank(), "each part of a concatenation");
    for (int i = 0; i < type.rank(); ++i) {
      Dim& dim = type.shape[i];
      dim = i == axis ? dim + part.shape()[i]
                      : agree(dim, part.shape()[i], "cannot concatenate {} and {}", parts[0], part);
    }
  }
  Values inputs;
  for (const Value& part : parts) {
    Dims shape = type.shape;
    shape[axis] = part.shape()[axis];
    if (shape[axis] != 0) inputs.push_back(restated(part, shape));
  }
  if (inputs.size() <= 1) return restated(inputs.empty() ? parts[0] : inputs[0], type.shape);
  return parts[0].builder().add(Concat{axis}, inputs, std::move(type));
}

Value gather(Value data, Value indices, int axis) {
  axis = normalize_axis(axis, data.rank());
  if (!is_integer(indices.dtype())) expect_type(indices, DType::I64, "indices");
  Type type = data.type();
  type.shape.erase(type.shape.begin() + axis);
  type.shape.insert(type.shape.begin() + axis, indices.shape().begin(), indices.shape().end());
  return data.builder().add(Gather{axis}, {data, cast(indices, DType::I64)}, std::move(type));
}

Value scatter(Value data, Value indices, Value updates, Combine combine) {
  normalize_axis(0, data.rank());
  if (!is_integer(indices.dtype())) expect_type(indices, DType::I64, "indices");
  expect_rank(indices, 1, "indices");
  expect_type(updates, data.dtype(), "updates");
  expect_rank(updates, data.rank(), "updates");
  Dims shape = data.shape();
  shape[0] = indices.dim(0);
  for (int i = 0; i < data.rank(); ++i)
    agree(shape[i], updates.dim(i), "updates of shape {} do not fit {}", updates, i == 0 ? indices : data);
  return data.builder().add(Scatter{combine}, {data, cast(indices, DType::I64), restated(updates, shape)},
                            data.type());
}

}  // namespace tempra::ir
