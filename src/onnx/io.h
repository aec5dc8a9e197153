#pragma once

#include <filesystem>

#include "core/files.h"
#include "onnx/graph.h"

namespace tempra::onnx {

/// Reads a model and its external data. Errors name the file.
Model read_model(const std::filesystem::path& path);
/// Parses a model that has no external data. Its tensors may share `bytes`.
Model parse_model(const Bytes& bytes);
/// Parses a TensorProto, as in the ONNX test cases' .pb files.
Initializer parse_tensor(const Bytes& bytes);

/// Encodes a model of any size as one message. Each tensor's data starts a multiple of `alignment` bytes
/// after the message does, so that a reader can use it in place.
void encode_model(const Model& model, const Sink& sink, std::size_t alignment = 1);
/// Writes a standard file, with external data beside it if the model is too large for one message.
void write_model(const Model& model, const std::filesystem::path& path);

}  // namespace tempra::onnx
