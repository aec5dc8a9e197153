#include "simplify/resize/open_axes.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>
#include <utility>

#include "ir/build_ops.h"
#include "simplify/names.h"
#include "simplify/resize/baked.h"
#include "simplify/resize/relation.h"

namespace tempra::simplifier {
namespace {

/// `entry`, a length at the native size, at any size.
Dim scaled(Dim entry, const Factors& factors) {
  for (const Factor& factor : factors) entry = floor_div(entry * factor.length, factor.native);
  return entry;
}

/// Lowers the main graph with the axes open, and mends each Reshape and Resize before it is lowered.
class Opener {
 public:
  Opener(onnx::Model model, const Opening& opening)
      : result_{std::move(model)},
        opening_(opening),
        builder_(static_cast<Symbol>(opening.names.size())),
        scope_(builder_, result_.model),
        relations_(opening.native) {}

  OpenModel run() {
    onnx::Graph& graph = result_.model.graph;
    for_each_graph(graph, [&](const onnx::Graph& each) {
      for_each_definition(each, [&](const std::string& name) { names_.insert(name); });
    });
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      if (!opening_.inputs[i]) unknown_.insert(graph.inputs[i].name);
      if (!opening_.inputs[i]) continue;
      scope_.define(graph.inputs[i].name, builder_.input(*opening_.inputs[i]));
      note_lengths(graph.inputs[i].name);
    }
    for (const onnx::Initializer& initializer : graph.initializers) {
      if (!initializer.other_type.empty()) unknown_.insert(initializer.name);
      scope_.define(initializer.name, builder_.constant(initializer.value));
    }
    for (Node& node : std::exchange(graph.nodes, {})) {
      for_each_read(node, [&](const std::string& name) { flush(name, &node); });
      // A Resize waits for its first reader, whose other operand may tell the size that is meant.
      if (is(node, "Resize") && !input(node, 3).empty() && !node.outputs.empty()) {
        waiting_.emplace(std::string(node.outputs[0]), std::move(node));
      } else {
        visit(std::move(node), nullptr);
      }
    }
    while (!waiting_.empty()) flush(waiting_.begin()->first, nullptr);
    return std::move(result_);
  }

 private:
  /// An axis of an earlier tensor.
  struct Source {
    std::string tensor;
    int axis;
  };

  void flush(const std::string& name, const Node* reader) {
    if (auto entry = waiting_.extract(name)) visit(std::move(entry.mapped()), reader);
  }

  void visit(Node node, const Node* reader) {
    bool known = true;
    for_each_read(node, [&](const std::string& name) { known &= !unknown_.contains(name); });
    const bool resizes = is(node, "Resize") && !input(node, 3).empty();
    if (!known && (is(node, "Reshape") || resizes)) {
      fail("node \"{}\" ({}) may hold the model's own size, but its input's shape is not known: {}",
           node.label(), node.op_type, why_unknown_);
    }
    if (known && is(node, "Reshape", "Flatten")) mend_reshape(node);
    if (known && resizes) mend_resize(node, reader);
    try {
      if (known) scope_.lower(node);
    } catch (const UnsupportedError& error) {
      known = false;
      why_unknown_ = error.what();
    }
    if (known) refuse_baked_positions(node, scope_, opening_.native);
    for (const std::string& name : node.outputs) {
      if (known) note_lengths(name);
      if (!known) unknown_.insert(name);
    }
    result_.model.graph.nodes.push_back(std::move(node));
  }

  void note_lengths(const std::string& name) {
    const std::optional<ir::Value> value = scope_.find(name);
    for (int axis = 0; value && axis < value->rank(); ++axis) {
      const Dim& length = value->shape()[axis];
      if (length.is_constant()) continue;
      sources_.try_emplace(length, Source{name, axis});
      if (const auto native = native_length(length, opening_.native)) {
        lengths_at_[{value->rank(), axis, *native}].insert(length);
      }
    }
  }

  /// The elements of a list of lengths, if they depend on nothing but the input's size.
  std::optional<Dims> lengths_in(const std::string& name) const {
    const std::optional<ir::Value> value = scope_.find(name);
    std::optional<Dims> lengths = value ? builder_.known_dims(*value) : std::nullopt;
    return lengths && is_constant(substitute(*lengths, opening_.native)) ? lengths : std::nullopt;
  }

  /// The shape of the node's result at the native size.
  Shape native_result(const Node& node, ir::Value data, const Dims& target) {
    lower::Scope native(builder_, result_.model);
    native.define(node.inputs[0], builder_.input({data.dtype(), substitute(data.shape(), opening_.native)}));
    if (!input(node, 1).empty())
      native.define(node.inputs[1], builder_.dims(substitute(target, opening_.native)));
    native.lower(node);
    return evaluate(native.find(node.outputs.at(0)).value_or(data).shape());
  }

  void mend_reshape(Node& node) {
    const std::optional<ir::Value> data = scope_.find(input(node, 0));
    if (!data || node.outputs.empty() || is_constant(data->shape())) return;
    if (!is_constant(substitute(data->shape(), opening_.native))) return;
    const bool flattens = is(node, "Flatten");
    const std::optional<Dims> target = flattens ? Dims{-1, -1} : lengths_in(input(node, 1));
    if (!target) return;
    const Shape to = native_result(node, *data, *target);
    const auto factors = relations_.relate(data->shape(), *target, to);
    if (flattens) return;
    if (!factors) {
      fail(
          "node \"{}\" (Reshape) turns {} into {}, and the file does not tell which of those lengths would "
          "change",
          node.label(), text(data->shape()), text(*target));
    }
    rewrite(node, 1, *target, *factors);
  }

  /// The length that the reader's other operand has along the axis, if the two must agree there.
  std::optional<Dim> partner_length(const Node* reader, int rank, int axis, std::int64_t native) const {
    if (reader == nullptr || !is(*reader, "Add", "Sub", "Mul", "Div", "Sum", "Max", "Concat"))
      return std::nullopt;
    if (is(*reader, "Concat") && ir::normalize_axis(integer(*reader, "axis", 1), rank) == axis)
      return std::nullopt;
    for (const std::string& name : reader->inputs) {
      const std::optional<ir::Value> other = scope_.find(name);
      if (other && other->rank() == rank && native_length(other->dim(axis), opening_.native) == native) {
        return other->dim(axis);
      }
    }
    return std::nullopt;
  }

  /// What a Resize's constant length may stand for: another tensor's length, or a multiple of its input's.
  Factors readings(ir::Value data, int axis, std::int64_t length, const Node* reader) {
    const std::optional<std::int64_t> own = native_length(data.dim(axis), opening_.native);
    if (data.dim(axis) == length) return {};
    if (const auto partner = partner_length(reader, data.rank(), axis, length)) return {{*partner, length}};
    Factors found;
    for (const Dim& other : lengths_at_[{data.rank(), axis, length}]) found.push_back({other, length});
    if (own > 0 && (length % *own == 0 || *own % length == 0)) found.push_back({data.dim(axis), *own});
    return found;
  }

  void mend_resize(Node& node, const Node* reader) {
    const std::optional<ir::Value> data = scope_.find(node.inputs[0]);
    const std::optional<Dims> sizes = lengths_in(node.inputs[3]);
    const Ints axes = attribute(node, "axes", Ints{});
    if (!data || !sizes || std::ssize(*sizes) != (axes.empty() ? data->rank() : std::ssize(axes))) return;
    std::vector<Factors> factors(sizes->size());
    for (int i = 0; i < std::ssize(*sizes); ++i) {
      const Dim& size = (*sizes)[i];
      if (!size.is_constant() || size.value() < 1) continue;
      const int axis = ir::normalize_axis(axes.empty() ? i : axes[i], data->rank());
      const Factors all = readings(*data, axis, size.value(), reader);
      if (all.empty() && native_length(data->dim(axis), opening_.native)) {
        fail(
            "node \"{}\" (Resize) turns {} into {}, and the file does not tell how that follows from the "
            "input's size",
            node.label(), text(data->shape()), text(*sizes));
      }
      if (all.empty()) continue;
      factors[i] = {all[0]};
      OpenModel::Doubt doubt{node.label()};
      for (const Factor& reading : all) {
        const Dim length = scaled(size, {reading});
        if (!std::ranges::contains(doubt.readings, length)) doubt.readings.push_back(length);
      }
      if (doubt.readings.size() > 1) result_.doubts.push_back(std::move(doubt));
    }
    rewrite(node, 3, *sizes, factors);
  }

  /// Makes the node compute those entries of its input `position` that are constant but have factors.
  void rewrite(Node& node, std::size_t position, const Dims& entries, const std::vector<Factors>& factors) {
    Dims mended = entries;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (entries[i].is_constant() && entries[i].value() > 0) mended[i] = scaled(entries[i], factors[i]);
    }
    if (mended == entries) return;
    if (result_.model.opsets[""] < 7)
      unsupported("node \"{}\": changing a size needs opset 7 or later", node.label());
    hint_ = node.outputs[0] + "_lengths";
    std::vector<std::string> parts;
    for (int i = 0; i < std::ssize(entries); ++i) {
      // The old entry stays in the formula, since it may follow an axis that was open all along.
      parts.push_back(emit("Gather", {node.inputs[position], constant(i)}));
      if (mended[i] == entries[i]) continue;
      std::int64_t rest = entries[i].value();
      for (const Factor& factor : factors[i]) {
        parts.back() = emit_scaled(parts.back(), factor, rest % factor.native == 0);
        rest /= std::gcd(rest, factor.native);
      }
    }
    node.inputs[position] = emit("Concat", parts, {{"axis", std::int64_t{0}}});
    result_.rewrites.push_back(fmt::format("node \"{}\" ({}): {} becomes {}", node.label(), node.op_type,
                                           text(entries), text(mended)));
  }

  /// Dividing first, where that is exact, leaves only one product after folding.
  std::string emit_scaled(const std::string& entry, const Factor& factor, bool divides) {
    const Source source = sources_.at(factor.length);
    const std::string length = emit("Gather", {emit("Shape", {source.tensor}), constant(source.axis)});
    if (divides) return emit("Mul", {emit("Div", {entry, constant(factor.native)}), length});
    return emit("Div", {emit("Mul", {entry, length}), constant(factor.native)});
  }

  std::string fresh_name() {
    return *names_.insert(unused_name(fmt::format("{}_{}", hint_, ++emitted_), names_)).first;
  }

  std::string constant(std::int64_t value) {
    const auto& added = result_.model.graph.initializers.emplace_back(
        onnx::Initializer{fresh_name(), vector_tensor({value})});
    scope_.define(added.name, builder_.constant(added.value));
    return added.name;
  }

  std::string emit(const char* op_type, std::vector<std::string> inputs,
                   std::vector<onnx::Attribute> attributes = {}) {
    const Node& node = result_.model.graph.nodes.emplace_back(Node{.op_type = op_type,
                                                                   .inputs = std::move(inputs),
                                                                   .outputs = {fresh_name()},
                                                                   .attributes = std::move(attributes)});
    scope_.lower(node);
    return node.outputs[0];
  }

  std::string text(const Dims& lengths) const {
    std::string list;
    for (const Dim& length : lengths) list += (list.empty() ? "" : ", ") + opening_.text(length);
    return "[" + list + "]";
  }

  OpenModel result_;
  const Opening& opening_;
  ir::Builder builder_;
  lower::Scope scope_;
  ReshapeRelations relations_;
  std::unordered_set<std::string> names_, unknown_;
  std::string why_unknown_ = "an input declares none", hint_;
  std::size_t emitted_ = 0;
  std::map<std::string, Node> waiting_;
  std::map<Dim, Source, ByForm> sources_;
  /// The open lengths seen so far, by their tensor's rank, their axis and their native value.
  std::map<std::tuple<int, int, std::int64_t>, std::set<Dim, ByForm>> lengths_at_;
};

}  // namespace

OpenModel open_axes(onnx::Model model, const Opening& opening) {
  return Opener(std::move(model), opening).run();
}

}  // namespace tempra::simplifier
