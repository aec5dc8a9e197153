// Runs of Slice and Concat.
#include <algorithm>
#include <numeric>

#include "ir/build_ops.h"
#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

/// Looking through a wider Concat once for each of its readers would take quadratic time.
constexpr std::size_t kMostParts = 256;

/// The operands of a Slice.
struct Cut {
  Ints starts, ends, axes, steps;
};

/// Absent unless they are constant. Axes count from the front.
std::optional<Cut> cut_of(const Rewriter& graph, const Node& slice) {
  const auto starts = graph.list(slice, 1, "starts"), ends = graph.list(slice, 2, "ends");
  const auto axes = graph.list(slice, 3, "axes"), steps = graph.list(slice, 4, "steps");
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const std::size_t count = starts->size();
  Cut cut{*starts, *ends, *axes, steps->empty() ? Ints(count, 1) : *steps};
  if (axes->empty()) {
    cut.axes.resize(count);
    std::ranges::iota(cut.axes, 0);
  }
  if (cut.ends.size() != count || cut.axes.size() != count || cut.steps.size() != count) return std::nullopt;
  const ir::Value data = graph.value(input(slice, 0));
  for (std::int64_t& axis : cut.axes) {
    if (axis < 0 && !data) return std::nullopt;
    if (data) axis = ir::normalize_axis(axis, data.rank());
  }
  return cut;
}

bool slice_of(Rewriter& graph, Node& node, const std::string& source, const Cut& cut) {
  if (cut.axes.empty()) return graph.replace(node, {source});
  become(node, "Slice", {source});
  graph.add_list(node, "starts", cut.starts, 10);
  graph.add_list(node, "ends", cut.ends, 10);
  graph.add_list(node, "axes", cut.axes, 10);
  if (std::ranges::count(cut.steps, 1) != std::ssize(cut.steps)) graph.add_list(node, "steps", cut.steps, 10);
  return true;
}

/// Where `part` lies in `whole`, if lowering made it of that by slicing alone.
std::optional<ir::Slice> window_of(ir::Value part, ir::Value whole) {
  if (!part || !whole) return std::nullopt;
  ir::Slice window{Dims(part.rank(), 0), Ints(part.rank(), 1)};
  for (int depth = 0; !part.same_as(whole); ++depth, part = part.operand(0)) {
    const ir::Slice* outer = part.producer() == nullptr ? nullptr : part.producer()->as<ir::Slice>();
    if (outer == nullptr || depth > 64) return std::nullopt;
    for (int axis = 0; axis < part.rank(); ++axis) {
      window.starts[axis] = outer->starts[axis] + window.starts[axis] * outer->steps[axis];
      window.steps[axis] = (Dim(window.steps[axis]) * outer->steps[axis]).value();
    }
  }
  return window;
}

/// The operands that cut a window of this shape out of `whole`, if constants can say it.
std::optional<Cut> cut_for(const ir::Slice& window, const Dims& shape, const Dims& whole) {
  Cut cut;
  for (std::int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const Dim& start = window.starts[axis];
    const std::int64_t step = window.steps[axis];
    if (start == 0 && step == 1 && shape[axis] == whole[axis]) continue;
    if (!start.is_constant() || !shape[axis].is_constant() || step < 1) return std::nullopt;
    cut.starts.push_back(start.value());
    cut.ends.push_back((start + max((shape[axis] - 1) * step + 1, 0)).value());
    cut.axes.push_back(axis);
    cut.steps.push_back(step);
  }
  return cut;
}

/// Absent if it counts from an end that is not known.
std::optional<std::int64_t> concat_axis(const Rewriter& graph, const Node& concat) {
  const std::int64_t axis = integer(concat, "axis", 1);
  if (const ir::Value result = graph.value(concat.outputs[0])) return ir::normalize_axis(axis, result.rank());
  return axis < 0 ? std::nullopt : std::optional(axis);
}

}  // namespace

bool merge_slices(Rewriter& graph, Node& node) {
  const Node* before = is(node, "Slice") ? graph.producer(input(node, 0)) : nullptr;
  if (before == nullptr || !is(*before, "Slice")) return false;
  const std::string& source = input(*before, 0);
  const ir::Value result = graph.value(node.outputs[0]);
  if (const std::optional<ir::Slice> window = window_of(result, graph.value(source))) {
    const std::optional<Cut> cut = cut_for(*window, result.shape(), *graph.shape(source));
    if (cut) return slice_of(graph, node, source, *cut);
  }
  std::optional<Cut> both = cut_of(graph, *before);
  const std::optional<Cut> second = cut_of(graph, node);
  if (!both || !second || std::ranges::find_first_of(both->axes, second->axes) != both->axes.end())
    return false;
  for (const auto list : {&Cut::starts, &Cut::ends, &Cut::axes, &Cut::steps}) {
    ((*both).*list).insert(((*both).*list).end(), ((*second).*list).begin(), ((*second).*list).end());
  }
  return slice_of(graph, node, source, *both);
}

bool slice_of_concat(Rewriter& graph, Node& node) {
  const Node* concat = is(node, "Slice") ? graph.producer(input(node, 0)) : nullptr;
  if (concat == nullptr || !is(*concat, "Concat") || concat->inputs.size() > kMostParts) return false;
  const ir::Value result = graph.value(node.outputs[0]);
  std::optional<ir::Slice> window = window_of(result, graph.value(node.inputs[0]));
  if (!window) return false;
  const std::int64_t axis = *concat_axis(graph, *concat);
  Dim& start = window->starts[axis];
  const Dim span = (result.shape()[axis] - 1) * window->steps[axis] + 1;
  Dims shape = *graph.shape(node.inputs[0]);
  for (const std::string& part : concat->inputs) {
    shape[axis] = (*graph.shape(part))[axis];
    if (start.lower_bound() >= 0 && (shape[axis] - start - span).lower_bound() >= 0) {
      const std::optional<Cut> cut = cut_for(*window, result.shape(), shape);
      return cut && slice_of(graph, node, part, *cut);
    }
    start = start - shape[axis];
  }
  return false;
}

bool rejoin_slices(Rewriter& graph, Node& node) {
  const Node* first = is(node, "Concat") ? graph.producer(input(node, 0)) : nullptr;
  if (first == nullptr || !is(*first, "Slice", "Split")) return false;
  const ir::Value whole = graph.value(input(*first, 0)), result = graph.value(node.outputs[0]);
  if (!whole || !result || whole.shape() != result.shape()) return false;
  const std::int64_t axis = *concat_axis(graph, node);
  Dims starts(whole.rank(), 0);
  for (const std::string& part : node.inputs) {
    const std::optional<ir::Slice> window = window_of(graph.value(part), whole);
    if (!window || window->starts != starts || window->steps != Ints(whole.rank(), 1)) return false;
    starts[axis] = starts[axis] + (*graph.shape(part))[axis];
  }
  return graph.replace(node, {first->inputs[0]});
}

bool merge_concats(Rewriter& graph, Node& node) {
  const std::optional<std::int64_t> axis = is(node, "Concat") ? concat_axis(graph, node) : std::nullopt;
  if (!axis) return false;
  std::vector<std::string> parts;
  for (const std::string& part : node.inputs) {
    const Node* inner = graph.sole_producer(part);
    const Dims* shape = graph.shape(part);
    if (inner != nullptr && is(*inner, "Concat") && inner->inputs.size() < kMostParts &&
        concat_axis(graph, *inner) == axis) {
      parts.append_range(inner->inputs);
    } else if (shape == nullptr || *axis >= std::ssize(*shape) || (*shape)[*axis] != 0) {
      parts.push_back(part);
    }
  }
  if (parts.size() == 1) return graph.replace(node, parts);
  if (parts.empty() || parts == node.inputs) return false;
  node.inputs = std::move(parts);
  return true;
}

}  // namespace tempra::simplifier
