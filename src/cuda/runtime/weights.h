#pragma once

#include <map>

#include "cuda/runtime/modules.h"

namespace tempra::cuda {

using Weight = DeviceMemory;

/// Puts one schedule's constants on the GPU, each form once. A weight lives as long as something holds it.
/// It needs a current context.
class Weights {
 public:
  Weights(const std::vector<plan::Buffer>& buffers, Modules& modules);

  /// The kernel that packs, which must be compiled before packed() is called.
  static const Kernel& packer();

  std::shared_ptr<const Weight> plain(int buffer);
  std::shared_ptr<const Weight> packed(const Packed& packed);

 private:
  const std::vector<plan::Buffer>& buffers_;
  Modules& modules_;
  Owned<CUstream> stream_;
  std::shared_ptr<const Module> packer_;
  std::map<std::string, std::weak_ptr<const Weight>> made_;
  /// What was packed last, since the tuner asks for one layer in several forms.
  std::shared_ptr<const Weight> last_source_;
};

}  // namespace tempra::cuda
