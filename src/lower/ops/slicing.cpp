#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// Resolves a bound of a slice that may count from the end, and clamps it to [low, high].
Dim slice_bound(Builder& builder, const Dim& given, const Dim& length, const Dim& low, const Dim& high) {
  // Exporters write "to the end" as one huge number or another. Taking them at their word would leave a
  // minimum in every later shape.
  constexpr std::int64_t kHuge = 1'000'000'000, kBeyondMemory = std::int64_t{1} << 56;
  if (given.is_constant() && !length.is_constant() && (given.value() >= kHuge || given.value() <= -kHuge)) {
    const std::int64_t reach = std::abs(std::clamp(given.value(), -kBeyondMemory, kBeyondMemory));
    if (reach < kBeyondMemory)
      builder.require_at_least(reach - 1, length, "an axis of length {} is too long", {{length}});
    return given.value() > 0 ? high : min(low, high);
  }
  if (given == length) return high;
  if (given == low && low == 0 && high == length) return 0;
  return min(max(given + is_negative(given) * length, low), high);
}

Value slice_axis(Value x, int axis, const Dim& start, const Dim& end, std::int64_t step) {
  if (step == 0) fail("a step must not be 0");
  constexpr std::int64_t kLongestStep = std::int64_t{1} << 40;
  step = std::clamp(step, -kLongestStep, kLongestStep);
  const Dim length = x.dim(axis), high = step > 0 ? length : length - 1;
  const Dim first = slice_bound(x.builder(), start, length, 0, high);
  const Dim last = slice_bound(x.builder(), end, length, step > 0 ? 0 : -1, high);
  const Dim span = step > 0 ? last - first : first - last;
  const bool never_negative = span == length || (step > 0 && first == 0);
  const Dim count = ceil_div(never_negative ? span : max(span, 0), std::abs(step));
  return slice(x, axis, first, count, count == 1 ? 1 : step);
}

Value slice_axes(Node& n) {
  Value x = n.input(0);
  const Dims starts = n.opset() < 10 ? to_dims(n.attr<Ints>("starts")) : n.dims(1);
  const Dims ends = n.opset() < 10 ? to_dims(n.attr<Ints>("ends")) : n.dims(2);
  const std::vector<int> leading = axis_range(0, static_cast<int>(starts.size()));
  const Ints given = n.list("axes", 3, 10).value_or(Ints(leading.begin(), leading.end()));
  const std::vector<int> axes = normalize_axes(given, x.rank());
  const Ints steps = n.has_input(4) ? n.integers(4) : Ints(starts.size(), 1);
  expect_count(ends.size(), starts.size(), "ends");
  expect_count(axes.size(), starts.size(), "axes");
  expect_count(steps.size(), starts.size(), "steps");
  for (std::size_t i = 0; i < axes.size(); ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Value concatenate(Node& n) {
  const Values inputs = n.inputs();
  const int axis =
      normalize_axis(n.opset() < 4 ? n.attr("axis", 1) : n.attr<std::int64_t>("axis"), inputs[0].rank());
  // PyTorch lets a tensor with nothing along the axis have any other lengths.
  Values parts;
  for (const Value& x : inputs) {
    if (x.rank() != inputs[0].rank() || x.dim(axis) != 0) parts.push_back(x);
  }
  return concat(parts.empty() ? inputs : parts, axis);
}

Values split(Node& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  const auto count = static_cast<std::int64_t>(n.output_count());
  if (count == 0 || n.attr("num_outputs", static_cast<int>(count)) != count)
    fail("num_outputs is not the number of outputs");
  Dims lengths = n.has_input(1) ? n.lengths(1) : to_dims(n.attr("split", Ints()));
  if (lengths.empty()) {
    lengths.assign(count, n.opset() < 18 ? divided(n.builder(), x.dim(axis), count, "the length")
                                         : ceil_div(x.dim(axis), count));
    lengths.back() = x.dim(axis) - lengths[0] * (count - 1);
  }
  expect_count(lengths.size(), count, "split");
  return split_axis(x, axis, lengths);
}

/// The positions that padding an axis reads, in a mode that copies elements.
Value padded_positions(Builder& builder, std::string_view mode, const Dim& length, const Dim& before,
                       const Dim& after) {
  builder.require_at_least(length * (before + after + 1), before + after,
                           "an empty axis has nothing to pad with");
  const Value position = builder.iota(before + length + after) - builder.dim(before),
              last = builder.dim(length - 1);
  if (mode == "edge") return clamp(position, 0, last);
  if (mode == "wrap") return floor_mod(position, builder.dim(length));
  return last - abs(abs(position) % (2 * last) - last);
}

/// Pads one axis. A negative amount crops it first, and with a constant it may crop the other side's padding
/// too.
Value pad_or_crop(Value x, int axis, const Dim& before, const Dim& after, std::string_view mode, Value fill) {
  Dim front = max(before, 0), back = max(after, 0), kept = x.dim(axis);
  if (front != before || back != after) {
    const Dim total = before + x.dim(axis) + after;
    x.builder().require_at_least(total, 0, "the pads remove more than the shape {} holds", {x.shape()});
    const Dim start = min(front - before, x.dim(axis));
    kept = total - front - back;
    if (front != 0 || back != 0) {
      kept = max(kept, 0);
      front = min(front, total);
      back = total - front - kept;
    }
    x = slice(x, axis, start, kept);
  }
  if (mode == "constant" || (front == 0 && back == 0)) return pad_axis(x, axis, front, back, fill);
  return gather(x, padded_positions(x.builder(), mode, kept, front, back), axis);
}

Value pad(Node& n) {
  Value x = n.input(0);
  const std::string_view mode = n.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const Dims pads = n.opset() < 11 ? to_dims(n.attr<Ints>("pads")) : n.dims(1);
  const std::vector<int> axes =
      n.has_input(3) ? normalize_axes(n.integers(3), x.rank()) : axis_range(0, x.rank());
  const bool has_fill = n.has_input(2) && product(n.input(2).shape()) != 0;
  const Value fill = has_fill ? n.scalar(2) : full(n.builder(), {}, n.attr("value", 0.0F), x.dtype());
  expect_count(pads.size(), 2 * axes.size(), "pads");
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = pad_or_crop(x, axes[i], pads[i], pads[axes.size() + i], mode, fill);
  return x;
}

Value center_crop_pad(Node& n) {
  Value x = n.input(0);
  const Dims lengths = n.lengths(1);
  const auto axes =
      n.has_attr("axes") ? normalize_axes(n.attr<Ints>("axes"), x.rank()) : axis_range(0, x.rank());
  expect_count(lengths.size(), axes.size(), "shape");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Dim kept = min(x.dim(axes[i]), lengths[i]), before = floor_div(lengths[i] - kept, 2);
    x = slice(x, axes[i], floor_div(x.dim(axes[i]) - kept, 2), kept);
    x = pad_axis(x, axes[i], before, lengths[i] - kept - before);
  }
  return x;
}

}  // namespace

Family slicing() {
  return {"Slicing and padding",
          {
              {"CenterCropPad", center_crop_pad},
              {"Concat", concatenate},
              {"Pad", pad},
              {"Slice", slice_axes},
              {"Split", split},
          }};
}

}  // namespace tempra::lower
