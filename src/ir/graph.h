#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/ops.h"

namespace tempra::ir {

struct Type {
  DType dtype = DType::F32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
  bool operator==(const Type&) const = default;
};
/// "float32[1x3x224x224]".
std::string to_string(const Type& type);

/// A position in Graph::values.
using ValueId = int;

struct Node {
  Op op;
  std::vector<ValueId> inputs, outputs;
  /// The name of the ONNX node that this came from.
  std::string origin;
  /// What a Conv, MatMul or Attention may round its operands to.
  Precision precision = Precision::FP32;

  template <class... Ops>
  bool is() const {
    return (std::holds_alternative<Ops>(op) || ...);
  }
  template <class T>
  const T* as() const {
    return std::get_if<T>(&op);
  }
};

/// A function of tensors. It is closed: a branch or a body gets all that it uses as inputs.
struct Graph {
  struct ValueInfo {
    Type type;
    /// A position in `nodes`, or -1 for an input.
    int producer = -1;
  };

  std::vector<ValueInfo> values;
  /// Producers come before consumers.
  std::vector<Node> nodes;
  /// An output may be an input, or stand twice.
  std::vector<ValueId> inputs, outputs;

  const Type& type(ValueId value) const { return values[value].type; }
  /// Null for an input.
  const Node* producer(ValueId value) const {
    return values[value].producer < 0 ? nullptr : &nodes[values[value].producer];
  }

  ValueId add_input(Type type);
  /// Appends `node`, whose outputs become new values of these types.
  const Node& add_node(Node node, std::vector<Type> types);
};

/// Calls `f` on each Dim among an operation's own fields. It does not enter subgraphs.
void for_each_dim(Op& op, const std::function<void(Dim&)>& f);

/// The graph without the nodes that neither an output, a symbol nor a requirement needs.
Graph without_dead_nodes(const Graph& graph);

/// Throws the requirement's message, under the name of `origin`, unless it holds.
void check(const Require& requirement, const Sizes& sizes, const std::string& origin);
/// Gives each length of `type` that is a bare symbol its value from `shape`.
void bind_symbols(const Type& type, const Shape& shape, Sizes& sizes);

/// One line a node.
std::string to_string(const Graph& graph);
/// Throws unless each node's operands and results are as ops.h describes.
void verify(const Graph& graph);

}  // namespace tempra::ir
