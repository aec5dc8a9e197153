#include <algorithm>

#include "passes/list.h"
#include "passes/rewriter.h"

namespace tempra::passes {
namespace {

using ir::ValueId;

/// A range along one axis.
struct Rows {
  int axis;
  Dim start, length;

  bool operator==(const Rows&) const = default;
};

/// The rows that a Slice keeps, if it cuts one axis to a small part.
std::optional<Rows> rows_kept(const ir::Slice& slice, const Dims& from, const Dims& to) {
  std::optional<Rows> rows;
  for (int axis = 0; axis < std::ssize(from); ++axis) {
    if (slice.steps[axis] != 1) return std::nullopt;
    if (slice.starts[axis] == 0 && from[axis] == to[axis]) continue;
    if (rows || !to[axis].is_constant() || to[axis].value() > from[axis].upper_bound() / 2)
      return std::nullopt;
    rows = {axis, slice.starts[axis], to[axis]};
  }
  return rows;
}

std::optional<Rows> rows_before_reshape(const Rows& rows, const Dims& from, const Dims& to) {
  const Dim outer = product(to, 0, rows.axis), row = product(to, rows.axis + 1, to.size());
  if (product(from) != product(to)) return std::nullopt;
  for (int axis = static_cast<int>(from.size()); axis-- > 0;) {
    if (product(from, 0, axis) != outer) continue;
    const Dim old_row = product(from, axis + 1, from.size());
    const auto start = exact_div(rows.start * row, old_row), length = exact_div(rows.length * row, old_row);
    return start && length ? std::optional(Rows{axis, *start, *length}) : std::nullopt;
  }
  return std::nullopt;
}

/// For each operand, the rows that these rows of the result need, or nothing if they need it all. Empty if
/// the node cannot compute them alone.
std::vector<std::optional<Rows>> rows_needed(const ir::Graph& graph, const ir::Node& node, const Rows& rows) {
  using List = std::vector<std::optional<Rows>>;
  const Dims& result = graph.type(node.outputs[0]).shape;
  const int last = static_cast<int>(result.size()) - 1;
  const auto operand = [&]() -> const Dims& { return graph.type(node.inputs[0]).shape; };
  const auto when = [](bool possible, const List& list) { return possible ? list : List(); };
  const ir::Overloaded rules{
      [&](const ir::Map&) { return List(node.inputs.size(), rows); },
      [&](const ir::Transpose& op) { return List{Rows{op.order[rows.axis], rows.start, rows.length}}; },
      [&](const ir::Reshape&) {
        const std::optional<Rows> before = rows_before_reshape(rows, operand(), result);
        return when(before.has_value(), {before});
      },
      [&](const ir::Softmax&) { return when(rows.axis != last, {rows}); },
      [&](const ir::Normalize& op) { return when(!std::ranges::contains(op.axes, rows.axis), {rows}); },
      [&](const ir::MatMul&) {
        const bool shares_weights = graph.type(node.inputs[1]).rank() == 2;
        return when(rows.axis == last - 1 || (rows.axis < last && shares_weights), {rows, {}});
      },
      [&](const ir::Attention&) { return when(rows.axis == last - 1, {rows, {}, {}, rows}); },
      [](const auto&) { return List(); },
  };
  return std::visit(rules, node.op);
}

/// For each value, the rows that all its users need, if they agree.
std::vector<std::optional<Rows>> find_needed_rows(const ir::Graph& graph) {
  std::vector<std::optional<Rows>> needed(graph.values.size());
  std::vector<bool> seen(graph.values.size());
  for (const ValueId output : graph.outputs) seen[output] = true;
  // Rows must not cross a decision of the host, after which their bounds may first be known and checked.
  std::vector<int> run_start{0};
  for (const ir::Node& node : graph.nodes) {
    run_start.push_back(node.is<ir::If, ir::Loop, ir::ReadSizes, ir::Call>()
                            ? static_cast<int>(run_start.size())
                            : run_start.back());
  }
  for (std::size_t i = graph.nodes.size(); i-- > 0;) {
    const ir::Node& node = graph.nodes[i];
    std::vector<std::optional<Rows>> wanted;
    if (const auto* slice = node.as<ir::Slice>()) {
      wanted = {rows_kept(*slice, graph.type(node.inputs[0]).shape, graph.type(node.outputs[0]).shape)};
    } else if (node.outputs.size() == 1 && needed[node.outputs[0]]) {
      wanted = rows_needed(graph, node, *needed[node.outputs[0]]);
    }
    wanted.resize(node.inputs.size());
    for (std::size_t k = 0; k < wanted.size(); ++k) {
      const ValueId input = node.inputs[k];
      const bool agrees =
          (!seen[input] || needed[input] == wanted[k]) && graph.values[input].producer >= run_start[i];
      needed[input] = agrees ? wanted[k] : std::nullopt;
      seen[input] = true;
    }
  }
  return needed;
}

}  // namespace

ir::Graph skip_unused_rows(const ir::Graph& graph, const Target& /*target*/) {
  const std::vector<std::optional<Rows>> needed = find_needed_rows(graph);
  std::vector<bool> narrowed(graph.values.size());
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, Values inputs) -> Values {
    const bool follows = std::ranges::any_of(node.inputs, [&](ValueId input) { return narrowed[input]; });
    if (node.is<ir::Slice>() && follows) return inputs;
    // Maps and movement are cut only after an operation that is. Otherwise they would lose the step they
    // join.
    const bool pays = follows || node.is<ir::MatMul, ir::Attention, ir::Softmax, ir::Normalize>();
    const std::optional<Rows> rows = pays ? needed[node.outputs[0]] : std::nullopt;
    const auto parts = rows ? rows_needed(graph, node, *rows) : std::vector<std::optional<Rows>>();
    if (parts.empty()) return rewriter.copy(node, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (!parts[i] || narrowed[node.inputs[i]]) continue;
      inputs[i] = slice(inputs[i], parts[i]->axis, parts[i]->start, parts[i]->length);
    }
    ir::Type type = rewriter.type(node);
    type.shape[rows->axis] = rows->length;
    narrowed[node.outputs[0]] = true;
    return {rewriter.builder.add(node.op, inputs, std::move(type))};
  });
}

}  // namespace tempra::passes
