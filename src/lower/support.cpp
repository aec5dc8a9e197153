#include "lower/support.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tempra::lower {

Items items_of(const Values& values) { return {values.begin(), values.end()}; }

Values tensors_of(const Items& items) {
  Values values;
  for (const Item& item : items) values.push_back(tensor_of(item));
  return values;
}

Value second_operand(const Node& n) {
  const Value y = n.input(1);
  if (n.opset() >= 7 || !n.has_attr("axis")) return y;
  const int rank = n.input(0).rank();
  return reshape(y, joined({y.shape(), Dims(std::max(rank - n.axis(0, rank) - y.rank(), 0), 1)}));
}

Value rows_of(const Sequence& sequence) {
  Values parts;
  if (sequence.stacked) parts.push_back(*sequence.stacked);
  for (const Value& element : sequence.elements) parts.push_back(unsqueeze(element, 0));
  if (parts.empty()) fail("the sequence is empty");
  return concat(parts, 0);
}

void expect_rank_at_least(Value x, int rank) {
  if (x.rank() < rank) fail("expected at least {} axes, but the shape is {}", rank, to_string(x.shape()));
}

void expect_float(Value x) {
  if (!is_float(x.dtype())) fail("expected floating-point numbers, but got {}", name_of(x.dtype()));
}

void expect_count(std::size_t count, std::size_t expected, std::string_view what) {
  if (count != expected) fail("{} must have {} elements, but has {}", what, expected, count);
}

Value with_shape(Value x, const Dims& shape, std::string_view what) {
  if (x.shape().size() != shape.size()) {
    fail("{} must have the shape {}, but has {}", what, to_string(shape), to_string(x.shape()));
  }
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == shape[axis]) continue;
    x.builder().require_equal(x.dim(axis), shape[axis],
                              fmt::format("{} must have the shape {{}}, but has {{}}", what),
                              {shape, x.shape()});
  }
  return reshape(x, shape);
}

std::int64_t positive(std::int64_t value, std::string_view what) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  if (value < 1 || value > kMost) fail("{} must be from 1 to {}, but is {}", what, kMost, value);
  return value;
}

Dim divided(Builder& builder, const Dim& length, const Dim& parts, std::string_view what) {
  const Dim quotient = exact_div(length, parts).value_or(floor_div(length, parts));
  builder.require_equal(quotient * parts, length, fmt::format("{} ({{}}) must be a multiple of {{}}", what),
                        {{length}, {parts}});
  return quotient;
}

std::vector<int> axis_range(int first, int last) {
  std::vector<int> axes(std::max(last - first, 0));
  std::ranges::iota(axes, first);
  return axes;
}

std::vector<int> normalize_axes(const Ints& axes, int rank) {
  std::vector<int> result;
  for (const std::int64_t given : axes) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::contains(result, axis)) fail("the axis {} is listed twice", axis);
    result.push_back(axis);
  }
  return result;
}

Dims part(const Dims& dims, std::size_t first, std::size_t last) {
  last = std::min(last, dims.size());
  return {dims.begin() + std::min(first, last), dims.begin() + last};
}

Dims joined(std::initializer_list<Dims> parts) {
  Dims all;
  for (const Dims& dims : parts) all.append_range(dims);
  return all;
}

Dim is_negative(const Dim& value) {
  if (value.lower_bound() >= 0) return 0;
  return value.upper_bound() < 0 ? 1 : -max(min(value, 0), -1);
}

Value full(Builder& builder, const Dims& shape, double value, DType type) {
  if (is_coded(type)) return broadcast_to(bitcast(builder.scalar(value, DType::U8), type), shape);
  return broadcast_to(builder.scalar(value, type), shape);
}

Value number_like(Value x, const Dim& value) { return cast(x.builder().dim(value), x.dtype()); }

Value counting(Builder& builder, const Dim& length, int axis, int rank) {
  return along(builder.iota(length), axis, rank);
}

Value widened(Value x) { return is_half(x.dtype()) ? cast(x, DType::F32) : x; }

Value as_indices(Value x) {
  if (!is_integer(x.dtype())) fail("expected integers, but got {}", name_of(x.dtype()));
  return cast(x, DType::I64);
}

Value floor_mod(Value a, Value b) {
  const Value rest = a % b;
  if (is_unsigned(a.dtype())) return rest;
  return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, rest);
}

Value hashed(Value x) {
  const auto word = [&](std::uint64_t bits) {
    return x.builder().constant(Tensor::from(std::vector{bits}, {}));
  };
  x = x + word(0x9E3779B97F4A7C15);
  x = (x ^ (x >> 30)) * word(0xBF58476D1CE4E5B9);
  x = (x ^ (x >> 27)) * word(0x94D049BB133111EB);
  return x ^ (x >> 31);
}

std::pair<double, double> integer_range(DType type) {
  const bool two_bits = type == DType::I2 || type == DType::U2;
  const double count =
      std::ldexp(1, is_coded(type) ? (two_bits ? 2 : 4) : 8 * static_cast<int>(size_of(type)));
  if (is_unsigned(type) || type == DType::U4 || type == DType::U2) return {0, count - 1};
  return {-count / 2, count / 2 - 1};
}

Value mean(Value x, const std::vector<int>& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  return reduce(x, Combine::Sum, axes) / number_like(x, count);
}

Value flatten(Value x) { return reshape(x, {product(x.shape())}); }

Value unsqueeze(Value x, int axis) {
  Dims shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, x.rank() + 1), 1);
  return reshape(x, shape);
}

Value squeeze(Value x, const std::vector<int>& axes) {
  Dims shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!std::ranges::contains(axes, axis)) {
      shape.push_back(x.dim(axis));
    } else {
      x.builder().require_equal(
          x.dim(axis), 1, fmt::format("axis {} of the shape {{}} must have length 1", axis), {x.shape()});
    }
  }
  return reshape(x, shape);
}

Value along(Value vector, int axis, int rank) {
  Dims shape(rank, 1);
  shape[normalize_axis(axis, rank)] = product(vector.shape());
  return reshape(vector, shape);
}

Value take(Value x, int axis, const Dim& position) {
  return squeeze(slice(x, axis, position, 1), {normalize_axis(axis, x.rank())});
}

Value stack(const Values& parts, int axis) {
  Values rows;
  for (const Value& x : parts) rows.push_back(unsqueeze(x, axis));
  return concat(rows, axis);
}

Values split_axis(Value x, int axis, const Dims& lengths) {
  const std::string message = "cannot split an axis of length {} into {}";
  for (const Dim& length : lengths)
    x.builder().require_at_least(length, 0, message, {{x.dim(axis)}, lengths});
  const Dim total = std::accumulate(lengths.begin(), lengths.end(), Dim(0));
  x.builder().require_equal(total, x.dim(axis), message, {{x.dim(axis)}, lengths});
  Values parts;
  Dim start = 0;
  for (const Dim& length : lengths) {
    parts.push_back(slice(x, axis, start, length));
    start = start + length;
  }
  return parts;
}

Value flip(Value x, int axis) { return slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1); }

Value repeat(Value x, int axis, const Dim& times) {
  if (times == 1) return x;
  const Dims before = part(x.shape(), 0, axis), after = part(x.shape(), axis + 1);
  const Value copies = broadcast_to(unsqueeze(x, axis + 1), joined({before, {x.dim(axis), times}, after}));
  return reshape(copies, joined({before, {x.dim(axis) * times}, after}));
}

Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, Value fill) {
  const auto margin = [&](const Dim& length) {
    Dims shape = x.shape();
    shape[normalize_axis(axis, x.rank())] = length;
    return broadcast_to(fill, shape);
  };
  Values parts{x};
  if (before != 0) parts.insert(parts.begin(), margin(before));
  if (after != 0) parts.push_back(margin(after));
  return parts.size() == 1 ? x : concat(parts, axis);
}

Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, double fill) {
  return pad_axis(x, axis, before, after, full(x.builder(), {}, fill, x.dtype()));
}

Value flat_position(const Values& coordinates, const Dims& shape) {
  if (coordinates.size() == 1) return coordinates[0];
  Builder& builder = coordinates[0].builder();
  Value position = builder.dim(0), valid = builder.scalar(1, DType::Bool);
  for (std::size_t axis = 0; axis < coordinates.size(); ++axis) {
    const Value length = builder.dim(shape[axis]), given = coordinates[axis];
    const Value index = where(given < 0, given + length, given);
    position = position * length + index;
    valid = valid & (index >= 0) & (index < length);
  }
  return where(valid, position, builder.dim(product(shape)));
}

Value element_positions(const Dims& shape, Value indices, int axis) {
  Values coordinates;
  for (int i = 0; i < indices.rank(); ++i) {
    coordinates.push_back(i == axis ? indices
                                    : counting(indices.builder(), indices.dim(i), i, indices.rank()));
  }
  return flat_position(coordinates, shape);
}

Value take_along(Value x, Value indices, int axis) {
  return gather(flatten(x), element_positions(x.shape(), indices, axis), 0);
}

Value true_positions(Value mask) {
  Builder& builder = mask.builder();
  const Value ones = cast(mask, DType::I64), all = builder.iota(mask.dim(0));
  const Value seen = cumulate(ones, Combine::Sum, 0), count = reduce(ones, Combine::Sum, {0});
  // A permutation that moves the true positions to the front, so that only the last step has an open length.
  const Value sorted = scatter(all, where(mask, seen - 1, count + all - seen), all, Combine::Replace);
  return slice(sorted, 0, 0, builder.read_dims(count)[0]);
}

}  // namespace tempra::lower
