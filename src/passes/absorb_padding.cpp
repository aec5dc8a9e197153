#include <limits>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/term.h"

namespace tempra::passes {
namespace {

bool is_filled_with(Value value, double number) {
  const std::optional<Tensor> element = uniform_element(value);
  return element && to_doubles(*element)[0] == number;
}

/// `x` without the borders of `neutral` that were concatenated along its spatial axes.
Value unpadded(Value x, double neutral, ir::Sliding& sliding) {
  while (const auto* concat = made_by<ir::Concat>(x)) {
    if (concat->axis == 0 || concat->axis == x.rank() - 1) break;
    std::size_t first = 0, end = x.producer()->inputs.size();
    Dim before = 0;
    while (first + 1 < end && is_filled_with(x.operand(first), neutral))
      before = before + x.operand(first++).dim(concat->axis);
    while (first + 1 < end && is_filled_with(x.operand(end - 1), neutral)) --end;
    if (first + 1 != end) break;
    sliding.pads[concat->axis - 1] = sliding.pads[concat->axis - 1] + before;
    x = x.operand(first);
  }
  return x;
}

}  // namespace

ir::Graph absorb_padding(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& old, Values inputs) {
    if (!old.is<ir::Conv, ir::Window>()) return rewriter.copy(old, inputs);
    ir::Node node = old;
    if (auto* conv = std::get_if<ir::Conv>(&node.op)) inputs[0] = unpadded(inputs[0], 0, conv->sliding);
    if (auto* window = std::get_if<ir::Window>(&node.op)) {
      const double neutral =
          window->combine == ir::Combine::Sum ? 0 : -std::numeric_limits<double>::infinity();
      inputs[0] = unpadded(inputs[0], neutral, window->sliding);
    }
    return rewriter.copy(node, inputs);
  });
}

}  // namespace tempra::passes
