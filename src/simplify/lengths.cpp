// Shape, Gather and Concat chains whose results depend on open axes, and so cannot be folded.
#include <algorithm>

#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

/// The elements of the node's one result, if that is an I64 scalar or vector of lengths.
std::optional<Dims> lengths_of(const Rewriter& graph, const Node& node) {
  const ir::Value result = graph.value(node.outputs[0]);
  if (node.outputs.size() != 1 || !result || result.dtype() != DType::I64 || result.rank() > 1) return {};
  std::optional<Dims> lengths = result.builder().known_dims(result);
  return lengths && !is_constant(*lengths) ? lengths : std::nullopt;
}

}  // namespace

bool reuse_lengths(Rewriter& graph, Node& node) {
  std::optional<Dims> key = lengths_of(graph, node);
  if (!key) return false;
  if (is(node, "Shape")) {
    for (const Dim& length : *key) {
      std::string& holder = graph.seen_shapes[length];
      if (graph.producer(holder) == nullptr) holder = node.outputs[0];
    }
  }
  key->emplace_back(graph.value(node.outputs[0]).rank());
  std::string& earlier = graph.seen_lengths[*key];
  if (graph.producer(earlier) != nullptr) return graph.replace(node, {earlier});
  earlier = node.outputs[0];
  return false;
}

bool gather_lengths(Rewriter& graph, Node& node) {
  const std::optional<Dims> lengths = is(node, "Shape") ? std::nullopt : lengths_of(graph, node);
  if (!lengths) return false;
  const Dim& open = *std::ranges::find_if_not(*lengths, &Dim::is_constant);
  const auto holder = graph.seen_shapes.find(open);
  if (holder == graph.seen_shapes.end() || graph.producer(holder->second) == nullptr) return false;
  const std::string& source = holder->second;
  if (is(node, "Gather", "Slice") && input(node, 0) == source) return false;

  const Dims all = *graph.sweep().builder.known_dims(graph.value(source));
  Ints positions;
  for (const Dim& length : *lengths) positions.push_back(std::ranges::find(all, length) - all.begin());
  if (std::ranges::max(positions) == std::ssize(all)) return false;
  const Tensor indices = Tensor::from(positions, evaluate(*graph.shape(node.outputs[0])));
  node.domain.clear();
  become(node, "Gather", {source, graph.add_constant(indices, node.outputs[0] + "_axes")});
  return true;
}

}  // namespace tempra::simplifier
