#include "ir/builder.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/dtype.h"
#include "core/interrupt.h"
#include "ir/build_ops.h"
#include "ir/known_dims.h"
#include "ir/reference.h"
#include "ir/scalar.h"

namespace tempra::ir {
namespace {

bool is_small(const Type& type) {
  constexpr std::int64_t kMostElements = 4096;
  return is_constant(type.shape) && product(type.shape).value() <= kMostElements;
}

// Whether an operation's results depend on nothing but its operands.
bool is_closed(Op& op, const std::vector<Type>& results) {
  bool closed = !results.empty() && !std::holds_alternative<If>(op) && !std::holds_alternative<Loop>(op) &&
                !std::holds_alternative<Call>(op);
  for_each_dim(op, [&](const Dim& dim) { closed = closed && dim.is_constant(); });
  return closed && std::ranges::all_of(results, [](const Type& type) { return is_constant(type.shape); });
}

}  // namespace

const Type& Value::type() const { return builder_->slots_[id_].type; }
const Dim& Value::dim(int axis) const { return shape()[normalize_axis(axis, rank())]; }
Value Value::operand(std::size_t i) const { return {builder_, producer()->inputs[i]}; }

const Node* Value::producer() const {
  const int node = builder_->slots_[id_].node;
  return node < 0 ? nullptr : &builder_->nodes_[node];
}

Builder::Builder(Symbol first_symbol) : blocks_(1), next_symbol_(first_symbol) {}

Value Builder::input(Type type) {
  const auto id = static_cast<ValueId>(slots_.size());
  slots_.push_back({std::move(type), -1, static_cast<int>(blocks_.size()) - 1});
  blocks_.back().inputs.push_back(id);
  return {this, id};
}

Value Builder::constant(Tensor value) {
  Type type{value.dtype(), to_dims(value.shape())};
  return append(Constant{std::move(value)}, {}, {std::move(type)})[0];
}

Value Builder::scalar(double value, DType type) { return constant(scalar_tensor(value, type)); }

Value Builder::dims(const Dims& values, std::optional<Shape> shape) {
  if (!shape) shape = Shape{std::ssize(values)};
  if (tempra::is_constant(values)) return constant(Tensor::from(tempra::evaluate(values), *shape));
  return append(DimValue{values}, {}, {{DType::I64, to_dims(*shape)}})[0];
}

Value Builder::iota(const Dim& length) { return add(Iota{}, {}, Type{DType::I64, {length}}); }

Values Builder::append(Op op, const Values& inputs, std::vector<Type> results) {
  check_interrupt();
  const auto fixed = [&](const Value& input) { return is_constant(input); };
  const bool constant = std::ranges::all_of(inputs, fixed) && is_closed(op, results);
  const auto position = static_cast<int>(nodes_.size());
  Node& node = nodes_.emplace_back(Node{std::move(op), {}, {}, origin, precision});
  for (const Value& input : inputs) node.inputs.push_back(input.id());
  Values outputs;
  for (Type& type : results) {
    node.outputs.push_back(static_cast<ValueId>(slots_.size()));
    slots_.push_back({std::move(type), position, static_cast<int>(blocks_.size()) - 1, constant});
    outputs.push_back({this, node.outputs.back()});
  }
  blocks_.back().nodes.push_back(position);
  return outputs;
}

Values Builder::add(Op op, const Values& inputs, std::vector<Type> results) {
  for (const Type& type : results) {
    if (tempra::is_constant(type.shape)) element_count(tempra::evaluate(type.shape));
  }
  const auto fixed = [&](const Value& input) { return is_constant(input); };
  if (!std::ranges::all_of(inputs, fixed) || !is_closed(op, results)) {
    if (results.size() == 1 && results[0].dtype == DType::I64 && !inputs.empty()) {
      if (const std::optional<Dims> known = dims_of_result(op, inputs, results[0])) {
        return {dims(*known, tempra::evaluate(results[0].shape))};
      }
    }
    return append(std::move(op), inputs, std::move(results));
  }
  // A broadcast stays one, since a kernel reads that more cheaply than its result.
  const bool worthwhile =
      !std::holds_alternative<Constant>(op) && !std::holds_alternative<Broadcast>(op) &&
      std::ranges::all_of(results, is_small) &&
      std::ranges::all_of(inputs, [](const Value& input) { return is_small(input.type()); });
  if (worthwhile) {
    try {
      std::vector<Tensor> tensors;
      for (const Value& input : inputs) tensors.push_back(*constant_value(input));
      Sizes sizes;
      Values folded;
      for (Tensor& tensor : evaluate(op, tensors, results, sizes))
        folded.push_back(constant(std::move(tensor)));
      return folded;
    } catch (const Error&) {
      if (blocks_.size() == 1) throw;  // in a branch it is an error only if the branch is taken
    }
  }
  return append(std::move(op), inputs, std::move(results));
}

Value Builder::add(Op op, const Values& inputs, Type result) {
  return add(std::move(op), inputs, std::vector<Type>{std::move(result)})[0];
}

bool Builder::is_constant(Value value) const { return slots_[value.id()].constant; }

std::optional<Tensor> Builder::constant_value(Value value) const {
  if (!is_constant(value)) return std::nullopt;
  if (const auto* constant = value.producer()->as<Constant>()) return aligned(constant->value);
  return evaluate(extract({{}, {value.id()}, {}}, {}), {})[0];
}

std::optional<Dims> Builder::known_dims(Value value) const {
  if (is_float(value.dtype()) || is_coded(value.dtype()) || !is_small(value.type())) return std::nullopt;
  if (is_constant(value)) return to_dims(to_integers(*constant_value(value)));
  const Node* node = value.producer();
  return node != nullptr && node->is<DimValue>() ? node->as<DimValue>()->values : dims_of_value(value);
}

Dims Builder::read_dims(Value value, bool may_be_negative) {
  value = cast(value, DType::I64);
  std::optional<Dims> known = known_dims(value);
  if (!known) {
    if (!is_small(value.type()))
      unsupported("sizes come from a tensor of shape {}, which is open or too long",
                  tempra::to_string(value.shape()));
    ReadSizes read;
    known.emplace();
    for (std::int64_t i = 0; i < product(value.shape()).value(); ++i) {
      read.symbols.push_back(new_symbol());
      known->push_back(Dim::signed_symbol(read.symbols.back()));
    }
    append(std::move(read), {value}, {});
  }
  if (may_be_negative) return *known;
  for (Dim& dim : *known) {
    require_at_least(dim, 0, "the length {} is negative", {{dim}});
    if (const std::optional<Symbol> symbol = dim.as_symbol()) dim = Dim::symbol(*symbol);
  }
  return *known;
}

std::vector<int> Builder::inputs_behind(Value value) const {
  std::set<ValueId> seen;
  std::vector<ValueId> pending{value.id()};
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second || slots_[id].node < 0) continue;
    const Node& node = nodes_[slots_[id].node];
    pending.append_range(node.inputs);
    if (!node.is<DimValue>()) continue;
    std::vector<Symbol> symbols;
    for (const Dim& dim : node.as<DimValue>()->values) dim.collect_symbols(symbols);
    for (const Node& other : nodes_) {
      const auto* read = other.as<ReadSizes>();
      if (read != nullptr && std::ranges::find_first_of(symbols, read->symbols) != symbols.end()) {
        pending.push_back(other.inputs[0]);
      }
    }
  }
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(blocks_[0].inputs); ++i) {
    if (seen.contains(blocks_[0].inputs[i])) positions.push_back(i);
  }
  return positions;
}

void Builder::require(Require requirement) {
  if (requirement.value.is_constant()) {
    check(requirement, {}, "");
  } else if (!requirement.at_least || max(requirement.value, 0) != requirement.value) {
    append(std::move(requirement), {}, {});
  }
}

void Builder::require_equal(const Dim& a, const Dim& b, std::string message, std::vector<Dims> shapes) {
  if (a != b) require({a - b, false, std::move(message), std::move(shapes)});
}

void Builder::require_at_least(const Dim& a, const Dim& b, std::string message, std::vector<Dims> shapes) {
  require({a - b, true, std::move(message), std::move(shapes)});
}

Graph Builder::extract(const Block& block, const Values& captures) const {
  // Constants and DimValues belong to no block: each graph that uses one gets a copy.
  std::set<int> nodes(block.nodes.begin(), block.nodes.end());
  std::vector<ValueId> pending = block.outputs;
  for (const int node : block.nodes) pending.append_range(nodes_[node].inputs);
  while (!pending.empty()) {
    const Slot& slot = slots_[pending.back()];
    pending.pop_back();
    if (!is_copied(slot) || !nodes.insert(slot.node).second) continue;
    pending.insert(pending.end(), nodes_[slot.node].inputs.begin(), nodes_[slot.node].inputs.end());
  }

  Graph graph;
  std::unordered_map<ValueId, ValueId> moved;
  const auto find = [&](ValueId id) {
    ensure(moved.contains(id), "a value is used outside the branch or body that made it");
    return moved[id];
  };
  for (const ValueId input : block.inputs) moved[input] = graph.add_input(slots_[input].type);
  for (const Value& capture : captures) moved[capture.id()] = graph.add_input(capture.type());
  for (const int position : nodes) {
    const Node& old = nodes_[position];
    Node node = old;
    std::vector<Type> types;
    for (ValueId& input : node.inputs) input = find(input);
    for (const ValueId output : old.outputs) types.push_back(slots_[output].type);
    const Node& added = graph.add_node(std::move(node), std::move(types));
    for (std::size_t i = 0; i < old.outputs.size(); ++i) moved[old.outputs[i]] = added.outputs[i];
  }
  for (const ValueId output : block.outputs) graph.outputs.push_back(find(output));
  return without_dead_nodes(graph);
}

bool Builder::is_copied(const Slot& slot) const {
  return slot.constant || (slot.node >= 0 && nodes_[slot.node].inputs.empty());
}

Graph Builder::finish(const Values& outputs) const {
  Block block = blocks_[0];
  for (const Value& output : outputs) block.outputs.push_back(output.id());
  return extract(block, {});
}

Tensor scalar_tensor(double value, DType type) {
  Tensor tensor(type, {});
  dispatch(type,
           [&]<class T>(T) { *static_cast<T*>(tensor.data()) = T(scalar::cast<Arithmetic<T>>(value)); });
  return tensor;
}

Expr trace_expr(const std::vector<DType>& inputs, const std::function<Values(const Values&)>& body) {
  Builder builder;
  Values arguments;
  for (const DType type : inputs) arguments.push_back(builder.input({type, {}}));
  const Graph graph = builder.finish(body(arguments));
  Expr expr;
  std::vector<int> position(graph.values.size());
  for (int i = 0; i < std::ssize(inputs); ++i) position[graph.inputs[i]] = expr.input(i, inputs[i]);
  for (const Node& node : graph.nodes) {
    std::vector<int> operands;
    for (const ValueId input : node.inputs) operands.push_back(position[input]);
    ensure(node.is<Constant, Map, Reshape>() && product(graph.type(node.outputs[0]).shape) == 1,
           "a scalar function is not element-wise");
    position[node.outputs[0]] = node.is<Constant>() ? expr.constant(node.as<Constant>()->value)
                                : node.is<Map>()    ? expr.inline_call(node.as<Map>()->expr, operands)[0]
                                                    : operands[0];
  }
  for (const ValueId output : graph.outputs) expr.results.push_back(position[output]);
  return expr;
}

}  // namespace tempra::ir
