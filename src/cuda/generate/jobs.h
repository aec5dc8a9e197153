#pragma once

#include "cuda/gpu.h"
#include "plan/schedule.h"

namespace tempra::cuda {

struct Job {
  plan::Step step;
  /// Another product, of which only the operation and operands count. Its result is added to the step's.
  std::optional<plan::Step> partner;
  /// Whether the partner instead has the same first operand, and its result is the epilogue's second input.
  bool is_gated = false;

  /// A step that runs first, in the same kernel, and whose first store is this step's operand. It is
  /// element-wise code before a norm, or a convolution before a pool. The latter's result never reaches
  /// memory.
  std::optional<plan::Step> prologue;

  /// What another job has found in this Attention's mask: the bits of mask_survey.h, or nothing.
  std::vector<plan::Access> survey;
  /// Whether it is that other job. The mask is then its one extra.
  bool is_survey = false;

  std::vector<const plan::Access*> reads() const;
  std::vector<const plan::Access*> writes() const;
};

struct Work {
  std::vector<plan::Buffer> buffers;
  std::vector<Job> jobs;
};

/// Fits a schedule to a GPU. It keeps in 16 bits what the tensor cores read in 16 bits, copies operands that
/// the fast kernels cannot read where they are, joins products that are summed or gated, and gives norms and
/// pools prologues. Buffers keep their numbers.
Work make_work(plan::Schedule schedule, const Gpu& gpu);

}  // namespace tempra::cuda
