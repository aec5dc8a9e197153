#include "simplify/names.h"

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "simplify/nodes.h"

namespace tempra::simplifier {
namespace {

using Names = std::unordered_set<std::string>;
/// How often each name has been defined so far.
using Counts = std::unordered_map<std::string, int>;

// The innermost graphs go first, so that a name which they shadow is theirs no longer when it is renamed.
void rename_repeats(onnx::Graph& graph, Counts& counts) {
  for (Node& node : graph.nodes) {
    onnx::for_each_subgraph(node, [&](onnx::Graph& inner) {
      rename_repeats(inner, counts);
      Renaming renaming;
      for_each_definition(inner, [&](const std::string& name) {
        if (counts[name] <= 1) return;
        renaming[name] = unused_name(fmt::format("{}_{}", name, counts[name]--), counts);
        counts[renaming[name]] = 1;
      });
      rename_values(inner, renaming);
    });
  }
}

void remove_dead(onnx::Graph& graph, Names& live) {
  const auto is_live = [&](const std::string& name) { return !name.empty() && live.contains(name); };
  for (const onnx::ValueInfo& output : graph.outputs) live.insert(output.name);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    // A node without any output can only be there for its effect.
    if (!node->outputs.empty() && std::ranges::none_of(node->outputs, is_live)) {
      node->op_type.clear();
      continue;
    }
    live.insert(node->inputs.begin(), node->inputs.end());
    onnx::for_each_subgraph(*node, [&](onnx::Graph& inner) { remove_dead(inner, live); });
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.op_type.empty(); });
  std::erase_if(graph.initializers, [&](const onnx::Initializer& weight) { return !is_live(weight.name); });
}

void for_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& f) {
  for (const Node& node : nodes) {
    f(node);
    onnx::for_each_subgraph(node, [&](const onnx::Graph& inner) { for_each_node(inner.nodes, f); });
  }
}

}  // namespace

void drop_initialized_inputs(onnx::Model& model) {
  // Earlier versions demand that every initializer is an input too.
  model.ir_version = std::max<std::int64_t>(model.ir_version, 4);
  for_each_graph(model.graph, [](onnx::Graph& graph) {
    std::vector<onnx::ValueInfo> inputs;
    for (const onnx::ValueInfo* input : onnx::required_inputs(graph)) inputs.push_back(*input);
    graph.inputs = std::move(inputs);
  });
}

void rename_values(onnx::Graph& graph, const Renaming& renaming) {
  if (renaming.empty()) return;
  const auto rename = [&](std::string& name) {
    if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
  };
  for_each_graph(graph, [&](onnx::Graph& each) {
    for (auto* infos : {&each.inputs, &each.outputs, &each.value_infos}) {
      for (onnx::ValueInfo& info : *infos) rename(info.name);
    }
    for (onnx::Initializer& initializer : each.initializers) rename(initializer.name);
    for (Node& node : each.nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
    }
  });
}

void make_names_unique(onnx::Graph& graph) {
  if (std::ranges::none_of(graph.nodes, has_subgraphs)) return;
  Counts counts;
  for_each_graph(graph, [&](const onnx::Graph& each) {
    for_each_definition(each, [&](const std::string& name) { ++counts[name]; });
  });
  rename_repeats(graph, counts);
}

void remove_dead(onnx::Graph& graph) {
  Names live(2 * graph.nodes.size() + graph.initializers.size());
  remove_dead(graph, live);
}

void remove_dead_functions(onnx::Model& model) {
  if (model.functions.empty()) return;
  using Key = std::pair<std::string, std::string>;
  std::multimap<Key, const onnx::Function*> uncalled;
  for (const onnx::Function& function : model.functions) {
    uncalled.emplace(Key{function.domain, function.name}, &function);
  }
  for (std::vector pending{&std::as_const(model.graph.nodes)}; !pending.empty();) {
    const std::vector<Node>& nodes = *pending.back();
    pending.pop_back();
    for_each_node(nodes, [&](const Node& node) {
      while (const auto called = uncalled.extract({node.domain, node.op_type})) {
        pending.push_back(&called.mapped()->nodes);
      }
    });
  }
  std::erase_if(model.functions, [&](const onnx::Function& function) {
    return uncalled.contains({function.domain, function.name});
  });
}

}  // namespace tempra::simplifier
