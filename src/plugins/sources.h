#pragma once

#include <cstdint>
#include <filesystem>

#include "plugins/registry.h"

// Where plugins come from: shared libraries, and files of ONNX functions. Errors name the file.
namespace tempra::plugins {

/// A library's function tempra_plugin.
using Entry = const TempraPlugin* (*)();

/// Whether the file is a shared library, or is a bare name for the dynamic loader to search.
bool is_library(const std::filesystem::path& path);
Entry open_library(const std::filesystem::path& path);

/// Changes whenever the process loads a library.
std::uint64_t load_count();
/// Those of the libraries in the process, in the order that they were loaded. They can no longer be unloaded.
std::vector<Entry> loaded_entries();

std::vector<Plugin> read_library(Entry entry);
std::vector<Plugin> read_plugin(const TempraPlugin* plugin, const std::string& source);
/// The functions of a ModelProto, or one FunctionProto.
std::vector<Plugin> read_functions(const std::filesystem::path& path);

}  // namespace tempra::plugins
