#pragma once

#include <filesystem>

#include "tempra/plugin_abi.h"

namespace tempra {

/// Registers the operators of a plugin library, or the functions of an ONNX file, for the whole process. A
/// library is code, and stays loaded. Those that the process has loaded by other means need no such call.
void load_plugin(const std::filesystem::path& path);
/// The same for operators that are part of the program: `register_plugin(tempra_plugin())`.
void register_plugin(const TempraPlugin* plugin);

}  // namespace tempra
