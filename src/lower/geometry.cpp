#include "lower/geometry.h"

#include "lower/support.h"

namespace tempra::lower {
namespace {

Ints positive_list(const Ints& values, std::size_t count, std::string_view what) {
  expect_count(values.size(), count, what);
  for (const std::int64_t value : values) positive(value, what);
  return values;
}

/// The primitives take two spatial axes or more, so a single one gets another of length 1 before it.
Sliding as_plane(const Sliding& line) {
  return {{1, line.taps[0]}, {1, line.strides[0]}, {1, line.dilations[0]}, {0, line.pads[0]}};
}

Dim count_windows(const Geometry& geometry, int axis, bool round_up) {
  const std::int64_t stride = geometry.sliding.strides[axis];
  const Dim filled = geometry.sliding.pads[axis] + geometry.input[axis];
  const Dim slack = filled + geometry.end_pads[axis] - geometry.reach(axis);
  if (!round_up) return floor_div(slack, stride) + 1;
  // No window starts in the padding at the end.
  const Dim count = ceil_div(slack, stride) + 1;
  const bool may_start_late = (geometry.end_pads[axis] + stride - geometry.reach(axis)).upper_bound() > 0;
  return may_start_late ? min(count, ceil_div(filled, stride)) : count;
}

}  // namespace

Geometry read_window(const Node& n, const Dims& input, const Ints& taps) {
  const std::size_t rank = input.size();
  if (rank == 0) fail("the input needs a batch axis, a channel axis and at least one more");
  const Dims pads = to_dims(n.attr("pads", Ints(2 * rank, 0)));
  expect_count(pads.size(), 2 * rank, "pads");
  for (const Dim& pad : pads) {
    if (pad != 0) positive(pad.value(), "a pad that is not 0");
  }
  return {{positive_list(taps, rank, "the kernel's shape"),
           positive_list(n.attr("strides", Ints(rank, 1)), rank, "strides"),
           positive_list(n.attr("dilations", Ints(rank, 1)), rank, "dilations"), part(pads, 0, rank)},
          part(pads, rank),
          input};
}

Geometry read_geometry(const Node& n, const Dims& input, const Ints& taps) {
  Geometry geometry = read_window(n, input, taps);
  const std::string_view mode = n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    Dim &before = geometry.sliding.pads[axis], &after = geometry.end_pads[axis];
    if (mode.starts_with("SAME")) {
      const std::int64_t stride = geometry.sliding.strides[axis];
      geometry.result.push_back(ceil_div(input[axis], stride));
      const Dim total = max((geometry.result[axis] - 1) * stride + geometry.reach(axis) - input[axis], 0);
      before = mode == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
      after = total - before;
    } else {
      if (mode == "VALID") before = after = 0;
      geometry.result.push_back(count_windows(geometry, axis, n.flag("ceil_mode")));
      n.builder().require_at_least(geometry.result[axis], min(input[axis], 1),
                                   "an input of size {} is too small for a window of {}",
                                   {input, to_dims(taps)});
    }
  }
  return geometry;
}

Value tap_coordinates(Builder& builder, const Geometry& geometry, int axis) {
  const Sliding& sliding = geometry.sliding;
  const int rank = geometry.rank();
  const Value tap = counting(builder, sliding.taps[axis], axis, 2 * rank) * sliding.dilations[axis];
  const Value start = counting(builder, geometry.result[axis], rank + axis, 2 * rank) * sliding.strides[axis];
  return start + tap - builder.dim(sliding.pads[axis]);
}

Taps locate_taps(Builder& builder, const Geometry& geometry) {
  Value flat = builder.dim(0), inside = builder.scalar(1, DType::Bool);
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const Value position = tap_coordinates(builder, geometry, axis),
                length = builder.dim(geometry.input[axis]);
    flat = flat * length + position;
    inside = inside & (position >= 0) & (position < length);
  }
  return {where(inside, flat, 0), inside};
}

Value pool(Value x, Combine combine, const Geometry& geometry) {
  x = channels_last(x);
  if (geometry.rank() > 1) return channels_first(window(x, combine, geometry.sliding, geometry.result));
  return channels_first(
      squeeze(window(unsqueeze(x, 1), combine, as_plane(geometry.sliding), {1, geometry.result[0]}), {1}));
}

Value convolve_channels_last(Value x, Value weights, const Geometry& geometry, std::int64_t groups) {
  if (geometry.rank() > 1) return conv(x, weights, geometry.sliding, groups, geometry.result);
  return squeeze(conv(unsqueeze(x, 1), unsqueeze(weights, 1), as_plane(geometry.sliding), groups,
                      {1, geometry.result[0]}),
                 {1});
}

Value convolve(const Node& n, Value x, Value weights) {
  expect_rank_at_least(x, 3);
  n.fixed(weights.shape());
  const Ints taps = n.fixed(part(weights.shape(), 2));
  if (n.attr("kernel_shape", taps) != taps)
    fail("kernel_shape differs from the weights' shape {}", to_string(weights.shape()));
  const Geometry geometry = read_geometry(n, part(x.shape(), 2), taps);
  const std::int64_t groups = positive(n.attr("group", 1), "group");
  return channels_first(convolve_channels_last(channels_last(x), channels_last(weights), geometry, groups));
}

}  // namespace tempra::lower
