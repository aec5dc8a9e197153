#include "engine/plugins.h"

#include <algorithm>
#include <set>

#include "engine/messages.h"
#include "lower/registry.h"
#include "lower/scope.h"
#include "onnx/order.h"
#include "plugins/registry.h"

namespace tempra::engine {
namespace {

/// Visits the nodes that are not built in, in subgraphs too.
template <class Nodes, class Visit>
void for_each_custom(Nodes& nodes, const Visit& visit) {
  for (auto& node : nodes) {
    if (lower::find_operator(node) == nullptr) visit(node);
    onnx::for_each_subgraph(node, [&](auto& graph) { for_each_custom(graph.nodes, visit); });
  }
}

std::string describe(const plugins::Plugin& plugin) {
  const char* kind = plugin.formula                      ? "a formula"
                     : plugin.kernel.run_cuda == nullptr ? "a CPU kernel"
                     : plugin.kernel.run_cpu == nullptr  ? "a CUDA kernel"
                                                         : "a CPU and CUDA kernel";
  return fmt::format("{} from {}", kind, plugin.source);
}

void check_attributes(const onnx::Node& node, const onnx::Function& formula) {
  for (const onnx::Attribute& fallback : formula.attributes) {
    const onnx::Attribute* given = node.find(fallback.name);
    if (given == nullptr || given->value.index() == 0 || fallback.value.index() == 0) continue;
    if (given->value.index() == fallback.value.index()) continue;
    fail("node \"{}\" ({}): the attribute {} has another type than its default in the formula", node.label(),
         node.op_type, fallback.name);
  }
}

class Linker {
 public:
  Linker(onnx::Model& model, const Log& log) : model_(model), log_(log) {}

  std::vector<std::string> run() {
    const std::size_t own = model_.functions.size();
    link(model_.graph.nodes);
    // Formulas may use other plugins, so the list grows, and moves, meanwhile.
    for (std::size_t i = 0; i < model_.functions.size(); ++i) {
      std::vector<onnx::Node> nodes = std::move(model_.functions[i].nodes);
      link(nodes);
      model_.functions[i].nodes = std::move(nodes);
    }
    if (model_.functions.size() > own) onnx::sort_and_check(model_);
    return {notes_.begin(), notes_.end()};
  }

 private:
  void link(std::vector<onnx::Node>& nodes) {
    for_each_custom(nodes, [&](onnx::Node& node) {
      if (lower::find_function(model_, node) != nullptr) return say(node, "found a function of the model");
      const plugins::Key key = plugins::key_of(node);
      const plugins::Plugins found = plugins::find(key);
      say(node,
          fmt::format(R"(not a function of the model; searched plugins for version "{}", namespace "{}": {})",
                      key.version, key.name_space,
                      found.empty() ? "none among " + registered() : "found " + describe(*found[0])));
      if (found.size() > 1) {
        notes_.insert(fmt::format("{} is {}, which was loaded last, and not {}", key.text(),
                                  describe(*found[0]), describe(*found[1])));
      }
      if (!found.empty() && found[0]->formula) call(node, *found[0]);
    });
  }

  void call(onnx::Node& node, const plugins::Plugin& plugin) {
    check_attributes(node, *plugin.formula);
    node.overload = "formula " + plugin.key.text();
    if (lower::find_function(model_, node) != nullptr) return;
    onnx::Function& function = model_.functions.emplace_back(*plugin.formula);
    function.name = node.op_type;
    function.domain = node.domain;
    function.overload = node.overload;
  }

  static std::string registered() {
    std::vector<std::string> keys;
    for (const auto& plugin : plugins::all()) keys.push_back(plugin->key.text());
    return fmt::format("[{}]", join(keys, ", "));
  }

  void say(const onnx::Node& node, const std::string& result) const {
    if (log_) log_(fmt::format("node \"{}\": {} is not built in; {}", node.label(), node.op_type, result));
  }

  onnx::Model& model_;
  const Log& log_;
  std::set<std::string> notes_;
};

// An engine's settings are JSON, which a file's name need not suit.
std::string ascii_name(const std::string& path) {
  std::string name = std::filesystem::path(path).filename();
  std::ranges::replace_if(name, [](unsigned char byte) { return byte >= 0x80; }, '?');
  return name;
}

}  // namespace

std::vector<std::string> link_plugins(onnx::Model& model, const Log& log) { return Linker(model, log).run(); }

onnx::Model linked(onnx::Model model) {
  link_plugins(model);
  return model;
}

std::vector<plugins::Need> plugins_needed(const onnx::Model& model) {
  std::vector<plugins::Need> needs;
  const auto add = [&](const onnx::Node& node) {
    if (lower::find_function(model, node) != nullptr) return;
    const auto kernel = plugins::find_kernel(plugins::key_of(node));
    if (kernel && !std::ranges::contains(needs, kernel->key, &plugins::Need::key))
      needs.push_back({kernel->key, ascii_name(kernel->source)});
  };
  for_each_custom(model.graph.nodes, add);
  for (const onnx::Function& function : model.functions) for_each_custom(function.nodes, add);
  return needs;
}

void check_plugins(const std::vector<plugins::Need>& needs, const Log& log) {
  std::vector<std::string> missing;
  for (const auto& [key, library] : needs) {
    const auto kernel = plugins::find_kernel(key);
    if (log)
      log(fmt::format("the engine needs {}: found {}", key.text(), kernel ? describe(*kernel) : "none"));
    if (kernel) continue;
    missing.push_back(fmt::format("the engine needs the plugin {}, which came from {} and is not loaded.{}",
                                  key.text(), library, plugins::near_misses(key)));
  }
  if (!missing.empty()) unsupported("{}\n{}", join(missing, "\n"), plugins::kHowToLoad);
}

}  // namespace tempra::engine
