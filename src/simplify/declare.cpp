#include "simplify/declare.h"

#include <algorithm>
#include <utility>

#include "simplify/names.h"

namespace tempra::simplifier {
namespace {

/// Names open lengths: by their formula in the inputs' axes where that is short, and otherwise by a number.
class AxisNames {
 public:
  void name_input(Symbol symbol, const std::string& hint) {
    symbols_[symbol] = bind(Dim::symbol(symbol), unused_name(hint, lengths_));
  }

  const std::string& of(const Dim& length) {
    if (const auto known = names_.find(length); known != names_.end()) return known->second;
    constexpr std::size_t kLongest = 60;
    bool from_inputs = true;
    const std::string formula = length.to_string([&](Symbol symbol) {
      from_inputs &= symbols_.contains(symbol);
      return from_inputs ? symbols_[symbol] : std::string();
    });
    const bool readable = from_inputs && formula.size() <= kLongest;
    return bind(length, unused_name(readable ? formula : fmt::format("size_{}", ++numbered_), lengths_));
  }

  /// Gives the length a second name, unless that one stands for another length.
  bool claim(const std::string& name, const Dim& length) {
    return !name.empty() && lengths_.try_emplace(name, length).first->second == length;
  }

 private:
  const std::string& bind(const Dim& length, const std::string& name) {
    lengths_.emplace(name, length);
    return names_[length] = name;
  }

  std::map<Symbol, std::string> symbols_;
  std::map<Dim, std::string, ByForm> names_;
  std::unordered_map<std::string, Dim> lengths_;
  int numbered_ = 0;
};

class Declarer {
 public:
  explicit Declarer(const Sweep& sweep) : sweep_(sweep) {}

  void name_inputs(onnx::Graph& graph) {
    for (onnx::ValueInfo& info : graph.inputs) {
      const ir::Value given = value(info.name);
      for (int i = 0; given && i < given.rank(); ++i) {
        const std::optional<Symbol> symbol = given.shape()[i].as_symbol();
        if (!symbol) continue;
        std::string& name = (*info.shape)[i].name;
        names_.name_input(*symbol, name.empty() ? fmt::format("{}_{}", info.name, i) : name);
        if (name.empty()) name = names_.of(given.shape()[i]);
      }
    }
  }

  void declare_results(onnx::Graph& graph) {
    std::unordered_map<std::string, onnx::ValueInfo> old;
    for (onnx::ValueInfo& info : std::exchange(graph.value_infos, {}))
      old.emplace(info.name, std::move(info));
    std::unordered_set<std::string_view> outputs;
    for (const onnx::ValueInfo& output : graph.outputs) outputs.insert(output.name);
    for (const Node& node : graph.nodes) {
      for (const std::string& name : node.outputs) {
        const auto hint = old.find(name);
        if (outputs.contains(name) || (!value(name) && hint == old.end())) continue;
        graph.value_infos.push_back(hint == old.end() ? onnx::ValueInfo{name} : std::move(hint->second));
        declare(graph.value_infos.back(), false);
      }
    }
  }

  /// Leaves the declaration as it is if the value is not known.
  void declare(onnx::ValueInfo& info, bool keep_names) {
    const ir::Value known = value(info.name);
    if (!known || !info.other_type.empty()) return;
    info.dtype = known.dtype();
    if (!info.shape || std::ssize(*info.shape) != known.rank()) info.shape.emplace(known.rank());
    for (int i = 0; i < known.rank(); ++i) {
      const Dim& length = known.shape()[i];
      onnx::Axis& axis = (*info.shape)[i];
      axis.length = length.is_constant() ? std::optional(length.value()) : std::nullopt;
      if (axis.length) {
        axis.name.clear();
      } else if (const std::string& name = names_.of(length);
                 !keep_names || !names_.claim(axis.name, length)) {
        axis.name = name;
      }
    }
  }

 private:
  ir::Value value(const std::string& name) const {
    const auto found = sweep_.facts.find(name);
    return found == sweep_.facts.end() ? ir::Value() : found->second.value;
  }

  const Sweep& sweep_;
  AxisNames names_;
};

}  // namespace

std::vector<std::optional<ir::Type>> input_types(const onnx::Graph& graph, ir::Builder& builder) {
  std::vector<std::optional<ir::Type>> types(graph.inputs.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    const onnx::ValueInfo& info = graph.inputs[i];
    if (!info.dtype || !info.shape) continue;
    types[i] = ir::Type{*info.dtype};
    for (const onnx::Axis& axis : *info.shape) {
      types[i]->shape.push_back(axis.length ? Dim(*axis.length) : Dim::symbol(builder.new_symbol()));
    }
  }
  return types;
}

void declare_shapes(onnx::Graph& graph, const Sweep& sweep) {
  Declarer declarer(sweep);
  declarer.name_inputs(graph);
  for_each_graph(graph, [&](onnx::Graph& each) {
    declarer.declare_results(each);
    if (&each == &graph) return;
    for (onnx::ValueInfo& output : each.outputs) declarer.declare(output, false);
  });
  for (onnx::ValueInfo& output : graph.outputs) declarer.declare(output, true);
}

}  // namespace tempra::simplifier
