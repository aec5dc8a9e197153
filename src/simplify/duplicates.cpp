// Nodes that repeat an earlier one.
#include <algorithm>

#include "onnx/wire.h"
#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

/// Appends values so that different sequences of them never give the same text.
class Signature {
 public:
  void add(std::monostate /*none*/) {}
  void add(std::int64_t value) { text.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void add(float value) { text.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void add(std::string_view value) {
    add(std::ssize(value));
    text += value;
  }
  void add(const onnx::Initializer& tensor) {
    add(onnx::code_of(tensor.value.dtype()));
    add(tensor.value.shape());
    add(onnx::bytes_of(tensor.value));
    add(tensor.unknown);
  }
  void add(const onnx::Graph& /*graph*/) { ensure(false, "a subgraph has no signature"); }
  template <class T>
  void add(const std::vector<T>& values) {
    add(std::ssize(values));
    for (const T& value : values) add(value);
  }

  std::string text;
};

std::string signature_of(const Node& node) {
  Signature signature;
  signature.add(node.op_type);
  std::vector<std::string> inputs = node.inputs;
  if (is(node, "Add", "Mul") && node.attributes.empty()) std::ranges::sort(inputs);
  signature.add(inputs);
  signature.add(std::ssize(node.outputs));
  for (const std::string& output : node.outputs) signature.text += output.empty() ? '-' : '+';
  for (const onnx::Attribute& attribute : node.attributes) {
    signature.add(attribute.name);
    signature.add(static_cast<std::int64_t>(attribute.value.index()));
    std::visit([&](const auto& value) { signature.add(value); }, attribute.value);
    signature.add(attribute.unknown);
  }
  return std::move(signature.text);
}

}  // namespace

bool remove_duplicate(Rewriter& graph, Node& node) {
  // Another domain's operator may have a state, or an effect.
  if (!node.domain.empty() || has_subgraphs(node) || is_opaque(node, graph.sweep())) return false;
  const auto named = std::ranges::find_if_not(node.outputs, &std::string::empty);
  if (named == node.outputs.end()) return false;
  std::string& result = graph.seen_nodes[signature_of(node)];
  if (const Node* earlier = graph.producer(result)) return graph.replace(node, earlier->outputs);
  result = *named;
  return false;
}

}  // namespace tempra::simplifier
