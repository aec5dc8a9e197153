#pragma once

#include "cuda/gpu.h"
#include "plan/schedule.h"

namespace tempra::cuda {

struct Job {
  plan::Step step;
  /// Another product, of which only the operation and operands count. Its result is added to the step's.
  std::optional<plan::Step> partner;

  /// Element-wise code that runs first, in the same kernel. Its first store is the step's operand.
  std::optional<plan::Step> prologue;

  std::vector<const plan::Access*> reads() const;
  std::vector<const plan::Access*> writes() const;
};

struct Work {
  std::vector<plan::Buffer> buffers;
  std::vector<Job> jobs;
};

/// Fits a schedule to a GPU. It keeps in 16 bits what the tensor cores read in 16 bits, copies operands that
/// the fast kernels cannot read where they are, joins products that are summed, and gives norms prologues.
/// Buffers keep their numbers.
Work make_work(plan::Schedule schedule, const Gpu& gpu);

}  // namespace tempra::cuda
