#pragma once

#include <cstddef>
#include <vector>

namespace tempra::plan {

/// Memory that is needed from one step to another, both included.
struct Lifetime {
  std::size_t bytes;
  int first, last;
};

struct Arena {
  /// One for each lifetime, a multiple of 256.
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Places blocks so that those which live at the same time do not overlap.
Arena plan_arena(const std::vector<Lifetime>& blocks);

}  // namespace tempra::plan
