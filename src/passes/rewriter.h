#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/build_ops.h"

namespace tempra::passes {

using ir::Value;
using ir::Values;

/// Rebuilds a graph node by node. What a pass leaves unused is dropped.
class Rewriter {
 public:
  /// Gives the new values that stand for a node's results, from those that stand for its operands.
  using Rule = std::function<Values(const ir::Node& node, const Values& inputs)>;

  explicit Rewriter(const ir::Graph& graph);

  /// Calls `rule` on each node in turn. Outputs are cast back to their types.
  ir::Graph run(const Rule& rule);

  /// The node as it is, on other operands.
  Values copy(const ir::Node& node, const Values& inputs);
  /// Stands in for a node that is sure to fail. That is an error only if the node is run.
  Values failure(const ir::Node& node, const std::string& message);

  /// The type of a node's first result.
  const ir::Type& type(const ir::Node& node) const { return graph_.type(node.outputs[0]); }
  /// How often the old graph used what `value` stands for.
  int uses(Value value) const;

  ir::Builder builder;

 private:
  void define(ir::ValueId old, Value value);

  const ir::Graph& graph_;
  Values values_;
  std::vector<int> old_uses_, new_uses_;
};

/// The operation that makes a value, if it is a T.
template <class T>
const T* made_by(Value value) {
  return value.producer() == nullptr ? nullptr : value.producer()->as<T>();
}

// Movement between shapes that are already known to fit, which adds no requirement. Each merges with its
// like.

Value reshaped(Value x, const Dims& shape);
Value broadcasted(Value x, const Dims& shape);

/// The lengths other than 1.
Dims without_ones(Dims shape);

}  // namespace tempra::passes
