// Nodes and operands that do nothing.
#include <algorithm>

#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

bool only_first_is_read(const Rewriter& graph, const Node& node) {
  const auto is_read = [&](const std::string& name) { return graph.uses(name) > 0; };
  return !node.outputs[0].empty() && std::none_of(node.outputs.begin() + 1, node.outputs.end(), is_read);
}

/// Whether the node's result has the shape of its input `kept`, which the other operands might have enlarged.
bool keeps_shape(const Rewriter& graph, const Node& node, std::size_t kept) {
  const Dims *before = graph.shape(node.inputs[kept]), *after = graph.shape(node.outputs[0]);
  if (before != nullptr && after != nullptr) return *before == *after;
  const Dims* other = node.inputs.size() == 2 ? graph.shape(node.inputs[1 - kept]) : nullptr;
  return other != nullptr && other->empty();
}

/// The input that the others leave as it is.
std::optional<std::size_t> unaffected_input(const Rewriter& graph, const Node& node) {
  const auto holds = [&](std::size_t i, double number) { return graph.uniform(input(node, i)) == number; };
  if (is(node, "Where") && node.inputs.size() == 3) {
    if (holds(0, 1) || node.inputs[1] == node.inputs[2]) return 1;
    if (holds(0, 0)) return 2;
  }
  if (node.inputs.size() != 2 || !is(node, "Add", "Sub", "Or", "Mul", "Div", "Pow", "And"))
    return std::nullopt;
  const double neutral = is(node, "Add", "Sub", "Or") ? 0 : 1;
  if (holds(1, neutral)) return 0;
  if (!is(node, "Sub", "Div", "Pow") && holds(0, neutral)) return 1;
  return std::nullopt;
}

}  // namespace

bool remove_no_op(Rewriter& graph, Node& node) {
  if (!node.domain.empty() || input(node, 0).empty() || !only_first_is_read(graph, node)) return false;
  if (is(node, "Identity") || (is(node, "Dropout") && !is_opaque(node, graph.sweep()))) {
    return graph.replace(node, {node.inputs[0]});
  }
  // Lowering hands back the operand of a Cast, Reshape, Slice, Pad or the like that changes nothing.
  const ir::Value result = graph.value(node.outputs[0]);
  if (!result || node.op_type.starts_with("Optional")) return false;
  for (const std::string& name : node.inputs) {
    if (graph.value(name).same_as(result)) return graph.replace(node, {name});
  }
  return false;
}

bool remove_neutral_operand(Rewriter& graph, Node& node) {
  const std::optional<std::size_t> kept = unaffected_input(graph, node);
  return kept && keeps_shape(graph, node, *kept) && graph.replace(node, {node.inputs[*kept]});
}

bool remove_zero_state(Rewriter& graph, Node& node) {
  if (!is(node, "RNN", "GRU", "LSTM")) return false;
  bool changed = false;
  for (const std::size_t state : {5, 6}) {
    if (graph.uniform(input(node, state)) != 0.0) continue;
    node.inputs[state].clear();
    changed = true;
  }
  while (changed && !node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
  return changed;
}

bool resolve_cast_like(Rewriter& graph, Node& node) {
  const ir::Value like = is(node, "CastLike") ? graph.value(input(node, 1)) : ir::Value();
  if (!like) return false;
  node.op_type = "Cast";
  node.inputs.resize(1);
  set_attribute(node, "to", onnx::code_of(like.dtype()));
  return true;
}

}  // namespace tempra::simplifier
