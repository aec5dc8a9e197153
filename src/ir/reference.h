#pragma once

#include <vector>

#include "ir/graph.h"

// The plain evaluator. It covers every primitive and type, folds constants, and is the tests' oracle.
namespace tempra::ir {

/// Evaluates one operation on host tensors. `results` are its output types. An operation that gives symbols
/// their values adds them to `sizes`.
std::vector<Tensor> evaluate(const Op& op, const std::vector<Tensor>& inputs,
                             const std::vector<Type>& results, Sizes& sizes);

/// Evaluates a graph. Input lengths that are bare symbols take their values from `inputs`.
std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs, Sizes sizes = {});

/// The tensor, or a copy if its elements are not aligned, as constants are not while a file is simplified.
Tensor aligned(const Tensor& tensor);

}  // namespace tempra::ir
