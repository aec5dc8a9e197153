#pragma once

#include <span>
#include <string>

#include "tempra/tensor.h"

namespace tempra::ir {

/// A plugin's kernel, with one node's attributes. Any thread may run it.
class External {
 public:
  /// All are dense, and on one device.
  struct Tensors {
    std::span<const Tensor> inputs, outputs;
    Tensor scratch;
  };

  virtual ~External() = default;
  /// "mySelu".
  virtual const std::string& name() const = 0;
  virtual bool runs_on(Device::Kind device) const = 0;
  virtual void run_on_cpu(const Tensors& tensors) const = 0;
  /// The stream's context is current.
  virtual void run_on_cuda(const Tensors& tensors, void* stream) const = 0;
};

}  // namespace tempra::ir
