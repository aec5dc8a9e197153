#pragma once

#include <filesystem>

#include "core/files.h"
#include "onnx/graph.h"

namespace tempra::onnx {

/// A file's tensors lie at any offset. Only the simplifier and the writer can take them so, and need no copy.
enum class Weights : std::uint8_t { Aligned, InPlace };

/// Reads a model and its external data. Errors name the file.
Model read_model(const std::filesystem::path& path, Weights weights = Weights::Aligned);
/// Parses a model that has no external data. Its tensors may share `bytes`.
Model parse_model(const Bytes& bytes);
/// Parses a TensorProto, as in the ONNX test cases' .pb files.
Initializer parse_tensor(const Bytes& bytes);

/// Encodes a model of any size as one message. Each tensor's data starts a multiple of `alignment` bytes
/// after the message does, so that a reader can use it in place.
void encode_model(const Model& model, const Sink& sink, std::size_t alignment = 1);

/// The largest message that protobuf reads.
constexpr std::size_t kLargestMessage = (std::size_t{1} << 31) - 1;

/// Writes a standard file. If that would exceed `largest` bytes, the weights go into PATH.data beside it.
void write_model(const Model& model, const std::filesystem::path& path,
                 std::size_t largest = kLargestMessage);

}  // namespace tempra::onnx
