#include "plan/fusion/movement.h"

#include <algorithm>
#include <numeric>

namespace tempra::plan {
namespace {

/// One view for each axis of a tensor. An element's place is the sum of its places in them.
using Axes = std::vector<View>;

std::optional<Axes> axes_of(const View& view, const Dims& shape) {
  if (view.shape != shape) return view.factored(shape);
  Axes axes;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    axes.push_back({{shape[i]}, {view.strides[i]}, i == 0 ? view.offset : 0});
  }
  return axes;
}

View joined(const Axes& axes) {
  View view;
  for (const View& axis : axes) {
    view.shape.append_range(axis.shape);
    view.strides.append_range(axis.strides);
    view.offset = view.offset + axis.offset;
  }
  return view;
}

Axes permuted(const Axes& axes, const std::vector<int>& order) {
  Axes result;
  for (const int axis : order) result.push_back(axes[axis]);
  return result;
}

bool repeat(View& axis, const Dim& from, const Dim& to) {
  if (from == to) return true;
  if (axis.shape.size() > 1) return false;
  // An open length that turns out to be 1 must not move.
  const Dim stride = axis.shape.empty() ? 0 : axis.strides[0] * min(from - 1, 1);
  axis = {{to}, {stride}, axis.offset};
  return true;
}

/// An axis that is made of several can be cut only between whole rows of its first.
bool cut(View& axis, const Dim& start, const Dim& length, std::int64_t step) {
  if (axis.shape.empty()) axis = {{1}, {0}, axis.offset};
  if (start == 0 && step == 1 && length == product(axis.shape)) return true;
  const Dim row = product(axis.shape, 1, axis.shape.size());
  const auto first = exact_div(start, row), rows = exact_div(length, row);
  if (!first || !rows || (step != 1 && row != 1)) return false;
  axis.offset = axis.offset + *first * axis.strides[0];
  axis.shape[0] = *rows;
  if (*rows != 1) axis.strides[0] = axis.strides[0] * step;
  return true;
}

/// The axes of a merged view from the slowest in memory to the fastest, if they tile memory without gaps.
std::optional<std::vector<int>> memory_order(const View& view) {
  std::vector<int> order(view.shape.size());
  std::ranges::iota(order, 0);
  Dim stride = 1;
  for (auto end = order.end(); end != order.begin(); --end) {
    const auto next =
        std::find_if(order.begin(), end, [&](int axis) { return view.strides[axis] == stride; });
    if (next == end) return std::nullopt;
    stride = stride * view.shape[*next];
    std::iter_swap(next, end - 1);
  }
  return order;
}

}  // namespace

View fitted(const View& view, const Dims& shape) {
  if (auto own = view.reshaped(shape)) return std::move(*own);
  return view.merged();
}

std::optional<View> recounted(const View& view, const Dim& count) {
  if (product(view.shape) == count) return view;
  View result = view.merged();
  const auto rows = exact_div(count, product(result.shape, 1, result.shape.size()));
  if (result.shape.empty() || !rows) return std::nullopt;
  result.shape[0] = *rows;
  return result;
}

std::optional<View> moved(const View& view, const ir::Op& op, const Dims& from, const Dims& to) {
  if (from.empty() && to.empty()) return view;
  if (std::holds_alternative<ir::Reshape>(op)) {
    const auto same = recounted(view, product(to));
    if (same) return fitted(*same, to);
    return view.reshaped(to);
  }
  auto axes = axes_of(view, from);
  if (!axes) return std::nullopt;
  if (const auto* transpose = std::get_if<ir::Transpose>(&op)) {
    return fitted(joined(permuted(*axes, transpose->order)), to);
  }
  const auto* slice = std::get_if<ir::Slice>(&op);
  for (std::size_t i = 0; i < from.size(); ++i) {
    View& axis = (*axes)[i];
    if (slice == nullptr ? !repeat(axis, from[i], to[i])
                         : !cut(axis, slice->starts[i], to[i], slice->steps[i])) {
      return std::nullopt;
    }
  }
  return fitted(joined(*axes), to);
}

std::optional<View> part_of(const View& view, const Dims& whole, int axis, const Dim& start,
                            const Dims& part) {
  ir::Slice slice{Dims(whole.size()), std::vector<std::int64_t>(whole.size(), 1)};
  slice.starts[axis] = start;
  return moved(view, slice, whole, part);
}

bool is_permutation(const View& view) { return view.offset == 0 && memory_order(view.merged()); }

std::optional<View> in_memory_order(const View& other, const View& permutation) {
  const View simplest = permutation.merged();
  if (simplest.shape.size() <= 1) return other;
  const auto order = memory_order(simplest);
  const auto axes = axes_of(other, simplest.shape);
  if (!order || !axes) return std::nullopt;
  return joined(permuted(*axes, *order));
}

}  // namespace tempra::plan
