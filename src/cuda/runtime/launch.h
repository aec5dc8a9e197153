#pragma once

#include <span>

#include "cuda/generate/jobs.h"
#include "cuda/runtime/weights.h"

namespace tempra::cuda {

/// A recipe whose kernels and weights are on the GPU.
struct Loaded {
  struct Part {
    Kernel kernel;
    std::shared_ptr<const Module> module;
    /// For each argument, the weight that it points into, if any.
    std::vector<std::shared_ptr<const Weight>> weights;
  };

  Loaded(std::string name, Recipe recipe, const Work& work, Modules& modules, Weights& weights);

  std::string label;
  std::vector<Part> parts;
  Dim scratch_bytes;
};

/// One kernel at known sizes. Its arguments that point into buffers are filled in by bind().
class Launch {
 public:
  /// Scratch memory is buffer number `scratch`. On a bad index the kernel writes `fault_code` to `fault`.
  Launch(const Loaded::Part& part, const Work& work, const Sizes& sizes, int scratch, int* fault,
         int fault_code);

  bool is_empty() const { return blocks_ == 0; }
  /// It will let the next kernel start before its own inputs are there.
  void make_eager();
  /// It will start at the end of its result. The result is the same.
  void make_backwards();

  /// Takes the address of each buffer. Returns whether any that it uses has moved.
  bool bind(std::span<std::byte* const> addresses);
  /// With `early` it may start before the kernel ahead of it has ended.
  void enqueue(CUstream stream, bool early);
  /// Gives a graph's node the present arguments.
  void update(CUgraphExec graph, CUgraphNode node);

 private:
  struct Use {
    int buffer;
    std::int64_t byte_offset;
    /// The slot that it fills, or for a tensor map the first of its slots.
    std::size_t slot;
    std::optional<TensorMap> map;
    DType type = DType::F32;
    std::byte* bound = nullptr;
  };
  struct alignas(128) Line {
    std::uint64_t slots[16];
  };

  std::uint64_t& slot(std::size_t number) { return parameters_[number / 16].slots[number % 16]; }

  const Loaded::Part* part_;
  unsigned blocks_;
  std::size_t first_field_;
  std::vector<Line> parameters_;
  std::vector<Use> uses_;
};

}  // namespace tempra::cuda
