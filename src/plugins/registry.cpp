#include "plugins/registry.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "core/error.h"
#include "plugins/sources.h"
#include "tempra/load_plugin.h"

namespace tempra {
namespace plugins {
namespace {

struct Registry {
  /// Recursive, because a library may load another while it lists its operators.
  std::recursive_mutex mutex;
  Plugins plugins;
  std::set<Entry> seen;
  std::vector<std::string> broken;
  std::uint64_t scanned_at = 0;

  void add(std::vector<Plugin> added) {
    std::set<Key> keys;
    for (const Plugin& plugin : added) {
      if (plugin.key.op_type.empty()) fail("{}: an operator has no name", plugin.source);
      if (!keys.insert(plugin.key).second) fail("{} defines {} twice", plugin.source, plugin.key.text());
    }
    for (Plugin& plugin : added) {
      std::erase_if(plugins,
                    [&](auto& old) { return old->key == plugin.key && old->source == plugin.source; });
      plugins.insert(plugins.begin(), std::make_shared<const Plugin>(std::move(plugin)));
    }
  }

  /// Takes in the libraries that were loaded since the last time, but for `skipped`.
  void scan(Entry skipped = nullptr) {
    if (skipped != nullptr) seen.insert(skipped);
    const std::uint64_t count = load_count();
    if (std::exchange(scanned_at, count) == count) return;
    for (const Entry entry : loaded_entries()) {
      if (!seen.insert(entry).second) continue;
      try {
        add(read_library(entry));
      } catch (const Error& error) {
        broken.emplace_back(error.what());
      }
    }
  }
};

// Never destroyed: an engine may run while the process ends.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

std::string text_attribute(const onnx::Node& node, std::string_view name, const char* fallback) {
  const onnx::Attribute* attribute = node.find(name);
  if (attribute == nullptr) return fallback;
  if (const auto* number = std::get_if<std::int64_t>(&attribute->value)) return std::to_string(*number);
  const auto* text = std::get_if<std::string>(&attribute->value);
  return text != nullptr ? *text : "not a string";
}

}  // namespace

std::string Key::text() const {
  if (*this == Key{op_type}) return op_type;
  return fmt::format(R"({} (version "{}", namespace "{}"))", op_type, version, name_space);
}

Key key_of(const onnx::Node& node) {
  return {node.op_type, text_attribute(node, "plugin_version", "1"),
          text_attribute(node, "plugin_namespace", "")};
}

void add(std::vector<Plugin> plugins) {
  const std::scoped_lock lock(registry().mutex);
  registry().scan();
  registry().add(std::move(plugins));
}

Plugins all() {
  const std::scoped_lock lock(registry().mutex);
  registry().scan();
  return registry().plugins;
}

Plugins find(const Key& key) {
  Plugins found = all();
  std::erase_if(found, [&](const auto& plugin) { return plugin->key != key; });
  return found;
}

std::shared_ptr<const Plugin> find_kernel(const Key& key) {
  for (const std::shared_ptr<const Plugin>& plugin : find(key)) {
    if (!plugin->formula) return plugin;
  }
  return nullptr;
}

std::string near_misses(const Key& key) {
  std::string text;
  for (const std::shared_ptr<const Plugin>& plugin : all()) {
    const Key& other = plugin->key;
    if (other.op_type != key.op_type || other == key) continue;
    text += fmt::format(R"( {} has it with version "{}" and namespace "{}", not "{}" and "{}".)",
                        plugin->source, other.version, other.name_space, key.version, key.name_space);
  }
  const std::scoped_lock lock(registry().mutex);
  for (const std::string& reason : registry().broken) text += " A loaded library was refused: " + reason;
  return text;
}

}  // namespace plugins

void load_plugin(const std::filesystem::path& path) {
  using namespace plugins;
  if (!is_library(path)) return add(read_functions(path));
  const Entry entry = open_library(path);
  const std::scoped_lock lock(registry().mutex);
  registry().scan(entry);
  registry().add(read_library(entry));
}

void register_plugin(const TempraPlugin* plugin) {
  plugins::add(plugins::read_plugin(plugin, "the program"));
}

}  // namespace tempra
