#pragma once

#include "cuda/generate/jobs.h"
#include "cuda/generate/kernel.h"

namespace tempra::cuda {

/// A job, and all that its kernels depend on. Candidates refer to these, which must outlive them.
struct Site {
  const Work& work;
  const Job& job;
  const Gpu& gpu;
};

/// Every way to do a job; there is at least one.
Candidates candidates_for(Site site);

// One function for each family of kernels.
Candidates map_kernels(Site site);
Candidates gather_kernels(Site site);
Candidates resample_kernels(Site site);
Candidates scatter_kernels(Site site);
Candidates reduction_kernels(Site site);
Candidates cumulate_kernels(Site site);
Candidates top_k_kernels(Site site);
Candidates suppress_kernels(Site site);
Candidates recurrent_kernels(Site site);
Candidates window_kernels(Site site);
Candidates portable_product_kernels(Site site);
Candidates portable_halo_kernels(Site site);
Candidates hopper_product_kernels(Site site);
Candidates attention_kernels(Site site);
Candidates hopper_attention_kernels(Site site);
Candidates survey_kernels(Site site);
Candidates group_norm_kernels(Site site);

/// The value of `dim` for a cost model, which may be asked about sizes that the model cannot take.
inline double estimate(const Dim& dim, const Sizes& sizes) {
  const auto value = static_cast<double>(dim.evaluate(sizes));
  return value < 1 ? 1 : value;
}

/// What a dependent kernel costs before it does anything, and the clock that cost models count in.
constexpr double kLaunchMicroseconds = 1.2, kCyclesPerMicrosecond = 1750;

}  // namespace tempra::cuda
