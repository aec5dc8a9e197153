#pragma once

#include "onnx/graph.h"

namespace tempra::simplifier {

/// An equivalent, smaller model in standard ONNX, with the same inputs and outputs. Nodes that cannot be
/// lowered are kept as they are.
onnx::Model simplify(onnx::Model model);

}  // namespace tempra::simplifier
