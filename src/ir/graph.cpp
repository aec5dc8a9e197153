#include "ir/graph.h"

#include <algorithm>

#include "core/dtype.h"

namespace tempra::ir {

std::string_view name_of(const Op& op) {
  constexpr std::string_view kNames[] = {
      "Constant",  "Iota",    "DimValue",  "Map",     "Reshape",   "Transpose", "Broadcast", "Slice",
      "Concat",    "Gather",  "Scatter",   "Reduce",  "ArgReduce", "Cumulate",  "TopK",      "Window",
      "MatMul",    "Conv",    "Recurrent", "Softmax", "Normalize", "Attention", "Resample",  "Suppress",
      "ReadSizes", "Require", "If",        "Loop",    "Call"};
  static_assert(std::size(kNames) == std::variant_size_v<Op>);
  return kNames[op.index()];
}

std::string to_string(const Type& type) {
  return fmt::format("{}[{}]", tempra::name_of(type.dtype), tempra::to_string(type.shape));
}

ValueId Graph::add_input(Type type) {
  inputs.push_back(static_cast<ValueId>(values.size()));
  values.push_back({std::move(type)});
  return inputs.back();
}

const Node& Graph::add_node(Node node, std::vector<Type> types) {
  node.outputs.clear();
  for (Type& type : types) {
    node.outputs.push_back(static_cast<ValueId>(values.size()));
    values.push_back({std::move(type), static_cast<int>(nodes.size())});
  }
  return nodes.emplace_back(std::move(node));
}

void for_each_dim(Op& op, const std::function<void(Dim&)>& f) {
  const auto each = [&](Dims& dims) { std::ranges::for_each(dims, std::cref(f)); };
  if (auto* value = std::get_if<DimValue>(&op)) each(value->values);
  if (auto* slice = std::get_if<Slice>(&op)) each(slice->starts);
  if (auto* window = std::get_if<Window>(&op)) each(window->sliding.pads);
  if (auto* conv = std::get_if<Conv>(&op)) each(conv->sliding.pads);
  if (auto* call = std::get_if<Call>(&op)) f(call->scratch);
  if (auto* requirement = std::get_if<Require>(&op)) {
    f(requirement->value);
    std::ranges::for_each(requirement->shapes, each);
  }
}

Graph without_dead_nodes(const Graph& graph) {
  std::vector<bool> needed(graph.values.size()), live(graph.nodes.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    const Node& node = graph.nodes[i];
    const auto matters = [&](ValueId output) {
      const auto is_symbol = [](const Dim& dim) { return dim.as_symbol().has_value(); };
      return needed[output] ||
             (node.is<If, Loop>() && std::ranges::any_of(graph.type(output).shape, is_symbol));
    };
    live[i] = node.is<ReadSizes, Require>() || std::ranges::any_of(node.outputs, matters);
    if (!live[i]) continue;
    for (const ValueId input : node.inputs) needed[input] = true;
  }

  Graph result;
  std::vector<ValueId> moved(graph.values.size(), -1);
  for (const ValueId input : graph.inputs) moved[input] = result.add_input(graph.type(input));
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    if (!live[i]) continue;
    const Node& old = graph.nodes[i];
    Node node = old;
    std::vector<Type> types;
    for (ValueId& input : node.inputs) input = moved[input];
    for (const ValueId output : old.outputs) types.push_back(graph.type(output));
    const Node& added = result.add_node(std::move(node), std::move(types));
    for (std::size_t k = 0; k < old.outputs.size(); ++k) moved[old.outputs[k]] = added.outputs[k];
  }
  for (const ValueId output : graph.outputs) result.outputs.push_back(moved[output]);
  return result;
}

void check(const Require& requirement, const Sizes& sizes, const std::string& origin) {
  const std::int64_t value = requirement.value.evaluate(sizes);
  if (requirement.at_least ? value >= 0 : value == 0) return;
  std::string message = requirement.message;
  std::size_t at = 0;
  for (const Dims& shape : requirement.shapes) {
    at = message.find("{}", at);
    if (at == std::string::npos) break;
    message.replace(at, 2, tempra::to_string(substitute(shape, sizes)));
  }
  throw Error(origin.empty() ? message : fmt::format("node \"{}\": {}", origin, message));
}

void bind_symbols(const Type& type, const Shape& shape, Sizes& sizes) {
  ensure(type.shape.size() == shape.size(), "a tensor's rank is not its type's");
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (const std::optional<Symbol> symbol = type.shape[axis].as_symbol()) sizes[*symbol] = shape[axis];
  }
}

}  // namespace tempra::ir
