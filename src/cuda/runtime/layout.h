#pragma once

#include <cstddef>
#include <vector>

#include "cuda/generate/jobs.h"

namespace tempra::cuda {

/// Finding the dependencies takes quadratic time, so longer plans run as a chain.
constexpr std::size_t kMostJobsToBranch = 1024;

/// Where a plan's temporaries lie, and so which jobs must wait for which. The scratch memory of job j counts
/// as buffer number `work.buffers.size() + j`.
class Layout {
 public:
  Layout(const Work& work, const Sizes& sizes, const std::vector<std::size_t>& scratch_bytes);

  std::size_t arena_bytes() const { return arena_bytes_; }
  /// Sets the addresses of the buffers that lie in the arena.
  void place(std::byte* arena, std::vector<std::byte*>& addresses) const;
  /// For each job, the fewest earlier ones that it must follow.
  std::vector<std::vector<int>> dependencies() const;

 private:
  struct Region {
    int buffer;
    std::size_t offset = 0, bytes = 0;
    std::vector<int> writers, readers;
    bool in_arena = false;
  };

  std::vector<Region> regions_;
  std::size_t jobs_, arena_bytes_ = 0;
};

}  // namespace tempra::cuda
