#include "lower/formulas.h"
#include "lower/geometry.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// One of the elements along an axis that a sample is made of. Its position is always in range.
struct Tap {
  Value position, weight;
};
using AxisTaps = std::vector<Tap>;

/// A tap at a whole coordinate, which counts for nothing if it is outside the axis.
Tap tap_at(Value coordinate, Value weight, const Dim& length) {
  const Value inside = (coordinate >= 0) & (coordinate < number_like(coordinate, length));
  return {cast(where(inside, coordinate, 0), DType::I64), where(inside, weight, 0)};
}

AxisTaps linear_taps(Value at, const Dim& length) {
  const Value low = floor(at), fraction = at - low;
  return {tap_at(low, 1 - fraction, length), tap_at(low + 1, fraction, length)};
}

/// x is [images, S..., C]. Returns, for each combination of one tap an axis, its pixels times its weights.
Values weighted_pixels(Value x, Value image, const std::vector<AxisTaps>& axes) {
  AxisTaps corners{{image, x.builder().scalar(1, x.dtype())}};
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    AxisTaps next;
    for (const Tap& corner : corners) {
      for (const Tap& tap : axes[axis]) {
        next.push_back({corner.position * number_like(image, x.dim(1 + axis)) + tap.position,
                        corner.weight * tap.weight});
      }
    }
    corners = next;
  }
  const Value rows = reshape(x, {product(part(x.shape(), 0, x.rank() - 1)), x.dim(-1)});
  Values terms;
  for (const Tap& corner : corners)
    terms.push_back(gather(rows, corner.position, 0) * unsqueeze(corner.weight, -1));
  return terms;
}

Value fold(Opcode opcode, const Values& terms) {
  Value result = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) result = apply(opcode, {result, terms[i]});
  return result;
}

/// Brings a coordinate inside the axis, as the padding mode says.
Value padded(Node& n, Value at, const Dim& length) {
  const std::string_view mode = n.choice("padding_mode", {"zeros", "border", "reflection"});
  if (mode == "zeros") return at;
  const Value last = number_like(at, length - 1);
  if (mode == "reflection") {
    const double margin = n.flag("align_corners") ? 0 : 0.5;
    const Value span = maximum(last + 2 * margin, 1);
    at = span - abs(abs(at + margin) % (2 * span) - span) - margin;
  }
  return clamp(at, 0, last);
}

AxisTaps grid_taps(Node& n, Value grid, const Dim& length) {
  const std::string_view mode = n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const Value size = number_like(grid, length);
  const Value at = n.flag("align_corners") ? (grid + 1) / 2 * (size - 1) : ((grid + 1) * size - 1) / 2;
  if (mode.ends_with("linear")) return linear_taps(padded(n, at, length), length);
  if (mode == "nearest")
    return {tap_at(padded(n, round(at), length), n.builder().scalar(1, at.dtype()), length)};
  AxisTaps taps;
  for (int offset = -1; offset <= 2; ++offset) {
    const Value whole = floor(at) + offset;
    taps.push_back(tap_at(padded(n, whole, length), formulas::cubic_kernel(abs(whole - at), -0.75), length));
  }
  return taps;
}

Value grid_sample(Node& n) {
  expect_rank_at_least(n.input(0), 3);
  const DType type = n.input(0).dtype(), real = is_float(type) ? type : DType::F32;
  const Value x = cast(n.input(0), real);
  const int rank = x.rank() - 2;
  if (rank > 5) unsupported("it samples {} axes, and the limit is 5", rank);
  const Dims points = part(n.input(1, x.rank()).shape(), 1, rank + 1);
  const Value grid = cast(with_shape(n.input(1), joined({{x.dim(0)}, points, {rank}}), "the grid"), real);
  std::vector<AxisTaps> axes;
  for (int axis = 0; axis < rank; ++axis)
    axes.push_back(grid_taps(n, take(grid, -1, rank - 1 - axis), x.dim(2 + axis)));
  const Value image = counting(n.builder(), x.dim(0), 0, rank + 1);
  return cast(channels_first(fold(Opcode::Add, weighted_pixels(channels_last(x), image, axes))), type);
}

Value affine_grid(Node& n) {
  const Dims size = n.lengths(1);
  const int rank = static_cast<int>(size.size()) - 2;
  if (rank != 2 && rank != 3) fail("size must have 4 or 5 elements, but has {}", size.size());
  const Value theta = with_shape(n.input(0), {size[0], rank, rank + 1}, "theta");
  const auto column = [&](int i) {
    return reshape(take(theta, 2, i), joined({{size[0]}, Dims(rank, 1), {rank}}));
  };
  Value grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Value i = cast(counting(n.builder(), size[2 + axis], 1 + axis, rank + 2), theta.dtype());
    const Value length = number_like(i, size[2 + axis]);
    const Value at = n.flag("align_corners") ? 2 * i / maximum(length - 1, 1) - 1 : (2 * i + 1) / length - 1;
    grid = grid + at * column(rank - 1 - axis);
  }
  return grid;
}

/// The largest element of a tensor of whole numbers, and at least 1. The host reads it.
Dim most_samples(Value counts) {
  const Value most = reduce(flatten(cast(counts, DType::I64)), Combine::Max, {0});
  return counts.builder().read_dims(maximum(most, 1))[0];
}

/// RoiAlign's samples along one axis, laid out as [regions, bins in y, bins in x, samples in y, samples in
/// x].
struct RoiSamples {
  AxisTaps taps;
  /// How many samples each region takes, and which of those laid out they are.
  Value count, used;
};

RoiSamples roi_samples(Node& n, Value rois, int axis, std::int64_t bins, const Dim& length) {
  const bool centered = n.opset() >= 16 && n.choice("coordinate_transformation_mode",
                                                    {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const auto edge = [&](int column) {
    return along(take(rois, 1, column), 0, 5) * n.attr("spatial_scale", 1.0F) - (centered ? 0.5 : 0);
  };
  const Value start = edge(1 - axis), size = edge(3 - axis) - start,
              bin = (centered ? size : maximum(size, 1)) / bins;
  const std::int64_t ratio = n.attr("sampling_ratio", 0);
  const Value count = ratio > 0 ? number_like(rois, ratio) : maximum(ceil(bin), 0);
  const Value sample =
      cast(counting(n.builder(), ratio > 0 ? ratio : most_samples(count), 3 + axis, 5), rois.dtype());
  const Value at = start + cast(counting(n.builder(), bins, 1 + axis, 5), rois.dtype()) * bin +
                   (sample + 0.5) * bin / count;

  const Value end = number_like(at, length), used = sample < count;
  return {linear_taps(where(used & (at >= -1) & (at <= end), clamp(at, 0, end - 1), -2), length), count,
          used};
}

Value roi_align(Node& n) {
  const Value x = n.input(0, 4);
  const Dim regions = n.input(1, 2).dim(0);
  const Value rois = with_shape(n.input(1), {regions, 4}, "rois");
  const Value image = along(with_shape(as_indices(n.input(2)), {regions}, "batch_indices"), 0, 5);
  const RoiSamples rows =
      roi_samples(n, rois, 0, positive(n.attr("output_height", 1), "output_height"), x.dim(2));
  const RoiSamples columns =
      roi_samples(n, rois, 1, positive(n.attr("output_width", 1), "output_width"), x.dim(3));
  const Values terms = weighted_pixels(channels_last(x), image, {rows.taps, columns.taps});
  const Value count = unsqueeze(rows.count * columns.count, -1);
  Value y;
  if (n.choice("mode", {"avg", "max"}) == "avg") {
    y = reduce(fold(Opcode::Add, terms), Combine::Sum, {3, 4}) / maximum(count, 1);
  } else {
    const Value samples =
        where(unsqueeze(rows.used & columns.used, -1), fold(Opcode::Max, terms), -kInfinity);
    y = where(count > 0, reduce(samples, Combine::Max, {3, 4}), 0);
  }
  return channels_first(squeeze(y, {3, 4}));
}

/// Reads each bin's elements along one axis, and its last one again where it is smaller than others. An empty
/// bin has no weight.
Tap bin_elements(Node& n, Value rois, int axis, std::int64_t bins, const Dim& length) {
  const auto edge = [&](int column) {
    const Value at = along(take(rois, 1, column), 0, 5) * n.attr("spatial_scale", 1.0F);
    return where(at < 0, ceil(at - 0.5), floor(at + 0.5));
  };
  const Value start = edge(2 - axis), size = maximum(edge(4 - axis) - start + 1, 1) / bins;
  const Value bin = cast(counting(n.builder(), bins, 1 + axis, 5), rois.dtype()),
              end = number_like(rois, length);
  const Value first = clamp(floor(bin * size) + start, 0, end),
              last = clamp(ceil((bin + 1) * size) + start, 0, end);
  const Value step = cast(counting(n.builder(), most_samples(last - first), 3 + axis, 5), rois.dtype());
  return tap_at(minimum(first + step, last - 1), cast(last > first, rois.dtype()), length);
}

Value max_roi_pool(Node& n) {
  const Value x = n.input(0, 4), rois = with_shape(n.input(1), {n.input(1, 2).dim(0), 5}, "rois");
  const Ints& bins = n.attr<Ints>("pooled_shape");
  expect_count(bins.size(), 2, "pooled_shape");
  std::vector<AxisTaps> axes;
  for (const int axis : {0, 1})
    axes.push_back({bin_elements(n, rois, axis, positive(bins[axis], "pooled_shape"), x.dim(2 + axis))});
  const Value image = along(cast(take(rois, 1, 0), DType::I64), 0, 5);
  return channels_first(
      squeeze(reduce(weighted_pixels(channels_last(x), image, axes)[0], Combine::Max, {3, 4}), {3, 4}));
}

/// The deformed taps of each window, as [N, offset groups, taps, windows, C / offset groups].
Value deformed_windows(Node& n, const Geometry& geometry) {
  Builder& builder = n.builder();
  const Value x = n.input(0);
  const Sliding& sliding = geometry.sliding;
  const int rank = geometry.rank();
  const Dim batch = x.dim(0), groups = positive(n.attr("offset_group", 1), "offset_group");
  const Dim taps = product(to_dims(sliding.taps)), windows = product(geometry.result);
  const Dims grid = joined({to_dims(sliding.taps), geometry.result});
  const Value offsets =
      reshape(with_shape(n.input(2), joined({{batch, groups * taps * rank}, geometry.result}), "offset"),
              {batch, groups, taps, rank, windows});
  std::vector<AxisTaps> axes;
  for (int axis = 0; axis < rank; ++axis) {
    const Value regular =
        reshape(broadcast_to(tap_coordinates(builder, geometry, axis), grid), {taps, windows});
    axes.push_back(linear_taps(cast(regular, x.dtype()) + take(offsets, 3, axis), geometry.input[axis]));
  }
  const Dim width = divided(builder, x.dim(1), groups, "the number of channels");
  const Value images = channels_last(reshape(x, joined({{batch * groups, width}, geometry.input})));
  const Value samples =
      fold(Opcode::Add,
           weighted_pixels(images, reshape(builder.iota(batch * groups), {batch, groups, 1, 1}), axes));
  if (!n.has_input(4)) return samples;
  const Value mask = with_shape(n.input(4), joined({{batch, groups * taps}, geometry.result}), "mask");
  return samples * reshape(mask, {batch, groups, taps, windows, 1});
}

Value deformable_convolution(Node& n) {
  const Value x = n.input(0), weights = n.input(1, x.rank());
  if (x.rank() < 3 || x.rank() > 5) unsupported("the input must have 1 to 3 spatial axes");
  const Geometry geometry = read_geometry(n, part(x.shape(), 2), n.fixed(part(weights.shape(), 2)));
  const Value samples = deformed_windows(n, geometry);
  const std::int64_t taps = n.fixed(samples.dim(2)), outputs = n.fixed(weights.shape())[0];
  // With each window's taps side by side, a plain convolution finishes the job.
  const Value columns =
      reshape(transpose(samples, {0, 3, 2, 1, 4}), {x.dim(0), samples.dim(3), taps, x.dim(1)});
  const Value filters = reshape(channels_last(weights), {outputs, 1, taps, weights.dim(1)});
  Value y = conv(columns, filters, {{1, taps}, {1, 1}, {1, 1}, {0, 0}}, positive(n.attr("group", 1), "group"),
                 {samples.dim(3), 1});
  if (n.has_input(3)) y = y + with_shape(n.input(3), {outputs}, "the bias");
  return channels_first(reshape(y, joined({{x.dim(0)}, geometry.result, {outputs}})));
}

}  // namespace

Family sampling() {
  using enum Mode;
  return {"Sampling at coordinates",
          {
              {"AffineGrid", affine_grid, Widened},
              {"DeformConv", deformable_convolution, Widened},
              {"GridSample", grid_sample, Widened},
              {"MaxRoiPool", max_roi_pool, Widened},
              {"RoiAlign", roi_align, Widened},
          }};
}

}  // namespace tempra::lower
