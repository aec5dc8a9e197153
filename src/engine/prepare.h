#pragma once

#include "onnx/graph.h"
#include "tempra/options.h"

namespace tempra::engine {

/// The model as an engine keeps it: simplified, with the element types that `options` asks for at its edges,
/// and with weights in the precision that they are used in. Refuses all unsupported nodes at once.
onnx::Model prepare(onnx::Model model, const BuildOptions& options);

}  // namespace tempra::engine
