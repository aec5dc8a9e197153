#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tempra/engine.h"

namespace tempra::cli {

/// Refuses, before any long work, to write where there is no folder or over the model itself.
void check_output(const std::filesystem::path& output, const std::filesystem::path& model);

/// A distinct .npy file name for each output, whatever characters the names hold.
std::vector<std::string> npy_names(const std::vector<TensorInfo>& outputs);

}  // namespace tempra::cli
