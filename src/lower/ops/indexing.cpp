#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value gather_axis(Node& n) {
  const Value data = n.input(0);
  return gather(data, as_indices(n.input(1)), n.axis(0, data.rank()));
}

Value gather_elements(Node& n) {
  const Value data = n.input(0);
  return take_along(data, as_indices(n.input(1, data.rank())), n.axis(0, data.rank()));
}

/// Data as rows, and for each tuple of an ND operator's indices the row that it names.
struct Rows {
  Value data, positions;
  /// The shape of one row.
  Dims row;
};

Rows rows_by_tuple(Node& n, std::int64_t batch_axes) {
  const Value data = n.input(0), indices = as_indices(n.input(1));
  expect_rank_at_least(indices, 1);
  const int rank = indices.rank() - 1;
  const std::int64_t width = n.fixed(indices.dim(-1));
  if (batch_axes < 0 || batch_axes > rank || batch_axes + width > data.rank()) {
    fail("indices of shape {} do not fit data of shape {}", to_string(indices.shape()),
         to_string(data.shape()));
  }
  Values coordinates;
  for (int axis = 0; axis < batch_axes; ++axis) {
    n.builder().require_equal(indices.dim(axis), data.dim(axis),
                              "the shapes {} and {} differ in a batch axis", {data.shape(), indices.shape()});
    coordinates.push_back(counting(n.builder(), indices.dim(axis), axis, rank));
  }
  for (int i = 0; i < width; ++i) coordinates.push_back(take(indices, rank, i));
  const Dims indexed = part(data.shape(), 0, coordinates.size()),
             row = part(data.shape(), coordinates.size());
  const Value positions = coordinates.empty() ? n.builder().dim(0) : flat_position(coordinates, indexed);
  return {reshape(data, joined({{product(indexed)}, row})),
          broadcast_to(positions, part(indices.shape(), 0, rank)), row};
}

Value gather_nd(Node& n) {
  const Rows rows = rows_by_tuple(n, n.attr("batch_dims", 0));
  return gather(rows.data, rows.positions, 0);
}

/// Scatters rows with the node's reduction.
Value scatter_rows(Node& n, Value data, Value positions, Value updates) {
  const std::string_view how = n.choice("reduction", {"none", "add", "mul", "min", "max", "mean"});
  const bool boolean = data.dtype() == DType::Bool;
  if (how == "none") return scatter(data, positions, updates, Combine::Replace);
  if (how == "min" || (how == "mul" && boolean)) return scatter(data, positions, updates, Combine::Min);
  if (how == "max" || (how == "add" && boolean)) return scatter(data, positions, updates, Combine::Max);
  if (how != "mean") return scatter(data, positions, updates, how == "add" ? Combine::Sum : Combine::Product);

  const DType wide =
      is_float(data.dtype()) || data.dtype() == DType::U64 ? widened(data).dtype() : DType::I64;
  const Value sum = scatter(cast(data, wide), positions, cast(updates, wide), Combine::Sum);
  const Value hits = scatter(full(n.builder(), {data.dim(0)}, 1, wide), positions,
                             full(n.builder(), positions.shape(), 1, wide), Combine::Sum);
  const Value count = along(hits, 0, data.rank());
  return cast((is_float(wide) ? sum : sum - floor_mod(sum, count)) / count, data.dtype());
}

Value scatter_nd(Node& n) {
  const Rows rows = rows_by_tuple(n, 0);
  const Value given = with_shape(n.input(2), joined({rows.positions.shape(), rows.row}), "updates");
  const Value positions = flatten(rows.positions),
              updates = reshape(given, joined({positions.shape(), rows.row}));
  return reshape(scatter_rows(n, rows.data, positions, updates), n.input(0).shape());
}

Value scatter_elements(Node& n) {
  const Value data = n.input(0), indices = as_indices(n.input(1, data.rank()));
  const Value positions = element_positions(data.shape(), indices, n.axis(0, data.rank()));
  const Value updates = with_shape(n.input(2), indices.shape(), "updates");
  return reshape(scatter_rows(n, flatten(data), flatten(positions), flatten(updates)), data.shape());
}

Value tensor_scatter(Node& n) {
  Builder& builder = n.builder();
  const Value cache = n.input(0);
  const int axis = n.axis(-2, cache.rank());
  if (axis == 0) fail("the axis cannot be the batch axis");
  const Dims outer = part(cache.shape(), 0, axis), row = part(cache.shape(), axis + 1);
  const Dim length = cache.dim(axis), count = n.input(1, cache.rank()).dim(axis);
  const Value update = with_shape(n.input(1), joined({outer, {count}, row}), "update");

  Value time = counting(builder, count, axis, axis + 1);
  if (n.has_input(2))
    time = time + along(with_shape(as_indices(n.input(2)), {outer[0]}, "write_indices"), 0, axis + 1);
  if (n.choice("mode", {"linear", "circular"}) == "circular") time = floor_mod(time, builder.dim(length));
  const Value prefix = reshape(builder.iota(product(outer)), joined({outer, {1}}));
  const Value positions = flatten(flat_position({prefix, time}, {product(outer), length}));
  const Value rows = reshape(cache, joined({{product(outer) * length}, row}));
  return reshape(
      scatter(rows, positions, reshape(update, joined({positions.shape(), row})), Combine::Replace),
      cache.shape());
}

Value reverse_sequence(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 2);
  const std::vector<int> axes = normalize_axes({n.attr("time_axis", 0), n.attr("batch_axis", 1)}, 2);
  const Dims outer = part(x.shape(), 0, 2);
  const Value lengths =
      along(with_shape(as_indices(n.input(1)), {outer[axes[1]]}, "sequence_lens"), axes[1], 2);
  const Value time = counting(n.builder(), outer[axes[0]], axes[0], 2);
  const Value positions = element_positions(outer, where(time < lengths, lengths - 1 - time, time), axes[0]);
  return gather(reshape(x, joined({{product(outer)}, part(x.shape(), 2)})), positions, 0);
}

}  // namespace

Family indexing() {
  return {"Indexing",
          {
              {"Gather", gather_axis},
              {"GatherElements", gather_elements},
              {"GatherND", gather_nd},
              {"ReverseSequence", reverse_sequence},
              {"Scatter", scatter_elements},
              {"ScatterElements", scatter_elements},
              {"ScatterND", scatter_nd},
              {"TensorScatter", tensor_scatter},
          }};
}

}  // namespace tempra::lower
