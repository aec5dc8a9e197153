#pragma once

#include "cpu/kernels/kernel.h"
#include "plan/backend.h"

namespace tempra::cpu {

/// A schedule with a recipe for each step.
class Program final : public plan::Program {
 public:
  /// `typical` may be empty.
  Program(plan::Schedule schedule, const Sizes& typical, ThreadPool& pool,
          const plan::BackendOptions& options);

  std::unique_ptr<plan::Plan> plan(const Sizes& sizes, plan::Queue& queue) const override;

 private:
  void stage_operands(const Team& team);
  plan::Access stage(const plan::Access& operand, const plan::Step& reader, const Team& team);

  plan::Schedule schedule_;
  std::vector<Recipe> recipes_;
};

}  // namespace tempra::cpu
