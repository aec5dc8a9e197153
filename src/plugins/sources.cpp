#include "plugins/sources.h"

#include <dlfcn.h>
#include <link.h>

#include <cstring>

#include "core/error.h"
#include "onnx/io.h"
#include "onnx/schema.h"
#include "onnx/wire.h"
#include "plugins/formula.h"

namespace tempra::plugins {
namespace {

Entry entry_of(void* library) { return reinterpret_cast<Entry>(dlsym(library, "tempra_plugin")); }

// The loader would map the missing part, and crash on reading it. The section table comes last in a library.
bool is_cut_short(std::string_view file) {
  ElfW(Ehdr) header{};
  std::memcpy(&header, file.data(), std::min(sizeof header, file.size()));
  return header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize > file.size();
}

Plugin read_operator(const TempraOperator& op, const std::string& source) {
  const auto text = [](const char* given, const char* fallback) { return given ? given : fallback; };
  Plugin plugin{{text(op.op_type, ""), text(op.version, "1"), text(op.name_space, "")}, source, {}, op};
  const bool runs = op.run_cpu != nullptr || op.run_cuda != nullptr;
  try {
    if (op.formula != nullptr ? op.describe != nullptr || runs : op.describe == nullptr || !runs) {
      fail("it must be a formula, or else describe its outputs and have a CPU or a CUDA function");
    }
    if (op.formula != nullptr) plugin.formula = record_formula(op);
  } catch (const Error& error) {
    fail("{}: the operator {}: {}", source, plugin.key.text(), error.what());
  }
  return plugin;
}

// A model with an empty graph, and this encoded function.
Bytes model_around(std::string_view function) {
  onnx::Writer model;
  model.message(onnx::schema::model::Graph, [] {});
  model.bytes(onnx::schema::model::Function, function);
  std::string text;
  model.emit([&](std::string_view piece) { text += piece; });
  return Bytes::from(std::move(text));
}

}  // namespace

bool is_library(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_searched = !path.has_parent_path() && !std::filesystem::exists(path, error);
  if (is_searched && path.string().contains(".so")) return true;
  return map_file(path).view.starts_with("\177ELF");
}

Entry open_library(const std::filesystem::path& path) {
  std::error_code error;
  const bool is_here = std::filesystem::exists(path, error);
  if (is_here && is_cut_short(map_file(path).view)) fail("{}: the library is cut short", path.string());
  const std::filesystem::path name = is_here ? absolute(path) : path;
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("{}: cannot load the library: {}", path.string(), dlerror());
  if (const Entry entry = entry_of(library)) return entry;
  fail(
      "{}: this is not a plugin of Tempra's, as it has no function tempra_plugin. A TensorRT plugin must be "
      "ported: see docs/plugins.md.",
      path.string());
}

std::uint64_t load_count() {
  std::uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* result) {
        *static_cast<std::uint64_t*>(result) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

// Looking for libraries, and not having them call us, spares them a link to libtempra and any order of
// loading.
std::vector<Entry> loaded_entries() {
  std::vector<std::string> names;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* result) {
        if (*info->dlpi_name != '\0') static_cast<decltype(names)*>(result)->emplace_back(info->dlpi_name);
        return 0;
      },
      &names);
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    void* library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    const Entry entry = entry_of(library);
    entry != nullptr ? entries.push_back(entry) : static_cast<void>(dlclose(library));
  }
  return entries;
}

std::vector<Plugin> read_library(Entry entry) {
  Dl_info place{};
  dladdr(reinterpret_cast<void*>(entry), &place);
  return read_plugin(entry(), place.dli_fname != nullptr ? place.dli_fname : "a library");
}

std::vector<Plugin> read_plugin(const TempraPlugin* plugin, const std::string& source) {
  if (plugin == nullptr) fail("{}: tempra_plugin gave nothing.", source);
  if (plugin->abi != TEMPRA_PLUGIN_ABI) {
    unsupported(
        "{} has version {} of the plugin ABI, and this release has {}. Compile it again with its headers.",
        source, plugin->abi, TEMPRA_PLUGIN_ABI);
  }
  if (plugin->error != nullptr) fail("{}: {}", source, plugin->error);
  std::vector<Plugin> plugins;
  for (std::size_t i = 0; i < plugin->operator_count; ++i)
    plugins.push_back(read_operator(plugin->operators[i], source));
  return plugins;
}

std::vector<Plugin> read_functions(const std::filesystem::path& path) {
  // The copy frees the formulas' constants from the file.
  const Bytes bytes = Bytes::from(std::string(map_file(path).view));
  // Field 1 is a function's name, but a model's version, which is a number.
  const bool is_function = bytes.view.starts_with('\n');
  onnx::Model model;
  try {
    model = onnx::parse_model(is_function ? model_around(bytes.view) : bytes);
  } catch (const Error& error) {
    fail("{}: a plugin is a shared library or a file of ONNX functions, but {}", path.string(), error.what());
  }
  if (model.functions.empty()) fail("{}: the model has no functions to serve as plugins", path.string());
  std::vector<Plugin> plugins;
  for (onnx::Function& function : model.functions) {
    if (!is_function) function.opsets.insert(model.opsets.begin(), model.opsets.end());
    plugins.push_back({{function.name}, path.string(), function});
  }
  return plugins;
}

}  // namespace tempra::plugins
