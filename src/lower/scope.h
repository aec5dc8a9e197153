#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "lower/node.h"

namespace tempra::lower {

/// What all scopes of one model share.
struct Context {
  const onnx::Model& model;
  /// The graph's inputs, in the builder's order. Empty if they are not known.
  std::vector<std::pair<std::string, Value>> inputs;
  Precision precision = Precision::FP32;
  std::vector<std::string> fp32_layers;
  /// The input that Options::entropy describes, or null.
  Value entropy;
  /// How many keys for random numbers have been handed out.
  mutable std::int64_t keys = 0;

  /// Asks for the lengths of the graph's inputs, and the elements of those behind `value`.
  [[noreturn]] void needs(const std::string& reason, std::optional<Value> value) const;
};

/// One call of a model's own function.
struct Call {
  const onnx::Function& function;
  std::map<std::string, const onnx::Attribute*, std::less<>> attributes;
  /// The calling node's origin, which the function's nodes are named after.
  std::string origin;
};

struct Scope::State {
  Builder& builder;
  std::shared_ptr<const Context> context;
  const State* parent = nullptr;
  /// Null outside functions.
  const Call* caller = nullptr;
  /// How many graphs and calls enclose this scope.
  int depth = 0;
  /// Whether an enclosing node is one of the fp32 layers.
  bool pinned = false;
  /// How many times the rest of a graph has been lowered once for each side of an If, to get here.
  int forks = 0;
  /// The numbers of the present trips of all enclosing loops.
  Values trips;
  /// The side that the If of the last such fork takes.
  std::pair<const onnx::Node*, bool> decision{};
  std::unordered_map<std::string, Item> names;
  /// The initializers that DType cannot hold, with their types.
  std::map<std::string, std::string> unreadable;

  int opset(std::string_view domain) const;
  /// Follows a reference to an attribute of the calling node. Null if the caller leaves it out.
  const onnx::Attribute* resolve(const onnx::Attribute* attribute) const;

  const Item* find(const std::string& name) const;
  const Item& at(const std::string& name) const;
  void define_initializers(const onnx::Graph& graph);

  /// Lowers one node and defines its outputs. Errors name the node.
  void lower(const onnx::Node& node);
  /// Lowers nodes in turn, and returns the items with these names.
  Items lower(std::span<const onnx::Node> nodes, const std::vector<std::string>& outputs);
  /// Lowers a subgraph in a scope within this one.
  Items call(const onnx::Graph& graph, const Items& arguments, Value trip) const;

 private:
  State nested() const;
  Items fork(std::span<const onnx::Node> nodes, const std::vector<std::string>& outputs, Value condition);
  Items results_of(const onnx::Node& node);
  Items call(const onnx::Function& function, const onnx::Node& node, const Items& arguments) const;
};

std::vector<std::string> names_of(const std::vector<onnx::ValueInfo>& values);
/// The function of the model that `node` calls, or null.
const onnx::Function* find_function(const onnx::Model& model, const onnx::Node& node);

}  // namespace tempra::lower
