#pragma once

#include "onnx/graph.h"
#include "tempra/options.h"

namespace tempra::engine {

/// The model as an engine keeps it: simplified, with the element types that `options` asks for at its edges,
/// and with weights in the precision that they are used in. Refuses all unsupported nodes at once.
onnx::Model prepare(onnx::Model model, const BuildOptions& options);

/// A sentence for each node that `prepare` would refuse. Those that the simplifier removes do not count.
std::vector<std::string> obstacles(onnx::Model model, const Log& log = {});

/// The names that nodes can be pinned by, in order, with those of subgraphs and functions.
std::vector<std::string> layer_names(const onnx::Model& model);

}  // namespace tempra::engine
