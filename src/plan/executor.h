#pragma once

#include <memory>
#include <vector>

#include "plan/backend.h"

namespace tempra::plan {

struct Block;

/// A graph compiled for a back end: straight runs of kernels, with the host's decisions between them.
/// Threads share it.
class Executable {
 public:
  /// Optimises, schedules and compiles. `tuned` lists values of the inputs' symbols to tune for.
  Executable(const ir::Graph& graph, Backend& backend, const std::vector<Sizes>& tuned);
  ~Executable();

 private:
  friend class Executor;
  std::unique_ptr<Block> block_;
};

/// Runs an executable on one queue, and keeps plans for the sizes that it saw last. Both outlive it.
class Executor {
 public:
  Executor(const Executable& executable, Queue& queue);
  ~Executor();

  /// Inputs are on the device and have the graph's types and constant lengths. `outputs` is empty, or has for
  /// each output a device tensor to write into, whose type and shape are checked. The work may still be
  /// running when this returns. With `layers`, each kernel is timed and reported there.
  std::vector<Tensor> run(std::span<const Tensor> inputs, std::span<const Tensor> outputs = {},
                          std::vector<Layer>* layers = nullptr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tempra::plan
