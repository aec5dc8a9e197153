// Runs of nodes that only rearrange elements.
#include <algorithm>
#include <numeric>

#include "core/dtype.h"
#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

/// Empty unless it names each axis once.
Ints order_of(const Rewriter& graph, const Node& transpose) {
  const Dims* shape = graph.shape(input(transpose, 0));
  Ints order = attribute(transpose, "perm", Ints{});
  Ints axes(order.empty() && shape != nullptr ? shape->size() : order.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  if (order.empty()) return axes;
  for (std::int64_t& axis : order) axis += axis < 0 ? std::ssize(order) : 0;
  return std::ranges::is_permutation(order, axes) ? order : Ints{};
}

/// Whether the node's result holds the elements of its first input, in the same order.
bool is_view(const Rewriter& graph, const Node& node) {
  if (input(node, 0).empty()) return false;
  if (is(node, "Reshape", "Squeeze", "Unsqueeze", "Flatten")) return true;
  if (!is(node, "Transpose", "Gather", "Expand")) return false;
  const Dims *before = graph.shape(node.inputs[0]), *after = graph.shape(node.outputs[0]);
  if (before == nullptr || after == nullptr) return false;
  if (is(node, "Transpose")) {
    Ints order = order_of(graph, node);
    std::erase_if(order, [&](std::int64_t axis) { return (*before)[axis] == 1; });
    return std::ranges::is_sorted(order);
  }
  if (is(node, "Gather") &&
      (graph.uniform(node.inputs[1]) != 0.0 || product(*graph.shape(node.inputs[1])) != 1)) {
    return false;
  }
  return product(*before) == product(*after) && product(*before) != 0;
}

/// The axes of length 1 that `longer` has and `shorter` lacks, if they differ in nothing else.
std::optional<Ints> extra_axes(const Dims& longer, const Dims& shorter) {
  Ints axes;
  std::size_t matched = 0;
  for (std::int64_t axis = 0; axis < std::ssize(longer); ++axis) {
    if (matched < shorter.size() && longer[axis] == shorter[matched]) {
      ++matched;
    } else if (longer[axis] == 1) {
      axes.push_back(axis);
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

/// A constant second input of Reshape: 0 copies a length, and one -1 takes what is left.
std::optional<Ints> constant_target(const Sweep& sweep, const Dims& from, const Dims& to) {
  Ints target;
  bool may_be_empty = false;
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    const Dim& length = to[axis];
    if (length == 0) return std::nullopt;
    const bool copied = axis < from.size() && from[axis] == length;
    target.push_back(length.is_constant() ? length.value() : copied ? 0 : -1);
    const bool is_batch = axis == 0 && length.as_symbol().value_or(sweep.input_symbols) < sweep.input_symbols;
    may_be_empty |= target.back() == 0 && length.lower_bound() < 1 && !is_batch;
  }
  // What is left is undefined beside an empty axis, such as a cache before the first token.
  return std::ranges::count(target, -1) <= (may_be_empty ? 0 : 1) ? std::optional(target) : std::nullopt;
}

/// Makes the node one view of `source`, with constant operands.
bool view_of(Rewriter& graph, Node& node, const std::string& source) {
  const Dims *from = graph.shape(source), *to = graph.shape(node.outputs[0]);
  if (from == nullptr || to == nullptr || graph.opset() < 5) return false;
  if (*from == *to) return graph.replace(node, {source});
  const bool shrinks = from->size() > to->size();
  if (const std::optional<Ints> axes = shrinks ? extra_axes(*from, *to) : extra_axes(*to, *from)) {
    become(node, shrinks ? "Squeeze" : "Unsqueeze", {source});
    graph.add_list(node, "axes", *axes, 13);
    return true;
  }
  const std::optional<Ints> target = constant_target(graph.sweep(), *from, *to);
  if (!target) return false;
  become(node, "Reshape", {source});
  graph.add_list(node, "shape", *target, 5);
  return true;
}

/// Where each axis of `to` is in `from`, or -1 for a new axis of length 1, if a view does no more than that.
std::optional<Ints> axis_origins(const Dims& from, const Dims& to) {
  Ints origins;
  std::size_t next = 0;
  for (const Dim& length : to) {
    while (length != 1 && next < from.size() && from[next] == 1) ++next;
    if (length != 1 && (next == from.size() || from[next] != length)) return std::nullopt;
    origins.push_back(length == 1 ? -1 : static_cast<std::int64_t>(next++));
  }
  return origins;
}

/// Makes the node one Transpose of `source`. `origins` has the axis of that for each of the result, or -1.
bool transpose_of(const Rewriter& graph, Node& node, const std::string& source, Ints origins) {
  const Dims& from = *graph.shape(source);
  if (from.size() != origins.size()) return false;
  Ints unused;
  for (std::int64_t axis = std::ssize(from) - 1; axis >= 0; --axis) {
    if (std::ranges::contains(origins, axis)) continue;
    if (from[axis] != 1) return false;
    unused.push_back(axis);
  }
  for (std::int64_t& origin : origins) {
    if (origin >= 0) continue;
    origin = unused.back();
    unused.pop_back();
  }
  become(node, "Transpose", {source});
  set_attribute(node, "perm", origins);
  return true;
}

std::optional<Ints> axis_origins(const Rewriter& graph, const Node& node) {
  const Dims *from = graph.shape(input(node, 0)), *to = graph.shape(node.outputs[0]);
  if (from == nullptr || to == nullptr) return std::nullopt;
  if (is(node, "Transpose")) return order_of(graph, node);
  return is_view(graph, node) ? axis_origins(*from, *to) : std::nullopt;
}

}  // namespace

bool merge_views(Rewriter& graph, Node& node) {
  if (!is_view(graph, node)) return false;
  const bool reshapes = is(node, "Reshape") && node.inputs.size() == 2;
  const std::optional<Ints> target = reshapes ? graph.integers(node.inputs[1]) : std::nullopt;
  if (const Node* before = graph.producer(node.inputs[0]); before != nullptr && is_view(graph, *before)) {
    if (view_of(graph, node, before->inputs[0])) return true;
    if (target && !std::ranges::contains(*target, 0)) {
      node.inputs[0] = before->inputs[0];
      return true;
    }
  }
  const bool computed =
      (reshapes && !target) || (is(node, "Expand") && graph.constant(node.inputs[1]) == nullptr);
  return computed && view_of(graph, node, std::string(node.inputs[0]));
}

// Gemm takes only matrices. Flattening its input costs a node, unless that is a view already or serves
// several products, as for attention's queries, keys and values.
bool form_gemm_between_views(Rewriter& graph, Node& node) {
  const Node* sum = is(node, "Reshape") && graph.opset() >= 7 ? graph.sole_producer(input(node, 0)) : nullptr;
  if (sum == nullptr || !is(*sum, "Add") || !graph.value(node.outputs[0])) return false;
  const int side = graph.constant(input(*sum, 0)) != nullptr ? 1 : 0;
  const Node* matmul = graph.sole_producer(input(*sum, side));
  if (matmul == nullptr || !is(*matmul, "MatMul")) return false;
  const std::string& x = input(*matmul, 0);
  const Tensor *weights = graph.constant(input(*matmul, 1)), *bias = graph.constant(input(*sum, 1 - side));
  if (weights == nullptr || bias == nullptr || !is_float(bias->dtype())) return false;
  const Dims& shape = *graph.shape(x);
  if (shape.size() < 3 || weights->shape().size() != 2 || bias->shape() != Shape{weights->shape()[1]})
    return false;
  const bool is_free =
      graph.uses(x) > 1 || (graph.producer(x) != nullptr && is_view(graph, *graph.producer(x)));
  const Dims matrix{product(shape, 0, shape.size() - 1), bias->size()};
  if (!is_free || !constant_target(graph.sweep(), matrix, *graph.shape(node.outputs[0]))) return false;

  const std::string rows = graph.add_node(
      {.op_type = "Flatten", .inputs = {x}, .attributes = {{"axis", std::ssize(shape) - 1}}}, x + "_rows");
  const Node gemm{
      .op_type = "Gemm", .name = matmul->name, .inputs = {rows, matmul->inputs[1], sum->inputs[1 - side]}};
  const std::string result = graph.add_node(gemm, sum->outputs[0] + "_rows");
  return view_of(graph, node, result);
}

bool merge_transposes(Rewriter& graph, Node& node) {
  const Node* before = graph.producer(input(node, 0));
  if (before == nullptr) return false;
  if (is(node, "Transpose") && is(*before, "Transpose") && graph.shape(node.inputs[0]) == nullptr) {
    const Ints first = order_of(graph, *before);
    Ints order = order_of(graph, node);
    if (order.empty() || order.size() != first.size()) return false;
    for (std::int64_t& axis : order) axis = first[axis];
    if (std::ranges::is_sorted(order)) return graph.replace(node, {input(*before, 0)});
    become(node, "Transpose", {input(*before, 0)});
    set_attribute(node, "perm", order);
    return true;
  }
  // Transposes compose through views that only add and drop axes of length 1, once the rank is back.
  std::optional<Ints> origins = axis_origins(graph, node);
  bool transposes = is(node, "Transpose");
  for (int steps = 0; origins && before != nullptr && steps < 4; ++steps) {
    const std::optional<Ints> earlier = axis_origins(graph, *before);
    if (!earlier) return false;
    for (std::int64_t& origin : *origins) origin = origin < 0 ? origin : (*earlier)[origin];
    transposes |= is(*before, "Transpose");
    const std::string& source = before->inputs[0];
    if (std::ranges::is_sorted(*origins) && *graph.shape(source) == *graph.shape(node.outputs[0]) &&
        !std::ranges::contains(*origins, -1)) {
      return graph.replace(node, {source});
    }
    // Two transposes of one tensor would cost more than one and a view of it.
    if (!is(node, "Transpose") && graph.uses(before->outputs[0]) > 1) return false;
    if (transposes && transpose_of(graph, node, source, *origins)) return true;
    before = graph.producer(source);
  }
  return false;
}

}  // namespace tempra::simplifier
