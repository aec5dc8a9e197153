#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tempra::ir {

class Builder;

/// A tensor in the graph that a Builder is making. The functions in ir/build_ops.h combine them.
class Value {
 public:
  Value() = default;

  Builder& builder() const { return *builder_; }
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// A negative axis counts from the end.
  const Dim& dim(int axis) const;

  /// The node that makes this, or null for an input.
  const Node* producer() const;
  /// That node's input number `i`.
  Value operand(std::size_t i) const;

  explicit operator bool() const { return builder_ != nullptr; }
  bool same_as(const Value& other) const { return id_ == other.id_; }
  /// Dense, and unique within the builder.
  ValueId id() const { return id_; }

 private:
  friend class Builder;
  Value(Builder* builder, ValueId id) : builder_(builder), id_(id) {}

  Builder* builder_ = nullptr;
  ValueId id_ = -1;
};

using Values = std::vector<Value>;

/// Makes a graph. Small results that are known, as numbers or as Dims, are folded as they are made.
/// References to types and nodes stay valid while it lives.
class Builder {
 public:
  /// Symbols are numbered from `first_symbol` on.
  explicit Builder(Symbol first_symbol = 0);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value input(Type type);
  Value constant(Tensor value);
  /// A constant of rank 0.
  Value scalar(double value, DType type);
  /// An I64 tensor with these elements: a vector, unless `shape` says otherwise.
  Value dims(const Dims& values, std::optional<Shape> shape = {});
  /// An I64 tensor of rank 0.
  Value dim(const Dim& value) { return dims({value}, Shape{}); }
  Value iota(const Dim& length);
  Symbol new_symbol() { return next_symbol_++; }

  /// Adds a primitive as it is, without checking it.
  Values add(Op op, const Values& inputs, std::vector<Type> results);
  Value add(Op op, const Values& inputs, Type result);

  /// Whether a value depends on nothing but constants.
  bool is_constant(Value value) const;
  /// Computes such a value, whatever its size.
  std::optional<Tensor> constant_value(Value value) const;
  /// The elements of a small integer or Bool tensor, if they are known in terms of symbols.
  std::optional<Dims> known_dims(Value value) const;
  /// The elements of an integer tensor of constant shape. Where they depend on data, the host reads them.
  Dims read_dims(Value value, bool may_be_negative = false);
  /// The positions of the graph's inputs whose elements, not only shapes, a value depends on.
  std::vector<int> inputs_behind(Value value) const;

  /// Throws `message` now if the condition is false, or when the graph runs if that is not yet known. Each
  /// "{}" in the message stands for the next of `shapes`.
  void require_equal(const Dim& a, const Dim& b, std::string message, std::vector<Dims> shapes = {});
  void require_at_least(const Dim& a, const Dim& b, std::string message, std::vector<Dims> shapes = {});

  /// Runs one of two bodies, which may use any earlier value. Their results agree in type and rank.
  Values if_else(Value condition, const std::function<Values()>& then_body,
                 const std::function<Values()>& else_body);

  struct Trip {
    Value go_on;
    Values carried, slices;
  };
  /// Returns the carried values and then the stacked slices. The body is traced again, with open lengths,
  /// if it changes the shape of what it carries.
  Values loop(Value most_trips, Value start, const Values& carried,
              const std::function<Trip(Value trip, const Values& carried)>& body);

  /// What new nodes are stamped with.
  std::string origin;
  Precision precision = Precision::FP32;

  /// The graph that computes `outputs`, without dead nodes.
  Graph finish(const Values& outputs) const;

 private:
  friend class Value;

  struct Slot {
    Type type;
    int node = -1;
    /// How deeply nested in branches and bodies it was made.
    int depth = 0;
    bool constant = false;
  };
  /// A branch or a body while it is traced, or the graph itself.
  struct Block {
    std::vector<ValueId> inputs, outputs;
    std::vector<int> nodes;
  };

  Values append(Op op, const Values& inputs, std::vector<Type> results);
  void require(Require requirement);
  Block trace(const std::function<Values()>& body);
  void collect_captures(const Block& block, Values& captures);
  bool is_copied(const Slot& slot) const;
  Graph extract(const Block& block, const Values& captures) const;

  std::deque<Slot> slots_;
  std::deque<Node> nodes_;
  std::vector<Block> blocks_;
  Symbol next_symbol_;
};

/// A host tensor of rank 0.
Tensor scalar_tensor(double value, DType type);

/// The scalar function that `body` computes, element by element, from inputs of these types.
Expr trace_expr(const std::vector<DType>& inputs, const std::function<Values(const Values&)>& body);

}  // namespace tempra::ir
