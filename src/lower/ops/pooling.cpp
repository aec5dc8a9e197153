#include "lower/geometry.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Geometry pool_geometry(Node& n) {
  return read_geometry(n, part(n.input(0).shape(), 2), n.attr<Ints>("kernel_shape"));
}

/// How many taps of each window count, along one axis.
Value counted_taps(Node& n, const Geometry& geometry, int axis) {
  Builder& builder = n.builder();
  const Sliding& sliding = geometry.sliding;
  const bool with_pads = n.flag("count_include_pad");
  const Dim before = sliding.pads[axis], after = geometry.end_pads[axis];
  // Taps that ceil_mode puts past the pads do not count, as in PyTorch and ONNX Runtime.
  const bool overhangs = n.flag("ceil_mode");
  if (!overhangs && (with_pads || (before == 0 && after == 0))) return builder.dim(sliding.taps[axis]);
  const Value start = counting(builder, geometry.result[axis], axis, geometry.rank()) * sliding.strides[axis];
  const auto taps_before = [&](const Dim& position) {
    const std::int64_t dilation = sliding.dilations[axis];
    return clamp((builder.dim(position + dilation - 1) - start) / dilation, 0, sliding.taps[axis]);
  };
  const Dim end = before + geometry.input[axis];
  return with_pads ? taps_before(end + after) : taps_before(end) - taps_before(before);
}

Value average_pool(Node& n) {
  const Value x = n.input(0);
  const Geometry geometry = pool_geometry(n);
  Value count = n.builder().dim(1);
  for (int axis = 0; axis < geometry.rank(); ++axis) count = count * counted_taps(n, geometry, axis);
  return pool(x, Combine::Sum, geometry) / cast(maximum(count, 1), x.dtype());
}

/// For each window, the position in its plane of the first element that equals `best`.
Value first_positions(Value x, Value best, const Geometry& geometry) {
  const Taps taps = locate_taps(x.builder(), geometry);
  const Dim pixels = product(geometry.input);
  const Value seen = gather(reshape(x, {x.dim(0), x.dim(1), pixels}), taps.positions, 2);
  const Value peak =
      reshape(best, joined({part(x.shape(), 0, 2), Dims(geometry.rank(), 1), geometry.result}));
  const Value matches = taps.inside & (equal(seen, peak) | is_nan(seen));
  const Value candidates = where(matches, taps.positions, x.builder().dim(pixels));
  return reshape(reduce(candidates, Combine::Min, axis_range(2, 2 + geometry.rank())), best.shape());
}

Value column_major(Value position, const Dims& shape) {
  Value result = position.builder().dim(0);
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const Value length = position.builder().dim(shape[axis]);
    result = result * length + position % length;
    position = position / length;
  }
  return result;
}

Values max_pool(Node& n) {
  const Value x = n.input(0);
  const Geometry geometry = pool_geometry(n);
  const Value y = pool(x, Combine::Max, geometry);
  if (!n.has_output(1)) return {y};
  Value position = first_positions(x, y, geometry);
  if (n.flag("storage_order")) position = column_major(position, geometry.input);
  const Dims planes = joined({part(x.shape(), 0, 2), Dims(geometry.rank(), 1)});
  return {y, position + reshape(n.builder().iota(product(planes)), planes) *
                            n.builder().dim(product(geometry.input))};
}

Value max_unpool(Node& n) {
  const Value x = n.input(0), indices = with_shape(as_indices(n.input(1)), x.shape(), "the indices");
  const Geometry geometry = read_window(n, part(x.shape(), 2), n.attr<Ints>("kernel_shape"));
  Dims shape = part(x.shape(), 0, 2);
  for (int axis = 0; axis < geometry.rank(); ++axis) {
    shape.push_back(max((geometry.input[axis] - 1) * geometry.sliding.strides[axis] + geometry.reach(axis) -
                            geometry.sliding.pads[axis] - geometry.end_pads[axis],
                        0));
  }
  if (n.has_input(2)) shape = n.lengths(2);
  const Value zeros = full(n.builder(), {product(shape)}, 0, x.dtype());
  return reshape(scatter(zeros, flatten(indices), flatten(x), Combine::Replace), shape);
}

/// The p-norm, given how to sum.
template <class Sum>
Value lp_norm(Node& n, Sum sum) {
  const Value x = n.input(0);
  const double p = n.opset() < 2 ? n.attr("p", 2.0F) : static_cast<double>(positive(n.attr("p", 2), "p"));
  return p == 2 ? sqrt(sum(x * x)) : pow(sum(pow(abs(x), p)), 1 / p);
}

std::vector<int> spatial_axes(Node& n) {
  expect_rank_at_least(n.input(0), 2);
  return axis_range(2, n.input(0).rank());
}

Value lp_pool(Node& n) {
  return lp_norm(n, [&](Value x) { return pool(x, Combine::Sum, pool_geometry(n)); });
}

Value global_lp_pool(Node& n) {
  return lp_norm(n, [&](Value x) { return reduce(x, Combine::Sum, spatial_axes(n)); });
}

}  // namespace

Family pooling() {
  using enum Mode;
  return {"Pooling",
          {
              {"AveragePool", average_pool, Widened},
              {"GlobalAveragePool", [](Node& n) { return mean(n.input(0), spatial_axes(n)); }, Widened},
              {"GlobalLpPool", global_lp_pool, Widened},
              {"GlobalMaxPool", [](Node& n) { return reduce(n.input(0), Combine::Max, spatial_axes(n)); }},
              {"LpPool", lp_pool, Widened},
              {"MaxPool", max_pool},
              {"MaxUnpool", max_unpool},
          }};
}

}  // namespace tempra::lower
