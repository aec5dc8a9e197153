#pragma once

#include <string>
#include <vector>

#include "onnx/graph.h"

namespace tempra::onnx {

/// How deeply subgraphs, and calls of the model's functions, may nest.
constexpr int kDeepestNesting = 64;

/// Calls `f` on each graph among the node's attributes.
template <class NodeType, class F>
void for_each_subgraph(NodeType& node, F&& f) {
  for (auto& attribute : node.attributes) {
    if (auto* graphs = std::get_if<std::vector<Graph>>(&attribute.value)) {
      for (auto& graph : *graphs) f(graph);
    }
  }
}

/// Puts producers before consumers in all graphs and functions, and otherwise keeps the order. Refuses
/// cycles, names that are undefined or defined twice, and functions that expand without end.
void sort_and_check(Model& model);

}  // namespace tempra::onnx
