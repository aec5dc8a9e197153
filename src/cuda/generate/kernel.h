#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "cuda/kernels/pack_request.h"
#include "plan/view.h"

namespace tempra::cuda {

/// An element of a buffer.
struct Pointer {
  int buffer;
  Dim offset;
};

/// Weights in the form that one kernel reads. `request` lacks only the addresses and the source's type.
struct Packed {
  Pointer source;
  PackRequest request;
};

/// A byte of the job's scratch memory.
struct Scratch {
  Dim offset;
};

using Argument = std::variant<Dim, Pointer, Packed, Scratch>;

/// A tensor for Hopper's copy engine. Axes are innermost first, and strides count elements.
struct TensorMap {
  Pointer base;
  Dims shape, strides;
  /// The tile; or with `steps`, the channels and the windows that one copy takes.
  std::vector<int> box;
  /// For im2col: the windows' stride, and the range of their corners beyond the tensor's own.
  std::vector<int> steps;
  Dims lower, upper;
  /// Whether a copy rounds floats to TF32.
  bool rounds = false;
};

/// A kernel takes one struct: the maps, then `eager`, `backwards` and the Fault of prelude.cuh, then eight
/// bytes for each argument.
struct Kernel {
  std::string entry, source;
  std::vector<TensorMap> maps;
  std::vector<Argument> arguments;
  Dim blocks;
  int threads = 0, shared_bytes = 0;
  /// Something that the kernel counts in 32 bits.
  Dim counted;
};

struct Recipe {
  std::vector<Kernel> kernels;
  Dim scratch_bytes;
};

/// One way to do a job.
struct Candidate {
  /// Unique among the job's candidates.
  std::string label;
  std::function<Recipe()> make;
  /// A guess, in microseconds.
  std::function<double(const Sizes&)> cost = [](const Sizes&) { return 1.0; };
  /// Whether the tuner holds other candidates' results to this one's.
  bool plain = true;
};
using Candidates = std::vector<Candidate>;

}  // namespace tempra::cuda
