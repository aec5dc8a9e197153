#pragma once

#include <string>

namespace tempra::cuda {

/// What kernels are generated for.
struct Gpu {
  std::string name;
  int architecture = 90;
  int multiprocessors = 132;
  /// The most that one block may have.
  int shared_bytes = 227 * 1024;

  // The switches in the environment variable TEMPRA_CUDA, which docs/cuda.md describes.
  bool portable = false, overlaps_launches = true, logs = false, exhaustive = false;

  bool has_wgmma() const { return architecture == 90 && !portable; }
  bool has_clusters() const { return architecture >= 90 && !portable; }
};

}  // namespace tempra::cuda
