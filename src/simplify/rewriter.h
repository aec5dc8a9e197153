#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "lower/lower.h"
#include "simplify/nodes.h"

namespace tempra::simplifier {

class Rewriter;

/// What is known about one named value.
struct Fact {
  /// The value as primitives, if it is a tensor and its node could be lowered.
  ir::Value value;
  /// Sequences and optionals are lowered too, though they have no `value`.
  bool lowered = false;
  /// The elements of an initializer. Large floats need ir::aligned before they are read.
  std::optional<Tensor> constant;
  /// The graph that defines it, by Rewriter::id_, and the node there that makes it.
  int graph = -1;
  const Node* producer = nullptr;
  /// How many inputs of nodes and outputs of graphs refer to it.
  int uses = 0;
  /// The name that has taken its place, if any.
  std::string alias;
};

/// What all graphs of a model share during one pass over it.
struct Sweep {
  Sweep(const onnx::Model& source, bool refuse_invalid);

  const onnx::Model& model;
  /// Whether a node of the main graph that cannot take its inputs is an error, not merely left alone.
  bool strict;
  ir::Builder builder;
  /// By name, for all graphs.
  std::unordered_map<std::string, Fact> facts;
  /// Open lengths of the model's inputs are the symbols below this.
  Symbol input_symbols = 0;
  /// The bytes that a single rewrite may add to the file.
  std::size_t allowance = 0;
  int opset = 0;
  int graphs = 0;
  bool all_lowered = true;
  bool changed = false;
  /// By domain and name: the functions that hold a node for which `is_opaque` is true.
  std::map<std::pair<std::string, std::string>, bool> opaque_functions;
};

/// Whether the node's results must be left to run time: random numbers, and quantisation that runtimes look
/// for.
bool is_opaque(const Node& node, Sweep& sweep);

/// Orders tensors by type, shape and bytes.
struct ByContents {
  bool operator()(const Tensor& a, const Tensor& b) const;
};

/// Rebuilds one graph from front to back. Each node is lowered, which tells its shapes and constants, and is
/// then offered to the rules. A rule changes only that node: those before it die when nothing reads them.
class Rewriter {
 public:
  Rewriter(Sweep& sweep, onnx::Graph& graph, const Rewriter* outer = nullptr);

  /// `inputs` has the type of each of the graph's inputs, as far as it is known.
  void run(const std::vector<std::optional<ir::Type>>& inputs);

  Sweep& sweep() const { return sweep_; }
  int opset() const { return sweep_.opset; }

  /// These give nothing where it is not known.
  ir::Value value(const std::string& name) const { return fact(name).value; }
  const Dims* shape(const std::string& name) const;
  const Tensor* constant(const std::string& name) const;
  std::optional<Ints> integers(const std::string& name) const;
  /// The number that fills a constant, or an expansion of one.
  std::optional<double> uniform(const std::string& name) const;
  /// The node of this graph that makes the value.
  const Node* producer(const std::string& name) const;
  /// That node, if it has no other output and only one input reads this one.
  const Node* sole_producer(const std::string& name) const;
  int uses(const std::string& name) const { return fact(name).uses; }
  /// A list that later opsets take as input `position`, and earlier ones as an attribute. Empty if it is left
  /// out, and absent if it is not constant.
  std::optional<Ints> list(const Node& node, std::size_t position, std::string_view name) const;

  /// Returns the name of an initializer with these elements, which is made from `hint` if there is none yet.
  std::string add_constant(const Tensor& tensor, const std::string& hint);
  /// Inserts a node with one output, named after `hint`, before the present one. Returns that value's name.
  std::string add_node(Node node, const std::string& hint);
  /// Gives the node such a list: as its next input from opset `since` on, and before that as an attribute.
  void add_list(Node& node, std::string_view name, const Ints& values, int since);
  /// Removes the node. Its first outputs are these values, and nothing reads the rest. Returns true.
  bool replace(Node& node, const std::vector<std::string>& values);
  /// Removes the node, whose outputs become initializers. Returns true.
  bool replace_by_constants(Node& node, std::vector<onnx::Initializer> values);

  /// What rules have seen so far in this graph: a result of each node by its signature, small integer
  /// tensors by their elements, and for each open length a result of Shape that holds it.
  std::unordered_map<std::string, std::string> seen_nodes;
  std::map<Dims, std::string, ByForm> seen_lengths;
  std::map<Dim, std::string, ByForm> seen_shapes;

 private:
  const Fact& fact(const std::string& name) const;
  void define(const std::string& name, ir::Value value);
  void define_constant(onnx::Initializer initializer);
  void alias(const std::string& name, const std::string& target);
  void retain(const std::vector<std::string>& names);
  void release(std::vector<std::string> names);

  void visit(Node node);
  void lower(const Node& node);
  void apply_rules(Node& node);
  void restore_outputs();

  // In control_flow.cpp.
  bool inline_branch(Node& node);
  void visit_subgraphs(Node& node);

  Sweep& sweep_;
  onnx::Graph& graph_;
  const int id_;
  lower::Scope scope_;
  std::deque<Node> nodes_;
  std::map<Tensor, std::string, ByContents> pool_;
  std::unordered_set<std::string> node_names_;
};

}  // namespace tempra::simplifier
