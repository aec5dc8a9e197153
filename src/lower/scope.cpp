#include "lower/scope.h"

#include <algorithm>
#include <utility>

#include "lower/branching.h"
#include "lower/plugin_kernel.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// A function's nodes are named after the one that calls it.
std::string origin_of(const onnx::Node& node, const Call* caller) {
  if (caller == nullptr) return node.label();
  return node.name.empty() ? caller->origin : caller->origin + "/" + node.name;
}

/// Stamps what is built with a node's name and precision, while it lives.
class Stamp {
 public:
  Stamp(Scope::State& scope, const onnx::Node& node)
      : scope_(scope),
        origin_(std::exchange(scope.builder.origin, origin_of(node, scope.caller))),
        precision_(scope.builder.precision),
        pinned_(scope.pinned) {
    const std::vector<std::string>& layers = scope.context->fp32_layers;
    scope.pinned = pinned_ || std::ranges::contains(layers, node.label()) ||
                   std::ranges::contains(layers, scope.builder.origin);
    scope.builder.precision = scope.pinned ? Precision::FP32 : scope.context->precision;
  }
  Stamp(const Stamp&) = delete;
  Stamp& operator=(const Stamp&) = delete;
  ~Stamp() {
    scope_.builder.origin = std::move(origin_);
    scope_.builder.precision = precision_;
    scope_.pinned = pinned_;
  }

 private:
  Scope::State& scope_;
  std::string origin_;
  Precision precision_;
  bool pinned_;
};

/// Throws the current exception again, with the node's name in front.
[[noreturn]] void blame(const onnx::Node& node) {
  const auto named = [&](const Error& error) {
    return fmt::format("node \"{}\" ({}): {}", node.label(), node.op_type, error.what());
  };
  try {
    throw;
  } catch (const NeedsInputs& error) {
    throw NeedsInputs(named(error), error.inputs());
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(named(error));
  } catch (const Error& error) {
    throw Error(named(error));
  }
}

std::string divergence_message(const onnx::Node& node) {
  return fmt::format("node \"{}\" (If): its branches give different ranks, or sequences", node.label());
}

Items run(const Operator& op, Node node) {
  return std::visit(Overloaded{[&](Items (*lowering)(Node&)) { return lowering(node); },
                               [&](Value (*lowering)(Node&)) { return Items{lowering(node)}; },
                               [&](Values (*lowering)(Node&)) { return items_of(lowering(node)); }},
                    op.lowering);
}

/// Runs a lowering with float32 in place of 16-bit floats, and narrows its results.
Items run_widened(const Operator& op, const onnx::Node& node, Scope::State& scope, Items inputs) {
  const DType type = inputs.empty() ? DType::F32 : tensor_of(inputs[0]).dtype();
  for (Item& input : inputs) {
    if (auto* value = std::get_if<Value>(&input)) *value = widened(*value);
  }
  Items results = run(op, Node(node, scope, std::move(inputs)));
  for (Item& result : results) {
    if (is_half(type) && tensor_of(result).dtype() == DType::F32) result = narrow(tensor_of(result), type);
  }
  return results;
}

}  // namespace

void Context::needs(const std::string& reason, std::optional<Value> value) const {
  std::vector<std::string> names;
  if (value && !inputs.empty()) {
    for (const int position : value->builder().inputs_behind(*value)) {
      if (position == std::ssize(inputs)) unsupported("{}, and depends on random numbers", reason);
      names.push_back(inputs[position].first);
    }
  }
  throw NeedsInputs(reason, names);
}

std::vector<std::string> names_of(const std::vector<onnx::ValueInfo>& values) {
  std::vector<std::string> names;
  for (const onnx::ValueInfo& value : values) names.push_back(value.name);
  return names;
}

const onnx::Function* find_function(const onnx::Model& model, const onnx::Node& node) {
  for (const onnx::Function& function : model.functions) {
    if (function.name == node.op_type && function.domain == node.domain &&
        function.overload == node.overload) {
      return &function;
    }
  }
  return nullptr;
}

int Scope::State::opset(std::string_view domain) const {
  const onnx::Opsets& opsets =
      caller && caller->function.opsets.contains(domain) ? caller->function.opsets : context->model.opsets;
  const auto found = opsets.find(domain);
  if (found == opsets.end()) fail("the model does not say which operator set it uses");
  return found->second;
}

const onnx::Attribute* Scope::State::resolve(const onnx::Attribute* attribute) const {
  if (attribute == nullptr || attribute->reference.empty()) return attribute;
  if (caller == nullptr) fail("the attribute {} is a reference, but not in a function", attribute->name);
  const auto found = caller->attributes.find(attribute->reference);
  return found == caller->attributes.end() ? nullptr : found->second;
}

const Item* Scope::State::find(const std::string& name) const {
  if (const auto found = names.find(name); found != names.end()) return &found->second;
  return parent ? parent->find(name) : nullptr;
}

const Item& Scope::State::at(const std::string& name) const {
  if (const Item* item = find(name)) return *item;
  for (const State* scope = this; scope != nullptr; scope = scope->parent) {
    if (!scope->unreadable.contains(name)) continue;
    unsupported("\"{}\" has the type {}, which is not supported", name, scope->unreadable.at(name));
  }
  fail("nothing defines \"{}\"", name);
}

void Scope::State::define_initializers(const onnx::Graph& graph) {
  for (const onnx::Initializer& initializer : graph.initializers) {
    if (initializer.other_type.empty()) {
      names[initializer.name] = builder.constant(initializer.value);
    } else {
      unreadable[initializer.name] = initializer.other_type;
    }
  }
}

Scope::State Scope::State::nested() const {
  constexpr int kDeepest = 100;
  if (depth >= kDeepest) fail("graphs and functions are nested more than {} deep", kDeepest);
  return {builder, context, this, caller, depth + 1, pinned, forks, trips};
}

Items Scope::State::results_of(const onnx::Node& node) {
  Items inputs;
  for (const std::string& name : node.inputs) inputs.push_back(name.empty() ? Item() : at(name));
  const Operator* op = find_operator(node);
  if (op == nullptr) {
    const onnx::Function* function = find_function(context->model, node);
    return function ? call(*function, node, inputs) : call_plugin_kernel(node, *this, inputs);
  }
  if (op->mode == Mode::Widened) return run_widened(*op, node, *this, std::move(inputs));
  return run(*op, Node(node, *this, std::move(inputs)));
}

void Scope::State::lower(const onnx::Node& node) {
  if (const auto reason = refusal(context->model, node)) throw UnsupportedError(*reason);
  const Stamp stamp(*this, node);
  try {
    Items results = results_of(node);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size())
        fail("it has {} outputs, but the operator gives {}", node.outputs.size(), results.size());
      names[node.outputs[i]] = std::move(results[i]);
    }
  } catch (const Error&) {
    blame(node);
  }
}

Items Scope::State::lower(std::span<const onnx::Node> nodes, const std::vector<std::string>& outputs) {
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    try {
      lower(nodes[i]);
    } catch (const Divergence& divergence) {
      return fork(nodes.subspan(i), outputs, divergence.condition);
    }
  }
  Items results;
  for (const std::string& name : outputs) results.push_back(at(name));
  return results;
}

// The sides of the first node, an If, diverge. If shapes or switches decide it, the engine lowers the model
// for each of their values. If data does, the remaining nodes go into both sides, whose ends usually agree
// again.
Items Scope::State::fork(std::span<const onnx::Node> nodes, const std::vector<std::string>& outputs,
                         Value condition) {
  constexpr int kMostForks = 6;
  const std::string reason = divergence_message(nodes[0]);
  const auto is_switch = [&](int position) {
    return position < std::ssize(context->inputs) && product(context->inputs[position].second.shape()) == 1;
  };
  if (forks == kMostForks || std::ranges::all_of(builder.inputs_behind(condition), is_switch)) {
    context->needs(reason, condition);
  }
  try {
    const Stamp stamp(*this, nodes[0]);
    return branch(condition, [&](bool side) {
      State rest = nested();
      ++rest.forks;
      rest.decision = {nodes.data(), side};
      return rest.lower(nodes, outputs);
    });
  } catch (const Divergence&) {
    context->needs(reason, condition);
  }
}

Items Scope::State::call(const onnx::Graph& graph, const Items& arguments, Value trip) const {
  const std::size_t required = onnx::required_inputs(graph).size();
  if (arguments.size() < required || arguments.size() > graph.inputs.size()) {
    fail("its subgraph has {} inputs, but gets {}", required, arguments.size());
  }
  State inner = nested();
  if (trip) inner.trips.push_back(trip);
  inner.define_initializers(graph);
  for (std::size_t i = 0; i < arguments.size(); ++i) inner.names[graph.inputs[i].name] = arguments[i];
  return inner.lower(graph.nodes, names_of(graph.outputs));
}

Items Scope::State::call(const onnx::Function& function, const onnx::Node& node,
                         const Items& arguments) const {
  if (arguments.size() > function.inputs.size()) {
    fail("the function has {} inputs, but gets {}", function.inputs.size(), arguments.size());
  }
  Call frame{function, {}, builder.origin};
  for (const onnx::Attribute& fallback : function.attributes) {
    if (!std::holds_alternative<std::monostate>(fallback.value)) frame.attributes[fallback.name] = &fallback;
  }
  for (const onnx::Attribute& attribute : node.attributes) {
    if (const onnx::Attribute* given = resolve(&attribute)) frame.attributes[attribute.name] = given;
  }
  State inner = nested();
  inner.parent = nullptr;
  inner.caller = &frame;
  for (std::size_t i = 0; i < function.inputs.size(); ++i) {
    inner.names[function.inputs[i]] = i < arguments.size() ? arguments[i] : Item();
  }
  return inner.lower(function.nodes, function.outputs);
}

Scope::Scope(Builder& builder, const onnx::Model& model, const Scope* parent)
    : state_(new State{builder, std::make_shared<Context>(Context{model}),
                       parent ? parent->state_.get() : nullptr}) {}

Scope::~Scope() = default;

void Scope::define(const std::string& name, Value value) { state_->names[name] = value; }

std::optional<Value> Scope::find(const std::string& name) const {
  const auto* value = std::get_if<Value>(state_->find(name));
  return value ? std::optional(*value) : std::nullopt;
}

void Scope::lower(const onnx::Node& node) {
  try {
    state_->lower(node);
  } catch (const Divergence&) {
    throw NeedsInputs(divergence_message(node), {});
  }
}

}  // namespace tempra::lower
