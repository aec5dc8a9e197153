#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// The coordinates in `shape` of row-major positions.
Values coordinates_of(Value positions, const Dims& shape) {
  Values coordinates;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Value rows = positions / number_like(positions, product(part(shape, axis + 1)));
    coordinates.push_back(axis == 0 ? rows : rows % number_like(positions, shape[axis]));
  }
  return coordinates;
}

Value non_zero(Node& n) {
  const Value x = n.input(0), positions = true_positions(flatten(cast(x, DType::Bool)));
  if (x.rank() == 0) return full(n.builder(), {0, positions.dim(0)}, 0, DType::I64);
  return stack(coordinates_of(positions, x.shape()), 0);
}

Value compress(Node& n) {
  const Value x = n.has_attr("axis") ? n.input(0) : flatten(n.input(0));
  const Value condition = cast(n.input(1, 1), DType::Bool);
  const int axis = n.axis(0, x.rank());
  return gather(x, true_positions(slice(condition, 0, 0, min(condition.dim(0), x.dim(axis)))), axis);
}

Values largest(Node& n) {
  const Value x = n.input(0);
  const int axis = n.axis(-1, x.rank());
  const Dim k = n.opset() < 10 ? n.attr<std::int64_t>("k") : n.dim(1);
  n.builder().require_at_least(k, 0, "k must not be negative, but is {}", {{k}});
  n.builder().require_at_least(x.dim(axis), k, "k is {}, but the axis has length {}", {{k}, {x.dim(axis)}});
  return top_k(x, k, axis, n.flag("largest", true));
}

/// The positions that sort a vector, stably.
Value sorting_order(Value keys) {
  if (keys.dtype() == DType::Bool) keys = cast(keys, DType::U8);
  return top_k(keys, keys.dim(0), 0, false)[1];
}

Value inverse_order(Value order) {
  return scatter(order, order, order.builder().iota(order.dim(0)), Combine::Replace);
}

/// The positions that sort the rows of a matrix, by sorting stably on each column from the last to the first.
Value row_order(Value rows) {
  if (rows.dim(1) == 1) return sorting_order(flatten(rows));
  Builder& builder = rows.builder();
  const Value yes = builder.scalar(1, DType::Bool), columns = builder.dim(rows.dim(1));
  return builder.loop(columns, yes, {builder.iota(rows.dim(0))}, [&](Value trip, const Values& order) {
    const Value keys = gather(gather(rows, columns - 1 - trip, 1), order[0], 0);
    return Builder::Trip{yes, {gather(order[0], sorting_order(keys), 0)}};
  })[0];
}

Values unique(Node& n) {
  Builder& builder = n.builder();
  const Value x = n.has_attr("axis") ? n.input(0) : flatten(n.input(0));
  const int axis = n.axis(0, x.rank());
  const Dim length = x.dim(axis);
  const Value moved = move_axis(x, axis, 0), rows = reshape(moved, {length, product(part(moved.shape(), 1))});
  const Value order = row_order(rows), all = builder.iota(length);
  const Value here = gather(rows, order, 0), before = gather(here, maximum(all - 1, 0), 0);
  const Value same = equal(here, before) | (is_nan(here) & is_nan(before));
  const Value starts = equal(all, 0) | flatten(reduce(cast(~same, DType::I32), Combine::Max, {1}) > 0);

  const Value runs = true_positions(starts);
  Value firsts = gather(order, runs, 0);
  Value counts = slice(pad_axis(runs, 0, 0, 1, builder.dim(length)), 0, 1, runs.dim(0)) - runs;
  Value inverse = gather(cumulate(cast(starts, DType::I64), Combine::Sum, 0) - 1, inverse_order(order), 0);
  if (!n.flag("sorted", true)) {
    const Value appearance = sorting_order(firsts);
    firsts = gather(firsts, appearance, 0);
    counts = gather(counts, appearance, 0);
    inverse = gather(inverse_order(appearance), inverse, 0);
  }
  return {gather(x, firsts, axis), firsts, inverse, counts};
}

/// Boxes as their low and then their high corner.
Value corners(Value boxes, bool centered) {
  const Value a = slice(boxes, 2, 0, 2), b = slice(boxes, 2, 2, 2);
  return centered ? concat({a - b / 2, a + b / 2}, 2) : concat({minimum(a, b), maximum(a, b)}, 2);
}

Value non_max_suppression(Node& n) {
  Builder& builder = n.builder();
  const Value scores = n.input(1, 3);
  const Dim batch = scores.dim(0), classes = scores.dim(1), count = scores.dim(2), problems = batch * classes;
  const Value boxes = corners(with_shape(n.input(0), {batch, count, 4}, "boxes"), n.flag("center_point_box"));
  const Value limit = n.has_input(2) ? as_indices(n.scalar(2)) : builder.dim(0);
  const Value overlap = n.has_input(3) ? n.scalar(3) : builder.scalar(0, boxes.dtype());

  const Value passes = n.has_input(4) ? scores > n.scalar(4) : ~is_nan(scores);
  const Value candidates = flatten(reduce(cast(passes, DType::I64), Combine::Sum, {2}));
  const Value order = top_k(where(passes, scores, -kInfinity), count, 2, true)[1];
  const Value rows = order + counting(builder, batch, 0, 3) * builder.dim(count);
  const Value sorted = gather(reshape(boxes, {batch * count, 4}), reshape(rows, {problems, count}), 0);

  const Value kept = true_positions(flatten(suppress(sorted, candidates, overlap, limit)));
  Values columns = coordinates_of(kept, scores.shape());
  columns[2] = gather(flatten(order), kept, 0);
  return stack(columns, 1);
}

}  // namespace

Family selection() {
  return {"Selecting and sorting",
          {
              {"Compress", compress},
              {"NonMaxSuppression", non_max_suppression, Mode::Widened},
              {"NonZero", non_zero},
              {"TopK", largest},
              {"Unique", unique},
          }};
}

}  // namespace tempra::lower
