#include <algorithm>

#include "passes/list.h"
#include "passes/term.h"

namespace tempra::passes {
namespace {

/// More parts than this would cost more code than one more step costs time.
constexpr std::size_t kMostParts = 8;

class Hoister {
 public:
  explicit Hoister(Rewriter& rewriter) : rewriter_(rewriter) {}

  Value hoist(const ir::Node& map, const Values& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto same = [&](const Value& other) { return other.same_as(inputs[i]); };
      if (rewriter_.uses(inputs[i]) != std::ranges::count_if(inputs, same)) continue;
      if (const Value result = above_concat(map, inputs, inputs[i])) return result;
      if (const Value result = above_slice(map, inputs, inputs[i])) return result;
    }
    return {};
  }

 private:
  /// Values that this pass has made count as unused.
  bool is_private(Value value) const { return rewriter_.uses(value) <= 1; }
  bool is_fixed(Value value) const { return rewriter_.builder.is_constant(before_movement(value)); }

  Value apply(const ir::Node& map, const Values& inputs) const {
    return rewriter_.builder.add(map.op, inputs, ir::Type{rewriter_.type(map).dtype, inputs[0].shape()});
  }

  /// Whether a part is computed from a slice, and so takes a step of its own anyway.
  static bool is_from_slice(Value part) {
    for (int depth = 0; depth < 4 && made_by<ir::Map>(part) != nullptr; ++depth) {
      if (part.producer()->inputs.empty()) return false;
      part = part.operand(0);
    }
    return made_by<ir::Slice>(part) != nullptr;
  }

  /// Cuts before a broadcast, so that constants can be folded.
  static Value part_of(Value x, int axis, const Dim& start, const Dims& shape) {
    const Value source = made_by<ir::Broadcast>(x) == nullptr ? x : x.operand(0);
    if (source.dim(axis) == 1) return broadcasted(source, shape);
    return broadcasted(slice(source.dim(axis) == x.dim(axis) ? source : x, axis, start, shape[axis]), shape);
  }

  Value above_concat(const ir::Node& map, const Values& inputs, Value whole) const {
    const auto* op = made_by<ir::Concat>(whole);
    if (op == nullptr || whole.producer()->inputs.size() > kMostParts) return {};
    Values parts;
    for (std::size_t i = 0; i < whole.producer()->inputs.size(); ++i) parts.push_back(whole.operand(i));
    // Any other input might be the result of a later operation, which the Map would rather join.
    const bool alone = std::ranges::all_of(inputs, [&](Value x) { return x.same_as(whole) || is_fixed(x); });
    const bool joins =
        alone && std::ranges::all_of(parts, [&](Value x) { return is_private(x) || is_fixed(x); });
    if (!joins && !std::ranges::all_of(parts, is_from_slice)) return {};
    Dim start = 0;
    for (Value& part : parts) {
      Values cut;
      for (const Value& x : inputs)
        cut.push_back(x.same_as(whole) ? part : part_of(x, op->axis, start, part.shape()));
      start = start + part.dim(op->axis);
      part = apply(map, cut);
    }
    return rewriter_.builder.add(*op, parts, rewriter_.type(map));
  }

  /// For a crop, such as that after a transposed convolution. The Map's other inputs must not vary across it.
  Value above_slice(const ir::Node& map, Values inputs, Value cropped) const {
    std::vector<const ir::Node*> slices;
    Value whole = cropped;
    for (; slices.size() < 4 && made_by<ir::Slice>(whole) != nullptr; whole = whole.operand(0)) {
      if (!is_private(whole.operand(0))) return {};
      slices.push_back(whole.producer());
    }
    if (slices.empty() || is_fixed(whole)) return {};
    for (Value& x : inputs) {
      if (x.same_as(cropped)) {
        x = whole;
        continue;
      }
      const Value source = made_by<ir::Broadcast>(x) == nullptr ? x : x.operand(0);
      for (int axis = 0; axis < x.rank(); ++axis) {
        const auto cuts = [&](const ir::Node* node) {
          return node->as<ir::Slice>()->starts[axis] != 0 || node->as<ir::Slice>()->steps[axis] != 1;
        };
        const bool is_cut = whole.dim(axis) != cropped.dim(axis) || std::ranges::any_of(slices, cuts);
        if (is_cut && source.dim(axis) != 1) return {};
      }
      x = broadcasted(source, whole.shape());
    }
    return cropped_alike(apply(map, inputs), cropped, whole);
  }

  /// `x`, cut as `cropped` is from `whole`.
  static Value cropped_alike(Value x, Value cropped, Value whole) {
    if (cropped.same_as(whole)) return x;
    x = cropped_alike(x, cropped.operand(0), whole);
    return x.builder().add(cropped.producer()->op, {x}, ir::Type{x.dtype(), cropped.shape()});
  }

  Rewriter& rewriter_;
};

}  // namespace

ir::Graph hoist_maps(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  Hoister hoister(rewriter);
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    const Value hoisted = node.is<ir::Map>() ? hoister.hoist(node, inputs) : Value();
    return hoisted ? Values{hoisted} : rewriter.copy(node, inputs);
  });
}

}  // namespace tempra::passes
