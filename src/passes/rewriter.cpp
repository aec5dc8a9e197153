#include "passes/rewriter.h"

#include "core/dtype.h"

namespace tempra::passes {

Rewriter::Rewriter(const ir::Graph& graph)
    : graph_(graph), values_(graph.values.size()), old_uses_(graph.values.size()) {
  for (const ir::Node& node : graph.nodes) {
    for (const ir::ValueId input : node.inputs) ++old_uses_[input];
  }
  for (const ir::ValueId output : graph.outputs) ++old_uses_[output];
}

void Rewriter::define(ir::ValueId old, Value value) {
  values_[old] = value;
  if (!value) return;
  if (value.id() >= std::ssize(new_uses_)) new_uses_.resize(value.id() + 1);
  new_uses_[value.id()] += old_uses_[old];
}

int Rewriter::uses(Value value) const {
  return value.id() < std::ssize(new_uses_) ? new_uses_[value.id()] : 0;
}

ir::Graph Rewriter::run(const Rule& rule) {
  for (const ir::ValueId input : graph_.inputs) define(input, builder.input(graph_.type(input)));
  for (const ir::Node& node : graph_.nodes) {
    Values inputs;
    for (const ir::ValueId input : node.inputs) inputs.push_back(values_[input]);
    builder.origin = node.origin;
    builder.precision = node.precision;
    const Values results = rule(node, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) define(node.outputs[i], results[i]);
  }
  builder.origin.clear();
  Values outputs;
  for (const ir::ValueId output : graph_.outputs)
    outputs.push_back(cast(values_[output], graph_.type(output).dtype));
  return builder.finish(outputs);
}

Values Rewriter::copy(const ir::Node& node, const Values& inputs) {
  std::vector<ir::Type> types;
  for (const ir::ValueId output : node.outputs) types.push_back(graph_.type(output));
  try {
    return builder.add(node.op, inputs, std::move(types));
  } catch (const Error& error) {
    return failure(node, error.what());
  }
}

Values Rewriter::failure(const ir::Node& node, const std::string& message) {
  builder.add(ir::Require{1, false, message, {}}, {}, std::vector<ir::Type>{});
  Values zeros;
  for (const ir::ValueId output : node.outputs) {
    const ir::Type& type = graph_.type(output);
    zeros.push_back(broadcast_to(builder.scalar(0, type.dtype), type.shape));
  }
  return zeros;
}

Value reshaped(Value x, const Dims& shape) {
  while (x.shape() != shape && made_by<ir::Reshape>(x) != nullptr) x = x.operand(0);
  return x.shape() == shape ? x : x.builder().add(ir::Reshape{}, {x}, ir::Type{x.dtype(), shape});
}

Value broadcasted(Value x, const Dims& shape) {
  if (x.shape() == shape) return x;
  while (made_by<ir::Broadcast>(x) != nullptr) x = x.operand(0);
  return x.builder().add(ir::Broadcast{}, {x}, ir::Type{x.dtype(), shape});
}

Dims without_ones(Dims shape) {
  std::erase(shape, Dim(1));
  return shape;
}

}  // namespace tempra::passes
