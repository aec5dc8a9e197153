#pragma once

#include <optional>
#include <vector>

#include "simplify/rewriter.h"

// Between the shapes that a file declares and those that lowering works with.
namespace tempra::simplifier {

/// The type of each of the graph's inputs that declares one. Each open axis is a symbol of its own, whatever
/// its name, since files give different lengths one name.
std::vector<std::optional<ir::Type>> input_types(const onnx::Graph& graph, ir::Builder& builder);

/// Writes the shapes that a sweep has found into all graphs. Equal names then stand for equal lengths.
void declare_shapes(onnx::Graph& graph, const Sweep& sweep);

}  // namespace tempra::simplifier
