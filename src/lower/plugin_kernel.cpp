#include "lower/plugin_kernel.h"

#include "lower/support.h"
#include "plugins/kernel.h"

namespace tempra::lower {

Items call_plugin_kernel(const onnx::Node& source, Scope::State& scope, const Items& inputs) {
  const Node n(source, scope, inputs);
  plugins::KernelNode node{.plugin = plugins::find_kernel(plugins::key_of(source)),
                           .output_count = n.output_count(),
                           .elements = [&](std::size_t i) { return n.dims(i); }};
  ensure(node.plugin != nullptr, "a plugin has gone");
  for (const onnx::Attribute& attribute : source.attributes) {
    if (const onnx::Attribute* given = scope.resolve(&attribute))
      node.attributes.push_back({attribute.name, given->value});
  }
  for (std::size_t i = 0; i < n.input_count(); ++i)
    node.inputs.push_back(n.has_input(i) ? std::optional(n.input(i)) : std::nullopt);
  return items_of(plugins::add_call(scope.builder, node));
}

}  // namespace tempra::lower
