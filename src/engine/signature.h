#pragma once

#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "tempra/engine.h"

// What a model takes, and the errors for calls that give something else.
namespace tempra::engine {

/// An input or an output as the file declares it. Refuses what is not a tensor.
TensorInfo describe(const onnx::ValueInfo& declared);
/// "1x3x?x?", "scalar" or "any shape".
std::string shape_text(const TensorInfo& info);

/// The position of the input with this name. The empty name stands for the only input.
std::size_t find_input(const std::vector<TensorInfo>& inputs, const std::string& name);
void check_names(const std::vector<TensorInfo>& inputs, const std::vector<std::string>& names);
void check_count(const std::vector<TensorInfo>& inputs, std::size_t count);
void check_shape(const TensorInfo& input, const Shape& shape);
void check_input(const TensorInfo& input, const Tensor& tensor);

/// The input's shape with an open leading axis at `batch`, unless another axis is open too.
std::optional<Shape> default_shape(const TensorInfo& input, std::int64_t batch = 1);
/// A checked shape for every input. One that `given` leaves out takes its default shape, with the batch size
/// that the others have.
std::vector<Shape> complete_shapes(const std::vector<TensorInfo>& inputs, const Shapes& given);

}  // namespace tempra::engine
