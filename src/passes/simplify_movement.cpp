#include <algorithm>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/rewriter.h"

namespace tempra::passes {
namespace {

/// The rows start, start + step, ... of a tensor.
struct Rows {
  Dim start;
  std::int64_t step = 1;
};

std::optional<Rows> constant_rows(const Tensor& indices, const Dim& length) {
  const std::vector<std::int64_t> rows = to_integers(indices);
  constexpr std::int64_t kFarthest = std::int64_t{1} << 40;
  const auto usable = [&](std::int64_t row) {
    return (row < 0) == (rows[0] < 0) && row > -kFarthest && row < kFarthest;
  };
  if (rows.empty() || !std::ranges::all_of(rows, usable)) return std::nullopt;
  const std::int64_t step = rows.size() > 1 ? rows[1] - rows[0] : 1;
  const auto uneven = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(rows, uneven) != rows.end()) return std::nullopt;
  return Rows{rows[0] < 0 ? length + rows[0] : rows[0], step};
}

std::optional<Rows> evenly_spaced(Value indices, const Dim& length) {
  if (made_by<ir::Reshape>(indices) != nullptr) indices = indices.operand(0);
  if (made_by<ir::Iota>(indices) != nullptr) return Rows{};
  if (const auto* constant = made_by<ir::Constant>(indices)) return constant_rows(constant->value, length);
  // Exporters cut the positions of an open sequence from a constant 0, 1, 2, ...
  const auto* slice = made_by<ir::Slice>(indices);
  if (slice == nullptr || without_ones(indices.operand(0).shape()).size() != 1) return std::nullopt;
  const bool from_start = std::ranges::count(slice->starts, Dim(0)) == indices.rank() &&
                          std::ranges::count(slice->steps, 1) == indices.rank();
  const auto* constant = made_by<ir::Constant>(indices.operand(0));
  return from_start && constant != nullptr ? constant_rows(constant->value, length) : std::nullopt;
}

Value gather_as_slice(Value data, Value indices, int axis, const Dims& result) {
  const Dim& length = data.dim(axis);
  const Dim count = product(indices.shape());
  const std::optional<Rows> rows = evenly_spaced(indices, length);
  if (!rows) return {};
  const Dim last = rows->start + (count - 1) * rows->step;
  const Dim lowest = rows->step > 0 ? rows->start : last, highest = rows->step > 0 ? last : rows->start;
  const Dim room = min(lowest, length - 1 - highest) * min(count, 1);
  if (room.upper_bound() < 0) return {};
  data.builder().require_at_least(room, 0, "an index is out of range for an axis of length {}", {{length}});
  return reshaped(slice(data, axis, rows->start, count, rows->step), result);
}

/// The part of a concatenation that holds all of a slice, cut likewise.
Value slice_of_part(Value whole, ir::Slice slice, const ir::Type& result) {
  const auto* concat = made_by<ir::Concat>(whole);
  if (concat == nullptr || slice.steps[concat->axis] != 1) return {};
  constexpr std::size_t kMostParts = 64;
  Dim& start = slice.starts[concat->axis];
  for (std::size_t i = 0; i < std::min(whole.producer()->inputs.size(), kMostParts); ++i) {
    const Value part = whole.operand(i);
    const Dim& length = part.dim(concat->axis);
    if (start.lower_bound() >= 0 && (length - start - result.shape[concat->axis]).lower_bound() >= 0) {
      return whole.builder().add(std::move(slice), {part}, result);
    }
    start = start - length;
  }
  return {};
}

Value simplified(const ir::Node& node, const Values& inputs, const ir::Type& result) {
  const ir::Overloaded rules{
      [&](const ir::Reshape&) { return reshaped(inputs[0], result.shape); },
      [&](const ir::Broadcast&) { return broadcasted(inputs[0], result.shape); },
      [&](const ir::Transpose& op) { return transpose(inputs[0], op.order); },
      [&](const ir::Slice& op) { return slice_of_part(inputs[0], op, result); },
      [&](const ir::Gather& op) { return gather_as_slice(inputs[0], inputs[1], op.axis, result.shape); },
      [](const auto&) { return Value(); },
  };
  return std::visit(rules, node.op);
}

}  // namespace

ir::Graph simplify_movement(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    const Value better = node.outputs.empty() ? Value() : simplified(node, inputs, rewriter.type(node));
    return better ? Values{better} : rewriter.copy(node, inputs);
  });
}

}  // namespace tempra::passes
