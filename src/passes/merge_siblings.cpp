#include <algorithm>
#include <map>
#include <unordered_map>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/rewriter.h"

// Products of one input with several constant weights, such as queries, keys and values, become one product
// and slices of it. That pays only if the slices need no copy, so all that follows each product must be its
// bias, and then movement into an operation that reads rows at any stride.
namespace tempra::passes {
namespace {

using ir::ValueId;

constexpr int kMostViews = 8;

/// A product and its bias.
struct Sibling {
  const ir::Node* product;
  /// The vector before its broadcast, or -1.
  ValueId bias = -1;
  /// The product with its bias.
  ValueId result;
  /// The bias if it is one number.
  std::optional<double> number;
};

bool only_mixes(const ir::Node& node) {
  using enum ir::Opcode;
  const auto* map = node.as<ir::Map>();
  if (map == nullptr) return node.is<ir::Slice, ir::Concat>();
  return std::ranges::all_of(map->expr.code, [](const ir::Instruction& it) {
    return std::ranges::contains(std::array{Input, Constant, Add, Sub, Mul, Neg}, it.opcode);
  });
}

class Finder {
 public:
  Finder(const ir::Graph& graph, const Target& target)
      : graph_(graph), target_(target), users_(graph.values.size()), fixed_(graph.values.size()) {
    for (const ir::Node& node : graph.nodes) {
      for (const ValueId input : node.inputs) users_[input].push_back(&node);
      // What folding has left of a constant is one Constant and a few views of it.
      const bool views = node.is<ir::Map, ir::Reshape, ir::Transpose, ir::Slice>() && node.inputs.size() == 1;
      if (node.is<ir::Constant>()) fixed_[node.outputs[0]] = kMostViews;
      if (views && is_constant(graph.type(node.outputs[0]).shape))
        fixed_[node.outputs[0]] = fixed_[node.inputs[0]] - 1;
    }
    for (const ValueId output : graph.outputs) users_[output].push_back(nullptr);
  }

  std::vector<std::vector<Sibling>> families() const {
    std::map<std::tuple<ValueId, std::size_t, Precision>, std::vector<Sibling>> by_input;
    for (const ir::Node& node : graph_.nodes) {
      if (!is_pointwise_product(node)) continue;
      const Sibling sibling = with_bias(node);
      if (is_read_in_place(sibling.result, 12))
        by_input[{rows_behind(node), node.op.index(), node.precision}].push_back(sibling);
    }
    std::vector<std::vector<Sibling>> result;
    for (auto& [key, family] : by_input) {
      if (family.size() > 1) result.push_back(std::move(family));
    }
    return result;
  }

 private:
  bool is_pointwise_product(const ir::Node& node) const {
    if (!node.is<ir::MatMul, ir::Conv>() || fixed_[node.inputs[1]] <= 0) return false;
    const Dims &input = graph_.type(node.inputs[0]).shape, &result = graph_.type(node.outputs[0]).shape;
    const auto* conv = node.as<ir::Conv>();
    if (conv == nullptr) return graph_.type(node.inputs[1]).rank() == 2;
    const std::vector<std::int64_t> ones(conv->sliding.taps.size(), 1);
    return conv->groups == 1 && conv->sliding.taps == ones && conv->sliding.strides == ones &&
           conv->sliding.pads == Dims(ones.size()) &&
           std::equal(input.begin(), input.end() - 1, result.begin());
  }

  /// A product's input, or what that only counts the rows of in another way, as the input of a Gemm does.
  ValueId rows_behind(const ir::Node& node) const {
    const ValueId input = node.inputs[0];
    const ir::Node* producer = graph_.producer(input);
    if (!node.is<ir::MatMul>() || producer == nullptr || !producer->is<ir::Reshape>()) return input;
    const Dims &before = graph_.type(producer->inputs[0]).shape, &after = graph_.type(input).shape;
    const bool keeps_rows =
        !before.empty() && before.back() == after.back() && product(before) == product(after);
    return keeps_rows ? producer->inputs[0] : input;
  }

  /// The constant that `value` repeats in each row, or -1.
  ValueId row_behind(ValueId value) const {
    const Dim columns = graph_.type(value).shape.back();
    const ir::Node* producer = graph_.producer(value);
    if (producer != nullptr && producer->is<ir::Broadcast>()) value = producer->inputs[0];
    const Dims& shape = graph_.type(value).shape;
    return fixed_[value] > 0 && product(shape) == columns && shape.back() == columns ? value : -1;
  }

  Sibling with_bias(const ir::Node& product) const {
    const ValueId value = product.outputs[0];
    const ir::Node* user = users_[value].size() == 1 ? users_[value][0] : nullptr;
    const auto* map = user == nullptr ? nullptr : user->as<ir::Map>();
    const bool adds = map != nullptr && map->expr.code.size() == 3 &&
                      map->expr.code[2].opcode == ir::Opcode::Add &&
                      map->expr.code[2].args[0] != map->expr.code[2].args[1];
    if (!adds) return {&product, -1, value};
    const auto literal = std::ranges::find(map->expr.code, ir::Opcode::Constant, &ir::Instruction::opcode);
    if (literal != map->expr.code.end() && is_float(literal->type))
      return {&product, -1, user->outputs[0], literal->real};
    const ValueId bias =
        user->inputs.size() == 2 ? row_behind(user->inputs[user->inputs[0] == value ? 1 : 0]) : -1;
    return {&product, bias, bias < 0 ? value : user->outputs[0]};
  }

  /// Once a value is sliced it is in memory anyway, so sums of its multiples, such as rotary positions, may
  /// then come between.
  bool is_read_in_place(ValueId value, int depth, bool is_stored = false) const {
    is_stored = is_stored || std::ranges::any_of(users_[value], [](const ir::Node* user) {
                  return user != nullptr && user->is<ir::Slice>();
                });
    return depth > 0 && std::ranges::all_of(users_[value], [&](const ir::Node* user) {
             if (user == nullptr) return false;
             if (user->is<ir::Reshape, ir::Transpose, ir::Broadcast>() || (is_stored && only_mixes(*user)))
               return is_read_in_place(user->outputs[0], depth - 1, is_stored);
             // A wide slice would cost a convolution its place in a chain of layers.
             if (user->is<ir::Conv>())
               return target_.merges_thin_heads && graph_.type(value).shape.back().upper_bound() < 16;
             return user->is<ir::Attention, ir::MatMul>();
           });
  }

  const ir::Graph& graph_;
  const Target& target_;
  /// Null stands for an output.
  std::vector<std::vector<const ir::Node*>> users_;
  /// Positive for constants, and less by one for each view.
  std::vector<int> fixed_;
};

/// A constant of the old graph in the new one, ahead of its turn.
Value early_copy(Rewriter& rewriter, const ir::Graph& graph, ValueId value) {
  const ir::Node& node = *graph.producer(value);
  Values inputs;
  for (const ValueId input : node.inputs) inputs.push_back(early_copy(rewriter, graph, input));
  return rewriter.copy(node, inputs)[0];
}

void merge(Rewriter& rewriter, const ir::Graph& graph, const std::vector<Sibling>& family, Value input,
           std::unordered_map<ValueId, Value>& slices) {
  const ir::Node& first = *family[0].product;
  ir::Builder& builder = rewriter.builder;
  ir::Type type = rewriter.type(first);
  Values weights, biases;
  for (const Sibling& sibling : family) {
    const Dims columns{rewriter.type(*sibling.product).shape.back()};
    weights.push_back(early_copy(rewriter, graph, sibling.product->inputs[1]));
    biases.push_back(sibling.bias < 0
                         ? broadcast_to(builder.scalar(sibling.number.value_or(0), type.dtype), columns)
                         : reshaped(early_copy(rewriter, graph, sibling.bias), columns));
    if (sibling.product != &first) builder.origin += " + " + sibling.product->origin;
  }
  const Value bias = concat(biases, 0);
  type.shape.back() = bias.dim(0);
  Value whole = builder.add(first.op, {input, concat(weights, first.is<ir::Conv>() ? 0 : 1)}, type);
  if (std::ranges::any_of(family, [](const Sibling& sibling) { return sibling.bias >= 0 || sibling.number; }))
    whole = whole + bias;
  Dim start = 0;
  for (std::size_t i = 0; i < family.size(); ++i) {
    slices[family[i].result] =
        reshaped(slice(whole, -1, start, biases[i].dim(0)), rewriter.type(*family[i].product).shape);
    start = start + biases[i].dim(0);
  }
}

}  // namespace

ir::Graph merge_siblings(const ir::Graph& graph, const Target& target) {
  std::unordered_map<const ir::Node*, std::vector<Sibling>> by_first;
  for (std::vector<Sibling>& family : Finder(graph, target).families())
    by_first[family[0].product].swap(family);
  if (by_first.empty()) return graph;
  Rewriter rewriter(graph);
  std::unordered_map<ValueId, Value> slices;
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    if (by_first.contains(&node)) merge(rewriter, graph, by_first[&node], inputs[0], slices);
    const auto slice = node.outputs.empty() ? slices.end() : slices.find(node.outputs[0]);
    return slice == slices.end() ? rewriter.copy(node, inputs) : Values{slice->second};
  });
}

}  // namespace tempra::passes
