#pragma once

#include <vector>

#include "core/dtype.h"
#include "ir/graph.h"

// The evaluator's primitives, one overload of `run` each. `shape` is that of the first result.
namespace tempra::ir::reference {

using Tensors = std::vector<Tensor>;

/// All results of `expr`. Only the inputs' element counts matter, not their shapes.
Tensors map(const Expr& expr, const Tensors& in, const Shape& shape);
/// The tensor itself, if it has that type.
Tensor convert(const Tensor& x, DType type);

Tensor run(const Transpose& op, const Tensors& in, const Shape& shape);
Tensor run(const Broadcast& op, const Tensors& in, const Shape& shape);
Tensor run(const Concat& op, const Tensors& in, const Shape& shape);
Tensor run(const Gather& op, const Tensors& in, const Shape& shape);
Tensor run(const Scatter& op, const Tensors& in, const Shape& shape);
Tensor run(const Reduce& op, const Tensors& in, const Shape& shape);
Tensor run(const ArgReduce& op, const Tensors& in, const Shape& shape);
Tensor run(const Cumulate& op, const Tensors& in, const Shape& shape);
Tensors run(const TopK& op, const Tensors& in, const Shape& shape);
Tensor run(const Softmax& op, const Tensors& in, const Shape& shape);
Tensor run(const Normalize& op, const Tensors& in, const Shape& shape);
Tensor run(const MatMul& op, const Tensors& in, const Shape& shape);
Tensor run(const Attention& op, const Tensors& in, const Shape& shape);
Tensors run(const Recurrent& op, const Tensors& in, const Shape& shape);
Tensor run(const Resample& op, const Tensors& in, const Shape& shape);
Tensor run(const Suppress& op, const Tensors& in, const Shape& shape);

// These have fields that depend on symbols.
Tensor run(const Slice& op, const Tensors& in, const Shape& shape, const Sizes& sizes);
Tensor run(const Window& op, const Tensors& in, const Shape& shape, const Sizes& sizes);
Tensor run(const Conv& op, const Tensors& in, const Shape& shape, const Sizes& sizes);

}  // namespace tempra::ir::reference
