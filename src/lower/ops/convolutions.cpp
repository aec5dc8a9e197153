#include <utility>

#include "lower/geometry.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value convolution(Node& n) {
  const Value y = convolve(n, n.input(0), n.input(1));
  return n.has_input(2) ? y + along(with_shape(n.input(2), {y.dim(1)}, "the bias"), 1, y.rank()) : y;
}

/// The geometry of a ConvTranspose: input position i and tap t add to result i * stride + t * dilation - pad.
Geometry read_transposed_geometry(Node& n, const Dims& input, const Ints& taps) {
  Geometry geometry = read_window(n, input, taps);
  const std::string_view mode = n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  const Ints extra = n.attr("output_padding", Ints(input.size(), 0));
  Dims wanted = to_dims(n.attr("output_shape", Ints()));
  if (wanted.size() == input.size() + 2) wanted = part(wanted, 2);
  expect_count(extra.size(), input.size(), "output_padding");
  if (!wanted.empty()) expect_count(wanted.size(), input.size(), "output_shape");
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    const std::int64_t stride = geometry.sliding.strides[axis];
    const Dim whole = (input[axis] - 1) * stride + geometry.reach(axis) + extra[axis];
    Dim& before = geometry.sliding.pads[axis];
    if (!wanted.empty() || mode.starts_with("SAME")) {
      geometry.result.push_back(wanted.empty() ? min(input[axis] * stride, whole) : wanted[axis]);
      const Dim total = max(whole - geometry.result[axis], 0);
      before = mode == "SAME_UPPER" ? floor_div(total, 2) : ceil_div(total, 2);
    } else {
      if (mode == "VALID") before = geometry.end_pads[axis] = 0;
      geometry.result.push_back(whole - before - geometry.end_pads[axis]);
    }
    n.builder().require_at_least(geometry.result[axis], 0, "an input of size {} is too small for the pads",
                                 {input});
  }
  return geometry;
}

/// The stride-1 convolution whose position q gives the `stride` results from q * stride - crop on.
struct Phases {
  Geometry geometry;
  Dims crops;
};

Phases split_into_phases(Node& n, const Geometry& transposed) {
  Phases phases{transposed};
  Sliding& sliding = phases.geometry.sliding;
  for (int axis = 0; axis < transposed.rank(); ++axis) {
    const std::int64_t stride = std::exchange(sliding.strides[axis], 1);
    if (stride > 1) {
      sliding.taps[axis] = n.fixed(ceil_div(transposed.reach(axis), stride));
      sliding.dilations[axis] = 1;
    }
    const Dim pad = transposed.sliding.pads[axis], history = phases.geometry.reach(axis) - 1;
    const Dim skipped = min(floor_div(pad, stride), history);
    sliding.pads[axis] = history - skipped;
    phases.crops.push_back(pad - skipped * stride);
    phases.geometry.result[axis] = ceil_div(phases.crops[axis] + transposed.result[axis], stride);
  }
  return phases;
}

/// Rearranges weights [C, M / groups, taps...] as [groups * phases... * M / groups, new taps..., C / groups].
Value phase_weights(Value weights, const Sliding& old, const Ints& taps, std::int64_t groups) {
  Builder& builder = weights.builder();
  const int rank = static_cast<int>(taps.size());
  const Dim depth = divided(builder, weights.dim(0), groups, "the number of channels"),
            width = weights.dim(1);
  weights = reshape(weights, joined({{groups, depth}, part(weights.shape(), 1)}));
  for (int axis = rank; axis-- > 0;) {
    const std::int64_t stride = old.strides[axis], spacing = stride > 1 ? old.dilations[axis] : 1;
    const Value offset =
        counting(builder, stride, 0, 2) + (taps[axis] - 1 - counting(builder, taps[axis], 1, 2)) * stride;
    const Value tap =
        where(equal(offset % spacing, 0), minimum(offset / spacing, old.taps[axis]), old.taps[axis]);
    weights = gather(pad_axis(weights, 3 + axis, 0, 1), tap, 3 + axis);
  }
  std::vector<int> order{0};
  for (int axis = 0; axis < rank; ++axis) order.push_back(3 + 2 * axis);
  order.push_back(2);
  for (int axis = 0; axis < rank; ++axis) order.push_back(4 + 2 * axis);
  order.push_back(1);
  const Dim outputs = groups * product(to_dims(old.strides)) * width;
  return reshape(transpose(weights, order), joined({{outputs}, to_dims(taps), {depth}}));
}

/// [N, Q..., groups * phases... * width] -> [N, Q * phases..., groups * width]
Value interleave_phases(Value y, const Dims& phases, const Dim& groups, const Dim& width) {
  const int rank = y.rank() - 2;
  std::vector<int> order{0};
  Dims shape{y.dim(0)};
  for (int axis = 0; axis < rank; ++axis) {
    order.insert(order.end(), {1 + axis, rank + 2 + axis});
    shape.push_back(y.dim(1 + axis) * phases[axis]);
  }
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  shape.push_back(groups * width);
  const Value spread = reshape(y, joined({part(y.shape(), 0, rank + 1), {groups}, phases, {width}}));
  return reshape(transpose(spread, order), shape);
}

Value transposed_convolution(Node& n) {
  const Value x = n.input(0);
  Value weights = n.input(1, x.rank());
  expect_rank_at_least(x, 3);
  std::int64_t groups = positive(n.attr("group", 1), "group"), width = n.fixed(weights.shape())[1];
  const Geometry geometry =
      read_transposed_geometry(n, part(x.shape(), 2), n.fixed(part(weights.shape(), 2)));
  const Phases phases = split_into_phases(n, geometry);
  const Dims strides = to_dims(geometry.sliding.strides);

  Value input = channels_last(x);
  std::int64_t filter_groups = groups;
  if (groups > 1 && width == 1 && weights.dim(0) == groups && x.dim(1) == groups) {
    // It stays depthwise if each phase has a copy of the channels. Their order is then that of one group.
    const Dims pixels = part(input.shape(), 0, x.rank() - 1);
    input = broadcast_to(unsqueeze(input, x.rank() - 1), joined({pixels, {product(strides), groups}}));
    input = reshape(input, joined({pixels, {product(strides) * groups}}));
    filter_groups = input.dim(-1).value();
    weights = move_axis(weights, 0, 1);
    std::swap(groups, width);
  }
  const Value rearranged = phase_weights(weights, geometry.sliding, phases.geometry.sliding.taps, groups);
  Value y = convolve_channels_last(input, rearranged, phases.geometry, filter_groups);
  if (n.has_input(2)) {
    const Value bias = reshape(with_shape(n.input(2), {Dim(groups) * width}, "the bias"), {groups, 1, width});
    y = y + flatten(broadcast_to(bias, {groups, product(strides), width}));
  }
  if (product(strides) != 1) y = interleave_phases(y, strides, groups, width);
  for (int axis = 0; axis < geometry.rank(); ++axis)
    y = slice(y, 1 + axis, phases.crops[axis], geometry.result[axis]);
  return channels_first(y);
}

Value col_to_im(Node& n) {
  const Value columns = n.input(0, 3);
  const Dims image = n.lengths(1);
  const Geometry geometry = read_geometry(n, image, n.integers(2));
  const Dim taps = product(to_dims(geometry.sliding.taps)), blocks = product(geometry.result),
            pixels = product(image);
  const Dim batch = columns.dim(0),
            channels = divided(n.builder(), columns.dim(1), taps, "the number of rows");
  const Value planes = reshape(with_shape(columns, {batch, channels * taps, blocks}, "the input"),
                               {batch * channels, taps * blocks});
  // Taps that fall in the padding go to one more pixel, which is dropped.
  const Taps found = locate_taps(n.builder(), geometry);
  const Value positions = flatten(where(found.inside, found.positions, n.builder().dim(pixels)));
  const Value zeros = full(n.builder(), {pixels + 1, batch * channels}, 0, columns.dtype());
  const Value sums = scatter(zeros, positions, transpose(planes, {1, 0}), Combine::Sum);
  return reshape(transpose(slice(sums, 0, 0, pixels), {1, 0}), joined({{batch, channels}, image}));
}

Values causal_convolution(Node& n) {
  const Value x = n.input(0, 3);
  const std::int64_t channels = n.fixed(n.input(1, 3).dim(0)),
                     taps = positive(n.fixed(n.input(1).dim(2)), "the kernel's size");
  const Value weights = with_shape(n.input(1), {channels, 1, taps}, "the weights");
  const Geometry geometry{
      {{taps}, {1}, {positive(n.attr("dilation", 1), "dilation")}, {0}}, {0}, {x.dim(2)}, {x.dim(2)}};
  const Dims state{x.dim(0), channels, geometry.reach(0) - 1};
  const Value past =
      n.has_input(3) ? with_shape(n.input(3), state, "past_state") : full(n.builder(), state, 0, x.dtype());
  const Value all = concat({past, x}, 2);
  Value y = convolve_channels_last(channels_last(all), channels_last(weights), geometry,
                                   positive(channels, "channels"));
  if (n.has_input(2)) y = y + with_shape(n.input(2), {channels}, "the bias");
  if (n.choice("activation", {"none", "silu", "swish"}) != "none") y = y * sigmoid(y);
  return {channels_first(y), slice(all, 2, x.dim(2), state[2])};
}

}  // namespace

Family convolutions() {
  return {"Convolutions",
          {
              {"CausalConvWithState", causal_convolution, Mode::Widened},
              {"Col2Im", col_to_im, Mode::Widened},
              {"Conv", convolution},
              {"ConvTranspose", transposed_convolution},
          }};
}

}  // namespace tempra::lower
