#include "passes/passes.h"

#include "passes/list.h"

namespace tempra::passes {
namespace {

constexpr ir::Graph (*kPasses[])(const ir::Graph&, const Target&) = {
    // clang-format off
    widen_halves,
    simplify_movement,
    fold_constants,
    simplify_arithmetic,
    simplify_movement,
    merge_duplicates,
    recognize_norms,
    recognize_attention,
    sink_transposes,
    absorb_padding,
    hoist_maps,
    merge_duplicates,
    merge_siblings,
    skip_unused_rows,
    fold_constants,
    // clang-format on
};

}  // namespace

ir::Graph optimize(const ir::Graph& graph, const Target& target) {
  ir::Graph result = ir::without_dead_nodes(graph);
  const auto enter = [&](std::shared_ptr<const ir::Graph>& inner) {
    inner = std::make_shared<ir::Graph>(optimize(*inner, target));
  };
  for (ir::Node& node : result.nodes) {
    if (auto* branch = std::get_if<ir::If>(&node.op)) {
      enter(branch->then_branch);
      enter(branch->else_branch);
    }
    if (auto* loop = std::get_if<ir::Loop>(&node.op)) enter(loop->body);
  }
  for (const auto pass : kPasses) result = pass(result, target);
  return result;
}

}  // namespace tempra::passes
