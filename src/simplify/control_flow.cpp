// The part of Rewriter that enters branches and loop bodies.
#include <algorithm>

#include "ir/build_ops.h"
#include "simplify/names.h"
#include "simplify/rewriter.h"

namespace tempra::simplifier {
namespace {

using Types = std::vector<std::optional<ir::Type>>;

/// The type of a carried value in every trip. The Loop primitive gives its results just that.
std::optional<ir::Type> carried_type(ir::Value result) {
  if (!result || result.producer() == nullptr) return std::nullopt;
  ir::Builder& builder = result.builder();
  const ir::Value looped = result.producer()->is<ir::Reshape>() ? result.operand(0) : result;
  if (looped.producer() == nullptr || !looped.producer()->is<ir::Loop>() || looped.rank() != result.rank()) {
    return std::nullopt;
  }
  ir::Type type = looped.type();
  for (Dim& length : type.shape) {
    if (!length.is_constant()) length = Dim::symbol(builder.new_symbol());
  }
  return type;
}

/// The trip number and the condition stay unknown: runtimes differ on whether they are scalars or vectors.
Types body_inputs(const Rewriter& graph, const Node& node) {
  Types types;
  if (is(node, "Loop")) {
    types.resize(2);
    for (std::size_t i = 0; i + 2 < node.inputs.size() && i < node.outputs.size(); ++i) {
      types.push_back(carried_type(graph.value(node.outputs[i])));
    }
  }
  if (is(node, "Scan") && graph.opset() >= 9 && !node.outputs.empty() && graph.value(node.outputs[0])) {
    const std::int64_t states = std::ssize(node.inputs) - integer(node, "num_scan_inputs");
    const Ints axes = attribute(node, "scan_input_axes", Ints(node.inputs.size(), 0));
    for (std::int64_t i = 0; i < std::ssize(node.inputs) && graph.value(node.inputs[i]); ++i) {
      ir::Type type = graph.value(node.inputs[i]).type();
      if (i >= states)
        type.shape.erase(type.shape.begin() + ir::normalize_axis(axes.at(i - states), type.rank()));
      types.emplace_back(std::move(type));
    }
  }
  return types;
}

}  // namespace

void Rewriter::visit_subgraphs(Node& node) {
  onnx::for_each_subgraph(
      node, [&](onnx::Graph& inner) { Rewriter(sweep_, inner, this).run(body_inputs(*this, node)); });
}

bool Rewriter::inline_branch(Node& node) {
  const Tensor* condition = is(node, "If") ? constant(input(node, 0)) : nullptr;
  if (condition == nullptr || condition->dtype() != DType::Bool || condition->size() != 1) return false;
  const char* taken = condition->values<const bool>()[0] ? "then_branch" : "else_branch";
  const auto found = std::ranges::find(node.attributes, taken, &onnx::Attribute::name);
  auto* graphs =
      found == node.attributes.end() ? nullptr : std::get_if<std::vector<onnx::Graph>>(&found->value);
  if (graphs == nullptr || graphs->size() != 1) return false;
  onnx::Graph& branch = graphs->front();
  if (!branch.inputs.empty() || branch.outputs.size() != node.outputs.size()) return false;

  sweep_.changed = true;
  graph_.value_infos.append_range(branch.value_infos);
  for (onnx::Initializer& initializer : branch.initializers) define_constant(std::move(initializer));
  for (Node& inner : branch.nodes) {
    if (!inner.name.empty()) inner.name = *node_names_.insert(unused_name(inner.name, node_names_)).first;
    visit(std::move(inner));
  }
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    visit({.op_type = "Identity", .inputs = {branch.outputs[i].name}, .outputs = {node.outputs[i]}});
  }
  return true;
}

}  // namespace tempra::simplifier
