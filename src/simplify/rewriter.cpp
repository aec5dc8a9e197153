#include "simplify/rewriter.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/dtype.h"
#include "ir/reference.h"
#include "simplify/names.h"
#include "simplify/rules.h"

namespace tempra::simplifier {

Sweep::Sweep(const onnx::Model& source, bool refuse_invalid) : model(source), strict(refuse_invalid) {
  if (const auto standard = model.opsets.find(""); standard != model.opsets.end()) opset = standard->second;
  std::size_t weights = 0;
  facts.reserve(2 * model.graph.nodes.size() + model.graph.initializers.size());
  for_each_graph(model.graph, [&](const onnx::Graph& graph) {
    for_each_definition(graph, [&](const std::string& name) { facts.try_emplace(name); });
    for (const onnx::Initializer& initializer : graph.initializers) weights += initializer.value.byte_size();
    for (const onnx::ValueInfo& output : graph.outputs) ++facts[output.name].uses;
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.inputs) facts[name].uses += name.empty() ? 0 : 1;
    }
  });
  allowance = std::max<std::size_t>(8192, weights / 1000);
}

bool ByContents::operator()(const Tensor& a, const Tensor& b) const {
  if (a.dtype() != b.dtype()) return a.dtype() < b.dtype();
  if (a.shape() != b.shape()) return a.shape() < b.shape();
  return a.data() != b.data() && a.size() > 0 && std::memcmp(a.data(), b.data(), a.byte_size()) < 0;
}

Rewriter::Rewriter(Sweep& sweep, onnx::Graph& graph, const Rewriter* outer)
    : sweep_(sweep),
      graph_(graph),
      id_(sweep.graphs++),
      scope_(sweep.builder, sweep.model, outer == nullptr ? nullptr : &outer->scope_) {}

const Fact& Rewriter::fact(const std::string& name) const {
  static const Fact nothing;
  const auto found = sweep_.facts.find(name);
  return found == sweep_.facts.end() ? nothing : found->second;
}

const Dims* Rewriter::shape(const std::string& name) const {
  const ir::Value known = value(name);
  return known ? &known.shape() : nullptr;
}

const Tensor* Rewriter::constant(const std::string& name) const {
  const std::optional<Tensor>& tensor = fact(name).constant;
  return tensor ? &*tensor : nullptr;
}

std::optional<Ints> Rewriter::integers(const std::string& name) const {
  const Tensor* tensor = constant(name);
  if (tensor == nullptr || !is_integer(tensor->dtype())) return std::nullopt;
  return to_integers(*tensor);
}

std::optional<double> Rewriter::uniform(const std::string& name) const {
  ir::Value x = value(name);
  const auto only_moves = [](const ir::Node* node) {
    return node != nullptr && node->is<ir::Broadcast, ir::Reshape, ir::Transpose, ir::Slice>();
  };
  for (int steps = 0; x && steps < 16 && only_moves(x.producer()); ++steps) x = x.operand(0);
  if (!x || x.producer() == nullptr || !x.producer()->is<ir::Constant>()) return std::nullopt;
  const Tensor& tensor = x.producer()->as<ir::Constant>()->value;
  if (tensor.size() == 0 || is_coded(tensor.dtype())) return std::nullopt;
  const std::size_t width = size_of(tensor.dtype());
  const auto* bytes = static_cast<const char*>(tensor.data());
  if (std::memcmp(bytes, bytes + width, tensor.byte_size() - width) != 0) return std::nullopt;
  return to_doubles(ir::aligned(Tensor(tensor.dtype(), {}, tensor.data())))[0];
}

const Node* Rewriter::producer(const std::string& name) const {
  const Fact& known = fact(name);
  return known.graph == id_ ? known.producer : nullptr;
}

const Node* Rewriter::sole_producer(const std::string& name) const {
  const Node* node = producer(name);
  return node != nullptr && node->outputs.size() == 1 && uses(name) == 1 ? node : nullptr;
}

std::optional<Ints> Rewriter::list(const Node& node, std::size_t position, std::string_view name) const {
  return input(node, position).empty() ? attribute(node, name, Ints{}) : integers(node.inputs[position]);
}

void Rewriter::define(const std::string& name, ir::Value value) {
  scope_.define(name, value);
  Fact& known = sweep_.facts[name];
  known.value = value;
  known.lowered = true;
}

void Rewriter::define_constant(onnx::Initializer initializer) {
  Fact& known = sweep_.facts[initializer.name];
  known.graph = id_;
  if (initializer.other_type.empty()) {
    define(initializer.name, sweep_.builder.constant(initializer.value));
    const auto [equal, is_first] = pool_.emplace(initializer.value, initializer.name);
    if (!is_first) return alias(initializer.name, equal->second);
    known.constant = initializer.value;
  }
  graph_.initializers.push_back(std::move(initializer));
}

std::string Rewriter::add_constant(const Tensor& tensor, const std::string& hint) {
  if (const auto equal = pool_.find(tensor); equal != pool_.end()) return equal->second;
  std::string name = unused_name(hint, sweep_.facts);
  define_constant({name, tensor});
  return name;
}

std::string Rewriter::add_node(Node node, const std::string& hint) {
  std::string name = unused_name(hint, sweep_.facts);
  node.outputs = {name};
  retain(node.inputs);
  retain(node.outputs);  // or the rules would take it for dead
  visit(std::move(node));
  if (const std::string& target = fact(name).alias; !target.empty()) name = target;
  --sweep_.facts[name].uses;
  return name;
}

void Rewriter::add_list(Node& node, std::string_view name, const Ints& values, int since) {
  if (opset() < since) return set_attribute(node, name, values);
  node.inputs.push_back(add_constant(vector_tensor(values), fmt::format("{}_{}", node.outputs[0], name)));
}

void Rewriter::alias(const std::string& name, const std::string& target) {
  Fact& old = sweep_.facts[name];
  old.alias = target;
  sweep_.facts[target].uses += std::exchange(old.uses, 0);
}

bool Rewriter::replace(Node& node, const std::vector<std::string>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    sweep_.facts[node.outputs[i]].graph = id_;
    alias(node.outputs[i], values[i]);
  }
  node = {};
  return true;
}

bool Rewriter::replace_by_constants(Node& node, std::vector<onnx::Initializer> values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i].name = node.outputs[i];
    if (uses(values[i].name) > 0) define_constant(std::move(values[i]));
  }
  node = {};
  return true;
}

void Rewriter::retain(const std::vector<std::string>& names) {
  for (const std::string& name : names) sweep_.facts[name].uses += name.empty() ? 0 : 1;
}

void Rewriter::release(std::vector<std::string> names) {
  const auto is_unread = [&](const std::string& name) { return uses(name) == 0; };
  while (!names.empty()) {
    const std::string name = std::move(names.back());
    names.pop_back();
    if (name.empty() || --sweep_.facts[name].uses > 0) continue;
    const Node* node = producer(name);
    if (node == nullptr || !std::ranges::all_of(node->outputs, is_unread)) continue;
    // Without its producer, no rule brings the dead node back.
    for (const std::string& output : node->outputs) sweep_.facts[output].producer = nullptr;
    names.append_range(node->inputs);
  }
}

void Rewriter::lower(const Node& node) {
  const auto is_known = [&](const std::string& name) { return name.empty() || fact(name).lowered; };
  bool lowered = std::ranges::all_of(node.inputs, is_known);
  try {
    if (lowered) scope_.lower(node);
  } catch (const UnsupportedError&) {
    lowered = false;
  } catch (const Error&) {
    // A subgraph may merely have read the result of a node that was not lowered.
    if (sweep_.strict && id_ == 0 && (sweep_.all_lowered || !has_subgraphs(node))) throw;
    lowered = false;
  }
  sweep_.all_lowered &= lowered;
  if (!lowered) return;
  const bool opaque = is_opaque(node, sweep_);
  for (const std::string& name : node.outputs) {
    if (name.empty()) continue;
    Fact& known = sweep_.facts[name];
    known.lowered = true;
    known.value = scope_.find(name).value_or(ir::Value());
    if (opaque && known.value) define(name, sweep_.builder.input(known.value.type()));
  }
}

void Rewriter::apply_rules(Node& node) {
  const auto applies = [&](Rule rule) {
    try {
      return rule(*this, node);
    } catch (const Error&) {
      return false;  // whoever runs the model will report the invalid node
    }
  };
  while (!node.op_type.empty() && !node.outputs.empty()) {
    std::vector<std::string> old_inputs = node.inputs;
    // An Identity in front of an output comes back in each sweep, and so is no progress.
    const bool is_progress = !is(node, "Identity");
    if (std::ranges::none_of(kRules, applies)) return;
    sweep_.changed |= is_progress;
    retain(node.inputs);
    release(std::move(old_inputs));
  }
}

void Rewriter::visit(Node node) {
  for (std::string& name : node.inputs) {
    if (const std::string& target = fact(name).alias; !target.empty()) name = target;
  }
  if (inline_branch(node)) return;
  lower(node);
  visit_subgraphs(node);
  apply_rules(node);
  if (node.op_type.empty()) return;
  const Node& kept = nodes_.emplace_back(std::move(node));
  for (const std::string& name : kept.outputs) {
    if (name.empty()) continue;
    Fact& known = sweep_.facts[name];
    known.graph = id_;
    known.producer = &kept;
  }
}

// An output whose node has gone lends its name to the value that took its place, or is a copy of that.
void Rewriter::restore_outputs() {
  std::unordered_set<std::string> pinned;
  for (const onnx::ValueInfo& info : graph_.inputs) pinned.insert(info.name);
  for (const onnx::ValueInfo& info : graph_.outputs) pinned.insert(info.name);
  Renaming renaming;
  for (onnx::ValueInfo& output : graph_.outputs) {
    Fact& known = sweep_.facts[output.name];
    if (known.alias.empty()) continue;
    if (known.graph >= 0 && known.graph < id_) {
      output.name = known.alias;  // it belongs to a graph around this one
      continue;
    }
    const std::string target = std::exchange(known.alias, {});
    if (fact(target).graph == id_ && pinned.insert(target).second) {
      renaming[target] = output.name;
    } else {
      graph_.nodes.push_back({.op_type = "Identity", .inputs = {target}, .outputs = {output.name}});
    }
  }
  std::erase_if(graph_.value_infos,
                [&](const onnx::ValueInfo& info) { return renaming.contains(info.name); });
  rename_values(graph_, renaming);
}

void Rewriter::run(const std::vector<std::optional<ir::Type>>& inputs) {
  for (std::size_t i = 0; i < std::min(inputs.size(), graph_.inputs.size()); ++i) {
    if (inputs[i]) define(graph_.inputs[i].name, sweep_.builder.input(*inputs[i]));
  }
  for (onnx::Initializer& initializer : std::exchange(graph_.initializers, {})) {
    define_constant(std::move(initializer));
  }
  if (std::ranges::any_of(graph_.nodes, has_subgraphs)) {
    for (const Node& node : graph_.nodes) node_names_.insert(node.name);
  }
  for (Node& node : graph_.nodes) visit(std::move(node));
  graph_.nodes.assign(std::make_move_iterator(nodes_.begin()), std::make_move_iterator(nodes_.end()));
  restore_outputs();
}

}  // namespace tempra::simplifier
