#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.h"
#include "plugins/key.h"
#include "tempra/plugin_abi.h"

// The plugins of this process. Any thread may call these.
namespace tempra::plugins {

/// One operator.
struct Plugin {
  Key key;
  /// A file, or "Python".
  std::string source;
  /// Absent for a kernel.
  std::optional<onnx::Function> formula;
  TempraOperator kernel{};
};

using Plugins = std::vector<std::shared_ptr<const Plugin>>;

constexpr std::string_view kHowToLoad = "Load its library with --plugin LIB.so or tempra.load_plugin.";

Key key_of(const onnx::Node& node);

/// Adds all or none. Each replaces one of the same key and source.
void add(std::vector<Plugin> plugins);

/// All that are registered, the latest first, with those of each library that the process has loaded.
Plugins all();
/// Those of them with this key.
Plugins find(const Key& key);
/// The latest kernel with this key, or null.
std::shared_ptr<const Plugin> find_kernel(const Key& key);

/// Sentences, each after a space, on why a key may have been missed: other versions, and broken libraries.
std::string near_misses(const Key& key);

}  // namespace tempra::plugins
