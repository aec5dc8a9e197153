#pragma once

#include "onnx/graph.h"

namespace tempra::simplifier {

/// An equivalent, smaller model in standard ONNX, with the same inputs and outputs. Nodes that cannot be
/// lowered are kept as they are. Initializers count as constants, even those that the inputs list.
onnx::Model simplify(onnx::Model model);

/// The same, but throws, naming the node, if the model cannot take the shapes that its inputs declare.
onnx::Model simplify_or_refuse(onnx::Model model);

}  // namespace tempra::simplifier
