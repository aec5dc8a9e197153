#pragma once

#include <filesystem>

#include "onnx/graph.h"

namespace tempra::engine {

/// Whether the file is to be loaded, not built: it begins as an engine does, or is named like one.
bool is_engine_file(const std::filesystem::path& path);
/// Reads an ONNX model, and says so if the file is an engine instead.
onnx::Model read_onnx(const std::filesystem::path& path);

}  // namespace tempra::engine
