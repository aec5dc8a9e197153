#pragma once

#include <limits>

#include "ir/narrowing.h"
#include "lower/node.h"

// The vocabulary that lowerings share, beyond ir/build_ops.h.
namespace tempra::lower {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Items items_of(const Values& values);
Values tensors_of(const Items& items);

/// Input 1 of an element-wise operator. Before operator set 7, an attribute says where its axes line up.
Value second_operand(const Node& n);

/// A sequence's elements as the rows of one tensor. Their shapes must agree.
Value rows_of(const Sequence& sequence);

// Checks. `what` names the thing in the message.

void expect_rank_at_least(Value x, int rank);
void expect_float(Value x);
void expect_count(std::size_t count, std::size_t expected, std::string_view what);
/// Returns x with this shape, which it must have when the graph runs.
Value with_shape(Value x, const Dims& shape, std::string_view what);
/// A number from 1 to 2^31 - 1.
std::int64_t positive(std::int64_t value, std::string_view what);
/// length / parts, which must be whole.
Dim divided(Builder& builder, const Dim& length, const Dim& parts, std::string_view what);

// Axes and lengths.

/// first, first + 1, ..., last - 1.
std::vector<int> axis_range(int first, int last);
/// Positions from the front, in the order given. None may repeat.
std::vector<int> normalize_axes(const Ints& axes, int rank);
/// The lengths from `first` up to, but without, `last`.
Dims part(const Dims& dims, std::size_t first, std::size_t last = std::numeric_limits<std::size_t>::max());
Dims joined(std::initializer_list<Dims> parts);
/// 1 if the value is negative, and otherwise 0.
Dim is_negative(const Dim& value);

// Sources.

Value full(Builder& builder, const Dims& shape, double value, DType type);
/// A scalar of the type of x.
Value number_like(Value x, const Dim& value);
/// 0, 1, 2, ... along one axis of a tensor whose other lengths are 1.
Value counting(Builder& builder, const Dim& length, int axis, int rank);

// Elements.

/// float32 in place of a 16-bit float.
Value widened(Value x);
/// Integers as I64.
Value as_indices(Value x);
inline Value is_nan(Value x) { return ~equal(x, x); }
/// The remainder with the sign of the divisor.
Value floor_mod(Value a, Value b);
/// Scrambles the bits of U64 elements, as SplitMix64 does.
Value hashed(Value x);
/// The lowest and the highest value of an integer type.
std::pair<double, double> integer_range(DType type);
/// Keeps the axes, with length 1.
Value mean(Value x, const std::vector<int>& axes);

// Movement.

Value flatten(Value x);
Value unsqueeze(Value x, int axis);
/// Removes axes of length 1.
Value squeeze(Value x, const std::vector<int>& axes);
/// Lays a vector along one axis of a tensor whose other lengths are 1.
Value along(Value vector, int axis, int rank);
/// One position along an axis, without that axis.
Value take(Value x, int axis, const Dim& position);
Value stack(const Values& parts, int axis);
/// Cuts an axis into parts of these lengths, which must fill it.
Values split_axis(Value x, int axis, const Dims& lengths);
Value flip(Value x, int axis);
/// Repeats each element along an axis.
Value repeat(Value x, int axis, const Dim& times);
/// Extends an axis with a scalar. The amounts are not negative.
Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, Value fill);
Value pad_axis(Value x, int axis, const Dim& before, const Dim& after, double fill = 0);
inline Value channels_last(Value x) { return move_axis(x, 1, x.rank() - 1); }
inline Value channels_first(Value x) { return move_axis(x, x.rank() - 1, 1); }

// Indexing.

/// The row-major position in `shape` of these coordinates, which broadcast. They may count from the end. If
/// one is out of range, so is the result.
Value flat_position(const Values& coordinates, const Dims& shape);
/// The row-major positions in `shape` of the elements that `take_along` reads.
Value element_positions(const Dims& shape, Value indices, int axis);
/// Gathers along one axis with an index for each element, as NumPy's take_along_axis does.
Value take_along(Value x, Value indices, int axis);
/// The positions at which a Bool vector is true. The host reads how many there are.
Value true_positions(Value mask);

}  // namespace tempra::lower
