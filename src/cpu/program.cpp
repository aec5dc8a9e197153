#include "cpu/program.h"

#include <utility>

#include "core/files.h"
#include "cpu/plan.h"
#include "cpu/select.h"
#include "cpu/stages.h"

namespace tempra::cpu {
namespace {

using Kind = plan::Buffer::Kind;

/// The engine's file stays mapped, so its pages have to be told to go.
void release(Tensor& constant) {
  const std::string_view bytes(static_cast<const char*>(constant.data()), constant.byte_size());
  evict({bytes, constant.owner()}, bytes);
  constant = {};
}

}  // namespace

Program::Program(plan::Schedule schedule, const Sizes& typical, ThreadPool& pool,
                 const plan::BackendOptions& options)
    : schedule_(std::move(schedule)) {
  Queue queue(pool);
  stage_operands(queue.team());
  const std::vector<void*> constants = constant_addresses(schedule_);
  const Setup setup{schedule_, {constants.data(), queue.team()}, typical};
  std::vector<int> readers = count_readers(schedule_);
  for (const plan::Step& step : schedule_.steps) {
    const Recipe& recipe = recipes_.emplace_back(prepare(step, setup));
    // Weights stand once: what has been packed is let go.
    for (std::size_t i = recipe.first_packed.value_or(step.operands.size()); i < step.operands.size(); ++i) {
      if (--readers[step.operands[i].buffer] == 0)
        release(schedule_.buffers[step.operands[i].buffer].constant);
    }
    if (options.progress) options.progress("packing weights", recipes_.size(), schedule_.steps.size());
  }
  for (plan::Buffer& buffer : schedule_.buffers) buffer.constant = detached(buffer.constant);
}

/// A schedule may hand a kernel any view of a constant, and an Iota. Those that it cannot read are made
/// dense.
void Program::stage_operands(const Team& team) {
  for (plan::Step& step : std::exchange(schedule_.steps, {})) {
    for (std::size_t i = 0; i < step.operands.size(); ++i) {
      plan::Access& operand = step.operands[i];
      if (!can_read(step, i) || schedule_.buffers[operand.buffer].kind == Kind::Iota)
        operand = stage(operand, step, team);
    }
    schedule_.steps.push_back(std::move(step));
  }
}

/// Copies a constant now, unless it would grow, and anything else by a step of its own.
plan::Access Program::stage(const plan::Access& operand, const plan::Step& reader, const Team& team) {
  const auto& [dtype, shape] = operand.type;
  plan::Access dense{operand.type, static_cast<int>(schedule_.buffers.size()), plan::View::dense(shape)};
  plan::Step copy{.epilogue = ir::Expr::identity(dtype),
                  .extras = {operand},
                  .stores = {dense},
                  .origins = reader.origins};
  const Dim count = product(shape);
  const bool folds = is_fixed(operand, schedule_) && count.value() > 0 &&
                     count.value() <= schedule_.buffers[operand.buffer].constant.size();
  if (folds) {
    schedule_.buffers.push_back({Kind::Constant, dtype, count, 0, Tensor(dtype, {count.value()})});
    make_map(copy)->run({constant_addresses(schedule_).data(), team});
  } else {
    schedule_.buffers.push_back({Kind::Temporary, dtype, count});
    schedule_.steps.push_back(std::move(copy));
  }
  return dense;
}

std::unique_ptr<plan::Plan> Program::plan(const Sizes& sizes, plan::Queue& queue) const {
  return make_plan(plan::substitute(schedule_, sizes), recipes_, static_cast<Queue&>(queue));
}

}  // namespace tempra::cpu
