#include "plan/split.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/dtype.h"

namespace tempra::plan {
namespace {

using ir::ValueId;

/// For each node, whether it costs no step to have it in several pieces.
std::vector<bool> find_free_nodes(const ir::Graph& graph) {
  std::vector<bool> free, fixed(graph.values.size());
  for (const ir::Node& node : graph.nodes) {
    const bool moves = node.is<ir::Reshape, ir::Transpose, ir::Broadcast, ir::Slice>();
    const bool is_fixed = (moves || node.is<ir::Constant, ir::Map>()) &&
                          std::ranges::all_of(node.inputs, [&](ValueId input) { return fixed[input]; });
    if (is_fixed) fixed[node.outputs[0]] = true;
    free.push_back(moves || is_fixed || node.is<ir::Iota, ir::DimValue>());
  }
  return free;
}

/// Works from the last piece to the first, since what a piece must give is what later ones take.
class Splitter {
 public:
  explicit Splitter(const ir::Graph& graph)
      : graph_(graph), free_(find_free_nodes(graph)), demanded_(graph.values.size()) {}

  /// Makes sure that a value is in memory after the kernels that are cut next.
  void demand(ValueId value) {
    const int producer = graph_.values[value].producer;
    if (producer < 0 || !free_[producer]) {
      demanded_[value] = true;
    } else if (!std::ranges::contains(wanted_, value)) {
      wanted_.push_back(value);
    }
  }

  void want_exactly(const std::vector<ValueId>& values) { wanted_ = values; }

  Piece decision(const ir::Node& node) {
    Piece piece{&node, {}, node.inputs, node.outputs};
    const int scalars = node.is<ir::Loop>() ? 2 : node.is<ir::If>() ? 1 : 0;
    for (int i = 0; i < std::ssize(piece.inputs); ++i) {
      if (i < scalars && known_scalar(graph_, piece.inputs[i])) piece.inputs[i] = -1;
      if (node.is<ir::Call>() && constant_of(graph_, node.inputs[i])) piece.inputs[i] = -1;
      if (piece.inputs[i] >= 0) demand(piece.inputs[i]);
    }
    return piece;
  }

  Piece kernels(int first, int end) {
    Piece piece;
    piece.outputs.swap(wanted_);
    std::set<int> nodes;
    for (int i = first; i < end; ++i) {
      if (graph_.nodes[i].is<ir::Require>()) nodes.insert(i);
      for (const ValueId output : graph_.nodes[i].outputs) {
        if (demanded_[output]) piece.outputs.push_back(output);
      }
    }
    std::set<ValueId> inputs;
    for (std::vector<ValueId> pending = piece.outputs; !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      const int producer = graph_.values[value].producer;
      if (producer < 0 || (producer < first && !free_[producer])) {
        inputs.insert(value);
        demanded_[value] = true;
      } else if (nodes.insert(producer).second) {
        pending.append_range(graph_.nodes[producer].inputs);
      }
    }
    piece.inputs.assign(inputs.begin(), inputs.end());
    extract(piece, nodes);
    return piece;
  }

 private:
  void extract(Piece& piece, const std::set<int>& nodes) const {
    std::unordered_map<ValueId, ValueId> moved;
    for (const ValueId input : piece.inputs) moved[input] = piece.graph.add_input(graph_.type(input));
    for (const int position : nodes) {
      const ir::Node& old = graph_.nodes[position];
      ir::Node node = old;
      std::vector<ir::Type> types;
      for (ValueId& input : node.inputs) input = moved.at(input);
      for (const ValueId output : old.outputs) types.push_back(graph_.type(output));
      const ir::Node& added = piece.graph.add_node(std::move(node), std::move(types));
      for (std::size_t i = 0; i < old.outputs.size(); ++i) moved[old.outputs[i]] = added.outputs[i];
    }
    for (const ValueId output : piece.outputs) piece.graph.outputs.push_back(moved.at(output));
  }

  const ir::Graph& graph_;
  std::vector<bool> free_, demanded_;
  std::vector<ValueId> wanted_;
};

}  // namespace

std::optional<Dim> known_scalar(const ir::Graph& graph, ValueId value) {
  const ir::Node* node = graph.producer(value);
  if (node != nullptr && node->is<ir::Constant>()) return to_integers(node->as<ir::Constant>()->value)[0];
  if (node != nullptr && node->is<ir::DimValue>()) return node->as<ir::DimValue>()->values[0];
  return std::nullopt;
}

const Tensor* constant_of(const ir::Graph& graph, ValueId value) {
  const ir::Node* node = graph.producer(value);
  return node != nullptr && node->is<ir::Constant>() ? &node->as<ir::Constant>()->value : nullptr;
}

std::vector<Piece> split(const ir::Graph& graph, bool writes_outputs) {
  // A plugin at the end writes the outputs itself, which spares a copy.
  if (!graph.nodes.empty() && graph.nodes.back().is<ir::Call>() &&
      graph.nodes.back().outputs == graph.outputs) {
    writes_outputs = false;
  }
  Splitter splitter(graph);
  if (writes_outputs) {
    splitter.want_exactly(graph.outputs);
  } else {
    for (const ValueId output : graph.outputs) splitter.demand(output);
  }
  std::vector<Piece> pieces;
  for (auto end = static_cast<int>(graph.nodes.size()); end >= 0;) {
    int first = end;
    while (first > 0 && !graph.nodes[first - 1].is<ir::If, ir::Loop, ir::ReadSizes, ir::Call>()) --first;
    Piece piece = splitter.kernels(first, end);
    if (!piece.graph.nodes.empty() || (writes_outputs && pieces.empty())) pieces.push_back(std::move(piece));
    if (first > 0) pieces.push_back(splitter.decision(graph.nodes[first - 1]));
    end = first - 1;
  }
  std::ranges::reverse(pieces);
  return pieces;
}

}  // namespace tempra::plan
