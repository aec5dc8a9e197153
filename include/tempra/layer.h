#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tempra/tensor.h"

namespace tempra {

/// An input or an output of an engine, or of one of its layers.
struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  /// An open axis is -1. Absent if even the rank is open.
  std::optional<Shape> shape;
};

/// One kernel of a run.
struct Layer {
  /// The ONNX nodes that it covers, as in "conv1 + relu1".
  std::string name;
  std::string kernel;
  /// The arithmetic that it must do, and the fewest bytes that it must move.
  double flops = 0, bytes = 0;
  double milliseconds = 0;
  /// What it reads, without weights, and what it writes, as the kernel sees them. Only an input or an output
  /// of the engine has a name that the model knows.
  std::vector<TensorInfo> inputs = {}, outputs = {};
};

}  // namespace tempra
