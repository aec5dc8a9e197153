#pragma once

#include "cuda/program.h"

namespace tempra::cuda {

/// Buffers filled with noise, on which the tuner runs a few jobs of a variant that has no symbols. It needs a
/// current context.
class Workbench {
 public:
  /// A job, and the kernels that do it.
  using Task = std::pair<int, const Loaded*>;

  Workbench(const Variant& variant, Queue& queue);

  /// The first and last elements of what a task writes, starting from buffers full of NaN.
  std::vector<double> results_of(Task task);
  /// Microseconds for the tasks in turn, when that is repeated without a break.
  double time(const std::vector<Task>& tasks);
  /// Microseconds for the whole variant, as it now is.
  double time_all();
  /// Frees the buffers that tasks have used.
  void clear();

 private:
  Tensor& buffer(int number);
  void prepare(Sequence& sequence, const std::vector<Task>& tasks, int repeats);
  double fastest_of(int trials, const std::function<void()>& work);

  const Variant& variant_;
  Queue& queue_;
  std::map<DType, Tensor> noise_;
  std::map<int, Tensor> buffers_;
  std::vector<std::byte*> addresses_;
};

}  // namespace tempra::cuda
