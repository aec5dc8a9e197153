#include "cpu/output.h"

#include <algorithm>
#include <cmath>

#include "cpu/loops.h"

namespace tempra::cpu {
namespace {

using ir::Opcode;

/// The position of the one instruction that reads `value`, if nothing else does.
std::optional<int> only_reader(const ir::Expr& expr, const std::vector<int>& uses, int value) {
  if (uses[value] != 1) return {};
  for (std::size_t i = value + 1; i < expr.code.size(); ++i) {
    if (uses[i] > 0 && std::ranges::contains(operands_of(expr.code[i]), value)) return static_cast<int>(i);
  }
  return {};
}

bool is_plain(const Grid& grid) { return grid.rows.is_single() && grid.columns.is_contiguous(); }

Index count_columns(const ir::Op& op, const ir::Type& result, Output::Rows layout) {
  if (layout == Output::Rows::Planes) return product(result.shape, 1, result.shape.size() - 1).value();
  return product(result.shape, first_column_axis(op, result), result.shape.size()).value();
}

}  // namespace

std::size_t first_run_length(std::span<const int> axes) {
  std::size_t length = 0;
  while (length < axes.size() && axes[length] == axes[0] + static_cast<int>(length)) ++length;
  return length;
}

std::size_t first_column_axis(const ir::Op& op, const ir::Type& result) {
  const auto* normalize = std::get_if<ir::Normalize>(&op);
  if (normalize == nullptr || normalize->axes.empty()) return std::max(result.rank() - 1, 0);
  const std::size_t first = normalize->axes[0], last = first + first_run_length(normalize->axes);
  return last == result.shape.size() ? first : last;
}

Output::Output(const plan::Step& step, Fuses fuses, Rows layout)
    : layout_(layout),
      columns_(count_columns(*step.op, step.results[0], layout)),
      rows_(product(step.results[0].shape).value() / columns_),
      element_size_(static_cast<Index>(size_of(step.results[0].dtype))),
      rest_(split_epilogue(step, fuses)),
      is_direct_(rest_.only_stores() && is_plain(rest_.stores()[0])) {}

Grid Output::grid_of(const plan::Access& access, const ir::Type& result) const {
  if (layout_ == Rows::Usual) return Grid::factored(access, {rows_, columns_});
  return Grid::factored(access, {result.shape.front(), columns_, result.shape.back()});
}

/// Takes over `opcode(the result so far, operand)` if a destination can do it next.
bool Output::fuse(const ir::Expr& expr, Opcode opcode, int operand, const plan::Step& step) {
  const ir::Instruction& other = expr.code[operand];
  if (high_) return false;
  if (other.opcode == Opcode::Constant && !std::isnan(other.real)) {
    if (opcode == Opcode::Min) return (high_ = static_cast<float>(other.real)).has_value();
    return opcode == Opcode::Max && !low_ && (low_ = static_cast<float>(other.real)).has_value();
  }
  if (opcode != Opcode::Add || other.opcode != Opcode::Input || other.args[0] == 0 || low_) return false;
  const Grid grid = grid_of(step.extras[other.args[0] - 1], step.results[0]);
  const bool is_bias = !bias_ && (layout_ == Rows::Planes ? grid.columns.is_repeated()
                                                          : is_plain(grid) && grid.rows.is_repeated());
  if (residual_ || !(is_bias || is_plain(grid))) return false;
  (is_bias ? bias_ : residual_) = grid;
  return true;
}

/// Returns what is left of the epilogue once the kernel has taken its share.
Elementwise Output::split_epilogue(const plan::Step& step, Fuses fuses) {
  ir::Expr expr = step.epilogue.code.empty() ? ir::Expr::identity(step.results[0].dtype) : step.epilogue;
  if (fuses == Fuses::All) {
    const ir::Instruction result{Opcode::Input, DType::F32, {0}};
    int value = expr.input(0, DType::F32);
    const std::vector<int> uses = count_uses(expr);
    while (const std::optional<int> reader = only_reader(expr, uses, value)) {
      const ir::Instruction& next = expr.code[*reader];
      if (operands_of(next).size() != 2) break;
      if (!fuse(expr, next.opcode, next.args[next.args[0] == value ? 1 : 0], step)) break;
      expr.code[value = *reader] = result;
    }
  }
  const auto grids = [&](const std::vector<plan::Access>& accesses) {
    std::vector<Grid> all;
    for (const plan::Access& access : accesses) all.push_back(grid_of(access, step.results[0]));
    return all;
  };
  return {expr, grids(step.extras), grids(step.stores), element_size_};
}

std::optional<int> Output::residual_like_store() const {
  if (!is_direct_ || !residual_) return {};
  const Grid& store = rest_.stores()[0];
  if (residual_->offset != store.offset || residual_->rows.inner().stride != store.rows.inner().stride)
    return {};
  return residual_->buffer;
}

simd::Destination Output::open(const Call& call, const Block& block, void* scratch) const {
  const Index row = block.rows.first, column = block.columns.first;
  simd::Destination to{static_cast<float*>(scratch), block.columns.size()};
  if (is_direct_) {
    to.data = rest_.stores()[0].at(call, row, column);
    to.stride = rest_.stores()[0].rows.inner().stride;
  }
  if (bias_) to.bias = bias_->at(call, row, column);
  if (residual_) {
    to.residual = residual_->at(call, row, column);
    to.residual_stride = residual_->rows.inner().stride;
  }
  to.clamps = low_ || high_;
  to.low = low_.value_or(to.low);
  to.high = high_.value_or(to.high);
  return to;
}

void Output::close(const Call& call, const Block& block, const void* scratch, Worker& worker) const {
  if (!is_direct_) rest_.run(call, block, worker, scratch);
}

}  // namespace tempra::cpu
