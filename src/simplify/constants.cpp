// Computing ahead of time what does not depend on the model's inputs.
#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "ir/build_ops.h"
#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

bool any_opaque(const std::vector<Node>& nodes, Sweep& sweep) {
  return std::ranges::any_of(nodes, [&](const Node& node) { return is_opaque(node, sweep); });
}

bool calls_opaque_function(const Node& node, Sweep& sweep) {
  if (sweep.model.functions.empty()) return false;
  const auto [entry, is_new] = sweep.opaque_functions.try_emplace({node.domain, node.op_type}, false);
  if (!is_new) return entry->second;
  for (const onnx::Function& function : sweep.model.functions) {
    if (function.domain != node.domain || function.name != node.op_type) continue;
    entry->second |= any_opaque(function.nodes, sweep);
  }
  return entry->second;
}

/// Whether a Dropout might be in training mode.
bool may_drop(const Node& node, const Sweep& sweep) {
  if (input(node, 2).empty()) return false;
  const auto mode = sweep.facts.find(node.inputs[2]);
  if (mode == sweep.facts.end() || !mode->second.constant) return true;
  const Tensor& training = *mode->second.constant;
  return training.dtype() != DType::Bool || to_integers(training) != Ints{0};
}

std::size_t byte_size(ir::Value value) {
  return element_count(evaluate(value.shape())) * size_of(value.dtype());
}

/// The elements of an integer tensor that follow from constant lengths, though its inputs are not constant.
std::optional<Tensor> known_integers(ir::Value value) {
  if (value.dtype() != DType::Bool && value.dtype() != DType::I32 && value.dtype() != DType::I64) return {};
  const std::optional<Dims> elements = value.builder().known_dims(value);
  if (!elements || !is_constant(*elements)) return std::nullopt;
  ir::Builder& builder = value.builder();
  return builder.constant_value(ir::cast(builder.dims(*elements, evaluate(value.shape())), value.dtype()));
}

/// The bytes that leave the file with the node: its share of each initializer that it reads.
std::size_t freed_bytes(const Rewriter& graph, const Node& node) {
  std::size_t bytes = 0;
  for (const std::string& name : node.inputs) {
    if (const Tensor* tensor = graph.constant(name))
      bytes += tensor->byte_size() / std::max(graph.uses(name), 1);
  }
  return bytes;
}

/// Whether the plain evaluator would take long: on the huge result of a node that stays, or on a large
/// product.
bool is_slow(const Rewriter& graph, const Node& node) {
  if (is(node, "Shape", "Size") || node.inputs.empty()) return false;
  double largest = 0;
  for (const std::string& name : node.inputs) {
    const Dims* shape = graph.shape(name);
    if (shape == nullptr || !is_constant(*shape)) continue;
    const auto elements = static_cast<double>(product(*shape).value());
    if (graph.constant(name) == nullptr && elements > 0x1p22) return true;
    largest = std::max(largest, elements);
  }
  if (!is(node, "MatMul", "MatMulInteger", "Gemm", "Einsum", "Conv", "ConvInteger", "ConvTranspose"))
    return false;
  return static_cast<double>(product(*graph.shape(node.outputs[0])).value()) * std::sqrt(largest) > 0x1p28;
}

}  // namespace

bool is_opaque(const Node& node, Sweep& sweep) {
  const std::string_view op = node.op_type;
  if (op.starts_with("Random") || op.ends_with("uantizeLinear") || is(node, "Bernoulli", "Multinomial"))
    return true;
  if (is(node, "Dropout")) return may_drop(node, sweep);
  bool opaque = calls_opaque_function(node, sweep);
  onnx::for_each_subgraph(
      node, [&](const onnx::Graph& graph) { opaque = opaque || any_opaque(graph.nodes, sweep); });
  return opaque;
}

bool fold_constant(Rewriter& graph, Node& node) {
  const bool literal = is(node, "Constant");
  if (const onnx::Attribute* value = literal ? node.find("value") : nullptr) {
    const auto* tensor = std::get_if<onnx::Initializer>(&value->value);
    return tensor != nullptr && graph.replace_by_constants(node, {*tensor});
  }
  const ir::Builder& builder = graph.sweep().builder;
  std::vector<onnx::Initializer> results(node.outputs.size());
  std::vector<std::size_t> computed;
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (graph.uses(node.outputs[i]) == 0) continue;
    const ir::Value value = graph.value(node.outputs[i]);
    if (!value) return false;
    if (builder.is_constant(value)) {
      computed.push_back(i);
    } else if (std::optional<Tensor> tensor = known_integers(value)) {
      results[i].value = std::move(*tensor);
    } else {
      return false;
    }
    bytes += byte_size(value);
  }
  if (!literal && bytes > freed_bytes(graph, node) + graph.sweep().allowance) return false;
  if (!computed.empty() && is_slow(graph, node)) return false;
  for (const std::size_t i : computed)
    results[i].value = *builder.constant_value(graph.value(node.outputs[i]));
  return graph.replace_by_constants(node, std::move(results));
}

}  // namespace tempra::simplifier
