// tempra::simplify, from file to file.
#include "tempra/simplify.h"

#include "core/dtype.h"
#include "engine/equivalence.h"
#include "engine/messages.h"
#include "engine/open.h"
#include "engine/signature.h"
#include "onnx/io.h"
#include "simplify/nodes.h"
#include "simplify/resize/resizer.h"
#include "simplify/simplify.h"

namespace tempra {
namespace {

ModelSummary summarize(const onnx::Model& model) {
  ModelSummary summary;
  const auto count = [&](const onnx::Initializer* constant) {
    ++summary.constants;
    summary.constant_bytes += constant == nullptr ? 0 : constant->value.byte_size();
  };
  simplifier::for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for (const onnx::Initializer& initializer : graph.initializers) count(&initializer);
    for (const onnx::Node& node : graph.nodes) {
      ++summary.operators[node.op_type];
      if (!simplifier::is(node, "Constant") || node.attributes.empty()) continue;
      count(std::get_if<onnx::Initializer>(&node.attributes[0].value));
    }
  });
  return summary;
}

simplifier::Declarations declarations(const std::vector<onnx::ValueInfo>& inputs, const Shapes& shapes) {
  std::vector<TensorInfo> names;
  for (const onnx::ValueInfo& input : inputs) names.push_back({input.name});
  simplifier::Declarations wanted;
  for (const auto& [name, shape] : shapes) {
    const onnx::ValueInfo& input = inputs[engine::find_input(names, name)];
    if (!input.dtype) fail("input \"{}\" is not a numeric tensor, so its shape cannot be set", input.name);
    element_count(shape);
    std::vector<onnx::Axis>& axes = wanted[input.name];
    axes.clear();
    for (const std::int64_t length : shape) axes.push_back({length});
  }
  return wanted;
}

SimplifyReport simplify_to(onnx::Model model, const std::string& name, const std::filesystem::path& output,
                           const SimplifyOptions& options) {
  if (options.check < 0) fail("the number of checks cannot be negative");
  SimplifyReport report{summarize(model)};
  const onnx::Model result = engine::naming(name, [&] {
    if (!options.shapes.empty()) {
      simplifier::Resizer resizer(std::move(model));
      model = resizer.resized(declarations(resizer.inputs(), options.shapes));
      report.rewrites = resizer.rewrites();
    }
    const onnx::Model before = options.check > 0 ? model : onnx::Model();
    const auto simplified = options.shapes.empty() ? simplifier::simplify : simplifier::simplify_or_refuse;
    onnx::Model after = simplified(std::move(model));
    if (options.check > 0) {
      engine::Agreement agreement = engine::check_equivalence(before, after, options.check);
      report.checked_shapes = std::move(agreement.shapes);
      report.difference = agreement.difference;
    }
    return after;
  });
  report.after = summarize(result);
  onnx::write_model(result, output);
  return report;
}

}  // namespace

SimplifyReport simplify(const std::filesystem::path& model, const std::filesystem::path& output,
                        const SimplifyOptions& options) {
  const auto weights = options.check > 0 ? onnx::Weights::Aligned : onnx::Weights::InPlace;
  return simplify_to(engine::read_onnx(model, weights), model.string(), output, options);
}

SimplifyReport simplify(std::span<const std::byte> model, const std::filesystem::path& output,
                        const SimplifyOptions& options) {
  const Bytes bytes{{reinterpret_cast<const char*>(model.data()), model.size()}};
  return simplify_to(onnx::parse_model(bytes), "", output, options);
}

}  // namespace tempra
