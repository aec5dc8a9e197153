#pragma once

#include <filesystem>
#include <span>

#include "onnx/io.h"

namespace tempra::engine {

/// Whether the file is to be loaded, not built: it begins as an engine does, or is named like one.
bool is_engine_file(const std::filesystem::path& path);
/// Reads an ONNX model, and says so if the file is an engine instead.
onnx::Model read_onnx(const std::filesystem::path& path, onnx::Weights weights = onnx::Weights::Aligned);
/// The same from memory, which must outlive the model.
onnx::Model read_onnx(std::span<const std::byte> bytes);

}  // namespace tempra::engine
