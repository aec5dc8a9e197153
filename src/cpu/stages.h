#pragma once

#include "cpu/kernels/kernel.h"

// What runs, and where its results lie, for a schedule without symbols.
namespace tempra::cpu {

/// A kernel, and the steps that it does.
struct Stage {
  std::shared_ptr<const Kernel> kernel;
  std::vector<const plan::Step*> steps;
};

/// Lets element-wise code read through a copy that only it reads. With open sizes, a Resize or a Reshape may
/// have needed one. The step that made it is left without stores.
void skip_copies(plan::Schedule& schedule);

/// Makes a kernel for each step that has something to store, and chains those that gain from it.
std::vector<Stage> make_stages(const plan::Schedule& schedule, const std::vector<Recipe>& recipes,
                               int threads);

/// The arena.
struct Layout {
  /// A temporary buffer, and where it starts.
  std::vector<std::pair<int, std::size_t>> offsets;
  std::size_t bytes = 0;
};
Layout lay_out(const plan::Schedule& schedule, const std::vector<Stage>& stages);

/// How many accesses read each buffer.
std::vector<int> count_readers(const plan::Schedule& schedule);

}  // namespace tempra::cpu
