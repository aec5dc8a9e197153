#include "simplify/simplify.h"

#include <algorithm>

#include "simplify/declare.h"
#include "simplify/names.h"
#include "simplify/rewriter.h"

namespace tempra::simplifier {
namespace {

std::pair<std::size_t, std::size_t> nodes_and_initializers(const onnx::Graph& graph) {
  std::pair<std::size_t, std::size_t> counts;
  for_each_graph(graph, [&](const onnx::Graph& each) {
    counts.first += each.nodes.size();
    counts.second += each.initializers.size();
  });
  return counts;
}

/// Returns whether the model has settled. Its shapes are declared then, or if this is the `last` sweep.
bool sweep_once(onnx::Model& model, bool strict, bool last) {
  const auto before = nodes_and_initializers(model.graph);
  Sweep sweep(model, strict);
  const std::vector<std::optional<ir::Type>> inputs = input_types(model.graph, sweep.builder);
  sweep.input_symbols = sweep.builder.new_symbol();
  Rewriter(sweep, model.graph).run(inputs);
  remove_dead(model.graph);
  const bool settled = !sweep.changed && nodes_and_initializers(model.graph) == before;
  if (settled || last) declare_shapes(model.graph, sweep);
  return settled;
}

onnx::Model simplified(onnx::Model model, bool strict) {
  drop_initialized_inputs(model);
  make_names_unique(model.graph);
  remove_dead(model.graph);
  // Real models settle in two to four sweeps. The limit keeps the time linear for any other.
  constexpr int kMostSweeps = 24;
  for (int sweeps = 1; sweeps <= kMostSweeps; ++sweeps) {
    if (sweep_once(model, strict, sweeps == kMostSweeps)) break;
  }
  remove_dead_functions(model);
  return model;
}

}  // namespace

onnx::Model simplify(onnx::Model model) { return simplified(std::move(model), false); }
onnx::Model simplify_or_refuse(onnx::Model model) { return simplified(std::move(model), true); }

}  // namespace tempra::simplifier
