#include "lower/lower.h"

#include <algorithm>

#include "lower/scope.h"

namespace tempra::lower {
namespace {

std::vector<Symbol> open_lengths(const Options& options) {
  std::vector<Symbol> symbols;
  for (const Type& type : options.inputs) {
    for (const Dim& length : type.shape) length.collect_symbols(symbols);
  }
  return symbols;
}

void refuse_unsupported(const onnx::Model& model) {
  std::string message;
  for (const std::string& sentence : unsupported_nodes(model))
    message += (message.empty() ? "" : "\n") + sentence;
  if (!message.empty()) throw UnsupportedError(message);
}

Values lower_graph(Builder& builder, const onnx::Model& model, const Options& options) {
  const auto context = std::make_shared<Context>(Context{model, {}, options.precision, options.fp32_layers});
  Scope::State scope{builder, context};
  const std::vector<const onnx::ValueInfo*> inputs = onnx::required_inputs(model.graph);
  ensure(inputs.size() == options.inputs.size(), "each input of the model needs a type");
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i]->name;
    const Value input = builder.input(options.inputs[i]);
    scope.names[name] = options.known.contains(name) ? builder.constant(options.known.at(name)) : input;
    context->inputs.emplace_back(name, input);
  }
  if (options.entropy) context->entropy = builder.input({DType::I64, {2}});
  scope.define_initializers(model.graph);

  Values outputs;
  for (const Item& item : scope.lower(model.graph.nodes, names_of(model.graph.outputs))) {
    if (!std::holds_alternative<Value>(item)) {
      unsupported("the output \"{}\" is not a tensor. Sequences and optionals must stay inside the graph.",
                  model.graph.outputs[outputs.size()].name);
    }
    outputs.push_back(std::get<Value>(item));
  }
  return outputs;
}

}  // namespace

Graph lower_model(const onnx::Model& model, const Options& options) {
  refuse_unsupported(model);
  const std::vector<Symbol> symbols = open_lengths(options);
  Builder builder(symbols.empty() ? 0 : std::ranges::max(symbols) + 1);
  try {
    return builder.finish(lower_graph(builder, model, options));
  } catch (const NeedsInputs& error) {
    const auto is_known = [&](const std::string& name) { return options.known.contains(name); };
    // Asking again for what is already known would never end.
    if (symbols.empty() && std::ranges::all_of(error.inputs(), is_known))
      throw UnsupportedError(error.what());
    throw;
  }
}

}  // namespace tempra::lower
