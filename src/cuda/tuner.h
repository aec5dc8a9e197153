#pragma once

#include "cuda/generate/families.h"
#include "cuda/program.h"

namespace tempra::cuda {

/// Jobs with the same kernels, and the candidates for them that are still in the running, likeliest first.
struct Contest {
  std::vector<int> jobs;
  /// Positions among each job's candidates.
  std::vector<int> entrants;
  /// Where the choice is cached.
  std::string key;
};

/// Makes candidate number `entrant` of a job ready to run. It must have been compiled.
using Load = std::function<std::shared_ptr<const Loaded>(int job, int entrant)>;

/// Races each contest's entrants on the GPU, and leaves it the fastest whose results are right. `variant` has
/// no symbols, and starts and ends with each contest's first entrant as its jobs' option. Its style is tuned
/// too.
void tune(Variant& variant, std::vector<Contest>& contests, const std::vector<Candidates>& candidates,
          const Load& load, Queue& queue, const plan::BackendOptions& options);

}  // namespace tempra::cuda
