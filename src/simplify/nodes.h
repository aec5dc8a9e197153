#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/dim.h"
#include "core/error.h"
#include "onnx/graph.h"
#include "onnx/order.h"

// Reading and editing single nodes.
namespace tempra::simplifier {

using onnx::Node;
using Ints = std::vector<std::int64_t>;

/// Lets lengths be the keys of a map.
struct ByForm {
  bool operator()(const Dim& a, const Dim& b) const { return Dim::compare(a, b) < 0; }
  bool operator()(const Dims& a, const Dims& b) const {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), *this);
  }
};

/// Whether the node is one of these standard operators.
template <class... Names>
bool is(const Node& node, const Names&... operators) {
  return node.domain.empty() && ((std::string_view(node.op_type) == operators) || ...);
}

/// The name of input `i`, which is empty if that is left out.
inline const std::string& input(const Node& node, std::size_t i) {
  static const std::string none;
  return i < node.inputs.size() ? node.inputs[i] : none;
}

template <class T>
T attribute(const Node& node, std::string_view name, T fallback) {
  const onnx::Attribute* found = node.find(name);
  if (found == nullptr) return fallback;
  if (const T* value = std::get_if<T>(&found->value)) return *value;
  fail("node \"{}\": the attribute {} has the wrong type", node.label(), name);
}
inline std::int64_t integer(const Node& node, std::string_view name, std::int64_t fallback = 0) {
  return attribute(node, name, fallback);
}

inline void erase_attribute(Node& node, std::string_view name) {
  std::erase_if(node.attributes, [&](const onnx::Attribute& old) { return old.name == name; });
}

inline void set_attribute(Node& node, std::string_view name, decltype(onnx::Attribute::value) value) {
  erase_attribute(node, name);
  node.attributes.push_back({std::string(name), std::move(value)});
}

/// Makes the node another operator, without attributes. It keeps its name and its outputs.
inline void become(Node& node, std::string_view op_type, std::vector<std::string> inputs) {
  node.op_type = op_type;
  node.inputs = std::move(inputs);
  node.attributes.clear();
}

inline bool has_subgraphs(const Node& node) {
  bool found = false;
  onnx::for_each_subgraph(node, [&](const onnx::Graph&) { found = true; });
  return found;
}

/// Calls `f` on each name that the node reads, in its subgraphs too.
template <class F>
void for_each_read(const Node& node, const F& f) {
  for (const std::string& name : node.inputs) {
    if (!name.empty()) f(name);
  }
  onnx::for_each_subgraph(node, [&](const onnx::Graph& graph) {
    for (const Node& inner : graph.nodes) for_each_read(inner, f);
    for (const onnx::ValueInfo& output : graph.outputs) f(output.name);
  });
}

/// Calls `f` on each name that the graph itself defines.
template <class F>
void for_each_definition(const onnx::Graph& graph, const F& f) {
  for (const onnx::ValueInfo& given : graph.inputs) f(given.name);
  for (const onnx::Initializer& initializer : graph.initializers) f(initializer.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& name : node.outputs) {
      if (!name.empty()) f(name);
    }
  }
}

/// Calls `f` on the graph and then on each of its subgraphs, however deep.
template <class GraphType, class F>
void for_each_graph(GraphType& graph, const F& f) {
  f(graph);
  for (auto& node : graph.nodes) {
    onnx::for_each_subgraph(node, [&](GraphType& inner) { for_each_graph(inner, f); });
  }
}

inline Tensor vector_tensor(const Ints& values) { return Tensor::from(values, {std::ssize(values)}); }

}  // namespace tempra::simplifier
