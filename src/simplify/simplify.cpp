#include "simplify/simplify.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "onnx/order.h"

namespace tempra::simplifier {
namespace {

using Names = std::unordered_set<std::string>;

/// Adds all that the node reads, in its subgraphs too.
void add_reads(const onnx::Node& node, Names& names) {
  names.insert(node.inputs.begin(), node.inputs.end());
  onnx::for_each_subgraph(node, [&](const onnx::Graph& graph) {
    for (const onnx::Node& inner : graph.nodes) add_reads(inner, names);
    for (const onnx::ValueInfo& output : graph.outputs) names.insert(output.name);
  });
}

void drop_identities_and_lift_constants(onnx::Graph& graph) {
  Names pinned;
  for (const onnx::ValueInfo& output : graph.outputs) pinned.insert(output.name);
  for (const onnx::Node& node : graph.nodes) {
    onnx::for_each_subgraph(node, [&](const onnx::Graph&) { add_reads(node, pinned); });
  }
  std::unordered_map<std::string, std::string> aliases;
  for (onnx::Node& node : graph.nodes) {
    for (std::string& input : node.inputs) {
      if (const auto alias = aliases.find(input); alias != aliases.end()) input = alias->second;
    }
    if (!node.domain.empty() || node.outputs.size() != 1 || pinned.contains(node.outputs[0])) continue;
    if (node.op_type == "Identity" && node.inputs.size() == 1) aliases[node.outputs[0]] = node.inputs[0];
    const onnx::Attribute* value = node.op_type == "Constant" ? node.find("value") : nullptr;
    if (const auto* tensor = value ? std::get_if<onnx::Initializer>(&value->value) : nullptr) {
      graph.initializers.push_back(*tensor);
      graph.initializers.back().name = std::move(node.outputs[0]);
      node.outputs.clear();
    }
  }
}

void remove_dead(onnx::Graph& graph) {
  Names live;
  for (const onnx::ValueInfo& output : graph.outputs) live.insert(output.name);
  const auto is_live = [&](const std::string& name) { return !name.empty() && live.contains(name); };
  std::vector<onnx::Node> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_live)) continue;
    add_reads(*node, live);
    kept.push_back(std::move(*node));
  }
  graph.nodes.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
  std::erase_if(graph.initializers, [&](const onnx::Initializer& weight) { return !is_live(weight.name); });
  std::erase_if(graph.value_infos, [&](const onnx::ValueInfo& info) { return !is_live(info.name); });
}

}  // namespace

onnx::Model simplify(onnx::Model model) {
  std::vector<onnx::ValueInfo> inputs;
  for (const onnx::ValueInfo* input : onnx::required_inputs(model.graph)) inputs.push_back(*input);
  model.graph.inputs = std::move(inputs);
  // Earlier versions list every initializer as an input.
  model.ir_version = std::max<std::int64_t>(model.ir_version, 4);
  drop_identities_and_lift_constants(model.graph);
  remove_dead(model.graph);
  return model;
}

}  // namespace tempra::simplifier
