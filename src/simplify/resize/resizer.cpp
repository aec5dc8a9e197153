#include "simplify/resize/resizer.h"

#include <algorithm>

#include "core/dtype.h"
#include "simplify/names.h"
#include "simplify/nodes.h"
#include "simplify/simplify.h"

namespace tempra::simplifier {

/// What a change of shapes means for the axes that the file has fixed.
struct Resizer::Request {
  Opening opening;
  /// The new lengths of those that stay fixed.
  Sizes lengths;
  /// The symbol of each axis of each input, or -1.
  std::vector<Symbol> key;
};

namespace {

/// Whatever the file says of the shapes of results no longer holds.
void forget_shapes(onnx::Graph& graph) {
  const auto forget = [](onnx::ValueInfo& info) {
    if (!info.shape) return;
    for (onnx::Axis& axis : *info.shape) axis.length.reset();
  };
  for_each_graph(graph, [&](onnx::Graph& each) {
    std::ranges::for_each(each.value_infos, forget);
    std::ranges::for_each(each.outputs, forget);
    if (&each != &graph) std::ranges::for_each(each.inputs, forget);
  });
}

void declare_inputs(onnx::Model& model, const Opening& opening, const Sizes& sizes) {
  for (std::size_t i = 0; i < opening.inputs.size(); ++i) {
    if (!opening.inputs[i]) continue;
    std::vector<onnx::Axis>& axes = model.graph.inputs[i].shape.emplace();
    for (const std::int64_t length : evaluate(opening.inputs[i]->shape, sizes)) axes.push_back({length});
  }
}

/// Throws if the model takes no other length along the axis. One size cannot show that: anchors for 240x320
/// have the right shape for 320x240 too.
void refuse_if_tied(const onnx::Model& model, const Opening& opening, Symbol symbol) {
  const std::int64_t native = opening.native.at(symbol);
  std::string reason;
  for (const std::int64_t probe : {native + 256, native * 2}) {
    Sizes sizes = opening.native;
    sizes[symbol] = probe;
    onnx::Model trial = model;
    declare_inputs(trial, opening, sizes);
    try {
      simplify_or_refuse(std::move(trial));
      return;
    } catch (const Error& error) {
      reason = error.what();
    }
  }
  fail("the model is tied to {0} = {1}. With {0} = {2}, {3}", opening.names[symbol], native, native * 2,
       reason);
}

void refuse_doubts(const OpenModel& open, const Opening& opening, const Sizes& lengths) {
  for (const auto& [node, readings] : open.doubts) {
    for (const Dim& other : readings) {
      if (other.substitute(lengths) == readings[0].substitute(lengths)) continue;
      fail("node \"{}\" (Resize) has a length that may stand for {} or for {}, which can differ", node,
           opening.text(readings[0]), opening.text(other));
    }
  }
}

}  // namespace

Resizer::Resizer(onnx::Model model) : model_(std::move(model)) {
  drop_initialized_inputs(model_);
  make_names_unique(model_.graph);
  remove_dead(model_.graph);
}

Resizer::Request Resizer::request_for(const Declarations& wanted) const {
  Request request;
  // Axes that change alike, as those of a stereo pair do, share a symbol.
  std::map<std::tuple<std::size_t, std::int64_t, std::optional<std::int64_t>>, Symbol> symbols;
  for (const onnx::ValueInfo& input : inputs()) {
    std::optional<ir::Type>& type = request.opening.inputs.emplace_back();
    const auto given = wanted.find(input.name);
    if (!input.dtype || (!input.shape && given == wanted.end())) continue;
    const std::vector<onnx::Axis>& axes = given == wanted.end() ? *input.shape : given->second;
    if (input.shape && input.shape->size() != axes.size()) {
      fail("input \"{}\" has {} axes, not {}", input.name, input.shape->size(), axes.size());
    }
    type = ir::Type{*input.dtype};
    for (std::size_t i = 0; i < axes.size(); ++i) {
      const std::optional<std::int64_t> native = input.shape ? (*input.shape)[i].length : std::nullopt;
      if (!native || native == axes[i].length) {
        // The file takes care of an axis that is open already, so any length of it serves.
        type->shape.emplace_back(axes[i].length.value_or(i == 0 ? 1 : 256));
        request.key.push_back(-1);
        continue;
      }
      const auto [entry, is_new] = symbols.try_emplace({i, *native, axes[i].length}, symbols.size());
      const Symbol symbol = entry->second;
      if (is_new)
        request.opening.names.push_back(axes[i].name.empty() ? fmt::format("{}[{}]", input.name, i)
                                                             : axes[i].name);
      request.opening.native[symbol] = *native;
      if (axes[i].length) request.lengths[symbol] = *axes[i].length;
      type->shape.push_back(Dim::symbol(symbol));
      request.key.push_back(symbol);
    }
  }
  return request;
}

OpenModel Resizer::open(const Request& request) const {
  if (request.opening.native.empty()) return {model_};
  OpenModel result = open_axes(model_, request.opening);
  forget_shapes(result.model.graph);
  for (const auto& entry : request.opening.native) refuse_if_tied(result.model, request.opening, entry.first);
  return result;
}

onnx::Model Resizer::resized(const Declarations& wanted) {
  const Request request = request_for(wanted);
  auto found = opened_.find(request.key);
  try {
    if (found == opened_.end()) found = opened_.emplace(request.key, open(request)).first;
    refuse_doubts(found->second, request.opening, request.lengths);
  } catch (const Error& error) {
    fail("{}. Export the model again at the size that you need", error.what());
  }
  for (const std::string& rewrite : found->second.rewrites) {
    if (!std::ranges::contains(rewrites_, rewrite)) rewrites_.push_back(rewrite);
  }
  onnx::Model model = found->second.model;
  for (onnx::ValueInfo& input : model.graph.inputs) {
    if (const auto given = wanted.find(input.name); given != wanted.end()) input.shape = given->second;
  }
  return model;
}

}  // namespace tempra::simplifier
