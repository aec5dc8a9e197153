#include "engine/prepare.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/dtype.h"
#include "core/fp16_range.h"
#include "engine/messages.h"
#include "engine/plugins.h"
#include "lower/lower.h"
#include "onnx/order.h"
#include "simplify/simplify.h"

namespace tempra::engine {
namespace {

using Names = std::set<std::string>;

// Visits a graph and all the graphs inside it.
void for_each_graph(onnx::Graph& graph, const std::function<void(onnx::Graph&)>& visit) {
  visit(graph);
  for (onnx::Node& node : graph.nodes) {
    onnx::for_each_subgraph(node, [&](onnx::Graph& subgraph) { for_each_graph(subgraph, visit); });
  }
}

// Visits each mention of a tensor's name, except as an input or an output of the whole model.
void for_each_name(onnx::Graph& main, const std::function<void(std::string&)>& visit) {
  for_each_graph(main, [&](onnx::Graph& graph) {
    for (onnx::Node& node : graph.nodes) {
      for (std::string& name : node.inputs) visit(name);
      for (std::string& name : node.outputs) visit(name);
    }
    for (onnx::Initializer& initializer : graph.initializers) visit(initializer.name);
    for (onnx::ValueInfo& info : graph.value_infos) visit(info.name);
    if (&graph == &main) return;
    for (onnx::ValueInfo& info : graph.inputs) visit(info.name);
    for (onnx::ValueInfo& info : graph.outputs) visit(info.name);
  });
}

Names names_in(onnx::Graph& graph) {
  Names names;
  for_each_name(graph, [&](std::string& name) { names.insert(name); });
  for (const onnx::ValueInfo& input : graph.inputs) names.insert(input.name);
  return names;
}

std::string fresh_name(const std::string& base, DType type, Names& taken) {
  std::string name = fmt::format("{}_{}", base, name_of(type));
  while (!taken.insert(name).second) name += '_';
  return name;
}

onnx::Node cast(const std::string& from, const std::string& to, DType type) {
  return {.op_type = "Cast", .inputs = {from}, .outputs = {to}, .attributes = {{"to", onnx::code_of(type)}}};
}

void add_labels(const std::vector<onnx::Node>& nodes, std::vector<std::string>& labels) {
  for (const onnx::Node& node : nodes) {
    labels.push_back(node.label());
    onnx::for_each_subgraph(node, [&](const onnx::Graph& subgraph) { add_labels(subgraph.nodes, labels); });
  }
}

void refuse_unsupported(const onnx::Model& model) {
  const std::vector<std::string> reasons = lower::unsupported_nodes(model);
  if (reasons.size() == 1) unsupported("{}", reasons[0]);
  if (!reasons.empty()) unsupported("{} nodes cannot run:\n{}", reasons.size(), join(reasons, "\n"));
}

void set_io_types(onnx::Graph& graph, const std::map<std::string, DType>& types) {
  Names taken = names_in(graph), edges;
  std::map<std::string, std::string> inner;
  std::vector<onnx::Node> before, after;
  const auto retype = [&](onnx::ValueInfo& info, bool is_input) {
    const bool is_new = edges.insert(info.name).second;
    auto wanted = types.find(info.name);
    if (wanted == types.end() && info.dtype == DType::F32) wanted = types.find("*");
    if (wanted == types.end() || !info.dtype || info.dtype == wanted->second) return;
    if (is_new) {
      const std::string& name = inner[info.name] = fresh_name(info.name, *info.dtype, taken);
      if (is_input) before.push_back(cast(info.name, name, *info.dtype));
      if (!is_input) after.push_back(cast(name, info.name, wanted->second));
    }
    info.dtype = wanted->second;
  };
  for (onnx::ValueInfo& input : graph.inputs) retype(input, true);
  for (onnx::ValueInfo& output : graph.outputs) retype(output, false);
  for (const auto& [name, type] : types) {
    if (name != "*" && !edges.contains(name)) fail("\"{}\" is neither an input nor an output", name);
  }
  for_each_name(graph, [&](std::string& name) {
    if (const auto found = inner.find(name); found != inner.end()) name = found->second;
  });
  graph.nodes.insert(graph.nodes.begin(), before.begin(), before.end());
  graph.nodes.append_range(after);
}

// Whether the node rounds these weights, its operand, to the engine's precision anyway.
bool rounds(const onnx::Node& node, std::size_t operand, const Shape& weights,
            const std::vector<std::string>& fp32_layers) {
  // Either of the last two axes may be the depth. Weights that are short along one take little room.
  const bool is_deep =
      weights.size() >= 2 && std::min(weights.back(), weights.rbegin()[1]) > kDeepestExactProduct;
  const bool is_product = node.op_type == "Conv" || node.op_type == "ConvTranspose" ||
                          (is_deep && (node.op_type == "Gemm" || node.op_type == "MatMul"));
  return is_product && node.domain.empty() && operand < 2 &&
         std::find(fp32_layers.begin(), fp32_layers.end(), node.label()) == fp32_layers.end();
}

Names needed_exactly(onnx::Graph& main, const std::vector<std::string>& fp32_layers) {
  std::map<std::string, Shape> shapes;
  for (const onnx::Initializer& weights : main.initializers) shapes[weights.name] = weights.value.shape();
  Names exact;
  for_each_graph(main, [&](onnx::Graph& graph) {
    for (const onnx::ValueInfo& output : graph.outputs) exact.insert(output.name);
    for (const onnx::Node& node : graph.nodes) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        const auto shape = shapes.find(node.inputs[i]);
        if (shape != shapes.end() && !rounds(node, i, shape->second, fp32_layers))
          exact.insert(node.inputs[i]);
      }
    }
  });
  return exact;
}

Tensor narrowed(const Tensor& weights, DType type) {
  const Tensor result(type, weights.shape());
  const std::span<const float> from = weights.values<const float>();
  std::transform(from.begin(), from.end(), static_cast<std::uint16_t*>(result.data()),
                 type == DType::F16 ? float_to_half : float_to_bfloat);
  return result;
}

void narrow_weights(onnx::Graph& graph, DType type, const std::vector<std::string>& fp32_layers) {
  const Names exact = needed_exactly(graph, fp32_layers);
  Names taken = names_in(graph);
  std::vector<onnx::Node> casts;
  for (onnx::Initializer& weights : graph.initializers) {
    if (weights.value.dtype() != DType::F32 || exact.contains(weights.name)) continue;
    if (type == DType::F16 && !fits_fp16(weights.value)) continue;
    const std::string name = fresh_name(weights.name, type, taken);
    casts.push_back(cast(name, weights.name, DType::F32));
    weights = {name, narrowed(weights.value, type)};
  }
  graph.nodes.insert(graph.nodes.begin(), casts.begin(), casts.end());
}

// An engine's weights are fixed, even if the file also lists them as inputs.
void freeze_weights(onnx::Graph& graph) {
  std::vector<onnx::ValueInfo> inputs;
  for (const onnx::ValueInfo* input : onnx::required_inputs(graph)) inputs.push_back(*input);
  graph.inputs = std::move(inputs);
}

}  // namespace

std::vector<std::string> obstacles(onnx::Model model, const Log& log) {
  link_plugins(model, log);
  if (lower::unsupported_nodes(model).empty()) return {};
  return lower::unsupported_nodes(simplifier::simplify(model));
}

std::vector<std::string> layer_names(const onnx::Model& model) {
  std::vector<std::string> names;
  add_labels(model.graph.nodes, names);
  for (const onnx::Function& function : model.functions) add_labels(function.nodes, names);
  return names;
}

onnx::Model prepare(onnx::Model model, const BuildOptions& options) {
  Names unknown(options.fp32_layers.begin(), options.fp32_layers.end());
  for (const std::string& name : layer_names(model)) unknown.erase(name);
  model = simplifier::simplify(std::move(model));
  for (const std::string& name : layer_names(model)) unknown.erase(name);
  if (!unknown.empty()) {
    fail("no layer is called \"{}\", so it cannot be pinned to fp32. `tempra profile` lists the layers.",
         *unknown.begin());
  }
  refuse_unsupported(model);
  freeze_weights(model.graph);
  if (!options.io_types.empty()) set_io_types(model.graph, options.io_types);
  if (options.precision == Precision::FP16) narrow_weights(model.graph, DType::F16, options.fp32_layers);
  if (options.precision == Precision::BF16) narrow_weights(model.graph, DType::BF16, options.fp32_layers);
  return model;
}

}  // namespace tempra::engine
