#include <algorithm>

#include "core/dtype.h"
#include "ir/reference.h"
#include "passes/list.h"
#include "passes/rewriter.h"

namespace tempra::passes {
namespace {

/// A result this small is computed even from next to nothing.
constexpr std::int64_t kAlwaysAffordable = 1 << 18;

bool has_constant_dims(const ir::Graph& graph, const ir::Node& node) {
  bool constant = !node.outputs.empty() && !node.is<ir::If, ir::Loop, ir::Call>();
  ir::Op op = node.op;
  ir::for_each_dim(op, [&](const Dim& dim) { constant = constant && dim.is_constant(); });
  return constant &&
         std::ranges::all_of(node.outputs, [&](auto v) { return is_constant(graph.type(v).shape); });
}

/// Decides first what is worth computing, and then computes it in one sweep that frees what it is done with.
class Folder {
 public:
  Folder(const ir::Graph& graph, const Target& target)
      : graph_(graph), target_(target), rewriter_(graph), facts_(graph.values.size()) {}

  ir::Graph run() {
    for (const ir::Node& node : graph_.nodes) classify(node);
    for (const ir::ValueId output : graph_.outputs) facts_[output].in_graph = true;
    std::for_each(graph_.nodes.rbegin(), graph_.nodes.rend(), [&](const ir::Node& node) { demand(node); });
    return rewriter_.run([&](const ir::Node& node, const Values& inputs) { return rewrite(node, inputs); });
  }

 private:
  enum class Fate : std::uint8_t {
    Runs,    ///< it is not constant, or too large
    Viewed,  ///< kernels read it from a constant at no cost
    Folded,
  };
  struct Facts {
    Fate fate = Fate::Runs;
    /// How many elements of the model's own constants it is made from.
    std::int64_t stored = 0;
    /// The half type that holds its elements exactly, if it is F32 only by a cast.
    std::optional<DType> half;
    bool in_graph = false;
    /// How many foldings still need `tensor`.
    int readers = 0;
    /// In the type `half`, if there is one.
    std::optional<Tensor> tensor;
  };

  std::int64_t count(ir::ValueId value) const { return product(graph_.type(value).shape).value(); }

  std::optional<DType> half_behind(const ir::Node& node) const {
    if (!target_.reads_half_constants || node.inputs.empty()) return std::nullopt;
    const ir::ValueId first = node.inputs[0];
    if (const auto* map = node.as<ir::Map>()) {
      const auto& code = map->expr.code;
      const bool widens = node.inputs.size() == 1 && code.size() == 2 &&
                          code[0].opcode == ir::Opcode::Input && code[1].opcode == ir::Opcode::Cast &&
                          code[1].type == DType::F32;
      return widens && is_half(code[0].type) ? std::optional(code[0].type) : std::nullopt;
    }
    const auto alike = [&](ir::ValueId input) { return facts_[input].half == facts_[first].half; };
    const bool moves = node.is<ir::Reshape, ir::Transpose, ir::Broadcast, ir::Slice, ir::Concat>();
    return moves && std::ranges::all_of(node.inputs, alike) ? facts_[first].half : std::nullopt;
  }

  bool is_view(const ir::Node& node, const Facts& result) const {
    if (node.is<ir::Map>()) return result.half.has_value();
    if (!node.is<ir::Reshape>()) return node.is<ir::Constant, ir::Transpose, ir::Broadcast, ir::Slice>();
    const ir::ValueId input = node.inputs[0];
    return !graph_.producer(input)->is<ir::Constant>() &&
           without_ones(graph_.type(input).shape) == without_ones(rewriter_.type(node).shape);
  }

  void classify(const ir::Node& node) {
    const auto runs = [&](ir::ValueId input) { return facts_[input].fate == Fate::Runs; };
    if (std::ranges::any_of(node.inputs, runs) || !has_constant_dims(graph_, node)) return;
    Facts result{.half = half_behind(node)};
    if (node.is<ir::Constant>()) all_stored_ += result.stored = count(node.outputs[0]);
    for (const ir::ValueId input : node.inputs)
      result.stored = std::min(result.stored + facts_[input].stored, all_stored_);
    const auto affordable = [&](ir::ValueId v) {
      return count(v) <= std::max(kAlwaysAffordable, 2 * result.stored);
    };
    if (is_view(node, result)) {
      result.fate = Fate::Viewed;
    } else if (std::ranges::all_of(node.inputs, affordable) &&
               std::ranges::all_of(node.outputs, affordable)) {
      result.fate = Fate::Folded;
    }
    for (const ir::ValueId output : node.outputs) facts_[output] = result;
  }

  Fate fate(const ir::Node& node) const {
    return node.outputs.empty() ? Fate::Runs : facts_[node.outputs[0]].fate;
  }

  bool is_in_graph(const ir::Node& node) const {
    return fate(node) == Fate::Runs ||
           std::ranges::any_of(node.outputs, [&](ir::ValueId output) { return facts_[output].in_graph; });
  }

  bool is_evaluated(const ir::Node& node) const {
    return (fate(node) == Fate::Folded && is_in_graph(node)) ||
           std::ranges::any_of(node.outputs, [&](ir::ValueId output) { return facts_[output].readers > 0; });
  }

  void demand(const ir::Node& node) {
    const bool copied = fate(node) != Fate::Folded && is_in_graph(node), evaluated = is_evaluated(node);
    for (const ir::ValueId input : node.inputs) {
      facts_[input].in_graph |= copied;
      facts_[input].readers += evaluated ? 1 : 0;
    }
  }

  static Tensor widened(const Tensor& halves) {
    ir::Builder scratch;
    return *scratch.constant_value(cast(scratch.constant(halves), DType::F32));
  }

  std::vector<Tensor> evaluate(const ir::Node& node) {
    const std::optional<DType> half = facts_[node.outputs[0]].half;
    std::vector<Tensor> operands;
    std::vector<ir::Type> types;
    for (const ir::ValueId input : node.inputs) {
      Facts& facts = facts_[input];
      if (!facts.tensor) fail("{}", failure_);
      operands.push_back(facts.half && !half ? widened(*facts.tensor) : *facts.tensor);
      if (--facts.readers == 0) facts.tensor.reset();
    }
    if (half && node.is<ir::Map>()) return {operands[0]};
    for (const ir::ValueId output : node.outputs)
      types.push_back({half.value_or(graph_.type(output).dtype), graph_.type(output).shape});
    Sizes sizes;
    return ir::evaluate(node.op, operands, types, sizes);
  }

  Value constant(const Tensor& tensor, std::optional<DType> half) {
    const Value stored = rewriter_.builder.constant(tensor);
    return half ? cast(stored, DType::F32) : stored;
  }

  Values rewrite(const ir::Node& node, const Values& inputs) {
    std::vector<Tensor> tensors;
    try {
      if (is_evaluated(node)) tensors = evaluate(node);
    } catch (const Error& error) {
      failure_ = error.what();
      return rewriter_.failure(node, failure_);
    }
    Values results;
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      Facts& facts = facts_[node.outputs[i]];
      if (facts.readers > 0) facts.tensor = tensors[i];
      results.push_back(facts.fate == Fate::Folded && facts.in_graph ? constant(tensors[i], facts.half)
                                                                     : Value());
    }
    return fate(node) != Fate::Folded && is_in_graph(node) ? rewriter_.copy(node, inputs) : results;
  }

  const ir::Graph& graph_;
  const Target& target_;
  Rewriter rewriter_;
  std::vector<Facts> facts_;
  std::int64_t all_stored_ = 0;
  std::string failure_;
};

}  // namespace

ir::Graph fold_constants(const ir::Graph& graph, const Target& target) { return Folder(graph, target).run(); }

}  // namespace tempra::passes
