#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/term.h"

namespace tempra::passes {
namespace {

using ir::Opcode;

/// Adding a score to a number below this leaves it as it is, so a mask that selects it can be added instead.
constexpr double kAbsorbing = -1e30;
/// A softmax cannot tell a number below this from any lower one, unless it meets other masks.
constexpr double kMasked = -1e9;
/// The most nodes between the first product and the softmax.
constexpr int kLongestChain = 10;

bool has_same_matrices(const Dims& a, const Dims& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

/// `x` without a literal factor, which may stand before some movement.
Value unscaled(Value x, double& scale, int depth = 4) {
  const ir::Node* node = x.producer();
  if (node == nullptr || depth == 0) return x;
  if (node->is<ir::Reshape, ir::Transpose>()) {
    const Value inner = unscaled(x.operand(0), scale, depth - 1);
    return inner.same_as(x.operand(0)) ? x : x.builder().add(node->op, {inner}, x.type());
  }
  double factor = 1;
  const Value plain = Term(x).times_number(factor).value();
  if (!plain || plain.shape() != x.shape()) return x;
  scale *= factor;
  return plain;
}

/// Unfolds what was folded into the leading axes of `shape`, since strides may not express the fold: heads
/// into the batch, or the repeats of keys that several heads share.
Dims finest_batch(const Dims& shape, Value queries, Value keys) {
  Dims batch(shape.begin(), shape.end() - 2);
  for (const Value& x : {queries, keys}) {
    if (made_by<ir::Reshape>(x) == nullptr) continue;
    const Dims& unfolded = x.operand(0).shape();
    if (has_same_matrices(unfolded, x.shape()) && unfolded.size() > batch.size() + 2) {
      batch.assign(unfolded.begin(), unfolded.end() - 2);
    }
  }
  Value projection = keys;
  while (projection.producer() != nullptr && projection.producer()->is<ir::Reshape, ir::Transpose>()) {
    projection = projection.operand(0);
  }
  const auto heads =
      batch.size() == 1 && projection.rank() > 0 ? exact_div(projection.dim(-1), keys.dim(-1)) : std::nullopt;
  const auto samples = heads && *heads != 1 ? exact_div(batch[0], *heads) : std::nullopt;
  return samples ? Dims{*samples, *heads} : batch;
}

/// The scores, as scale * product + bias.
struct Scores {
  Value product;
  double scale = 1;
  /// Not yet broadcast to `shape`. May be null.
  Value bias;
  /// The scores' shape where the bias joined them.
  Dims shape;
};

/// Applies `opcode` before any broadcast, so that a mask stays as small as it is.
Value apply_small(Opcode opcode, std::vector<ir::Operand> operands, const Dims& whole) {
  Dims shape(whole.size(), 1);
  for (const ir::Operand& operand : operands) {
    for (int axis = 0; operand.value && axis < operand.value.rank(); ++axis) {
      if (operand.value.dim(axis) != 1) shape[axis] = whole[axis];
    }
  }
  for (ir::Operand& operand : operands) {
    if (operand.value && operand.value.rank() > 0) operand.value = broadcasted(operand.value, shape);
  }
  return ir::apply(opcode, operands);
}

class Matcher {
 public:
  Matcher(Rewriter& rewriter, const Target& target) : rewriter_(rewriter), target_(target) {}

  /// The Attention that `weights` times `values` is, or null.
  Value attention(Value weights, Value values, const Dims& result) const {
    const auto [softmax, guarded] = softmax_behind(weights);
    const std::optional<Scores> scores =
        softmax ? scores_of(softmax.operand(0), kLongestChain) : std::nullopt;
    if (!scores || values.rank() != weights.rank()) return {};
    double scale = scores->scale;
    const Value queries = unscaled(scores->product.operand(0), scale);
    const Value keys = move_axis(unscaled(scores->product.operand(1), scale), -1, -2);
    const Precision precision = rewriter_.builder.precision == scores->product.producer()->precision
                                    ? rewriter_.builder.precision
                                    : Precision::FP32;
    if (!keys.dim(-1).is_constant() || !values.dim(-1).is_constant() ||
        !std::isnormal(static_cast<float>(scale)) || scale < 0 ||
        !target_.takes_attention(keys.dim(-1).value(), values.dim(-1).value(), precision)) {
      return {};
    }

    const Dims batch = finest_batch(scores->bias ? scores->shape : queries.shape(), queries, keys);
    const auto batched = [&](const Dims& matrices) {
      Dims shape = batch;
      shape.insert(shape.end(), matrices.end() - 2, matrices.end());
      return shape;
    };
    Values inputs;
    for (const Value& x : {queries, keys, values}) inputs.push_back(reshaped(x, batched(x.shape())));
    if (scores->bias)
      inputs.push_back(reshaped(broadcasted(scores->bias, scores->shape), batched(scores->shape)));
    rewriter_.builder.precision = precision;
    Value y = rewriter_.builder.add(ir::Attention{static_cast<float>(scale)}, inputs,
                                    {DType::F32, batched(result)});
    // A row of weights is NaN as a whole, and makes its row of the result NaN.
    if (guarded && scores->bias) y = where(equal(y, y), y, 0);
    return reshaped(y, result);
  }

 private:
  bool is_private(Value value) const { return value && rewriter_.uses(value) == 1; }

  /// x, if `value` is x cast to a half and back, in a product that rounds to that half anyway.
  Value unrounded(Value value) const {
    const Term narrow = Term(value).operand(Opcode::Cast);
    const Value half = narrow.value(), x = narrow.operand(Opcode::Cast).value();
    const bool rounds = half && is_half(half.dtype()) && rewriter_.builder.precision >= Precision::FP16;
    return rounds && x && x.type() == value.type() ? x : Value();
  }

  /// x, if `term` is x with zero for NaN.
  static Value without_nan_guard(const Term& term) {
    Term condition = term.operand(Opcode::Select, 0);
    const bool negated = condition.is(Opcode::Not);
    if (negated) condition = condition.operand(Opcode::Not);
    const Term x = term.operand(Opcode::Select, negated ? 2 : 1);
    const bool guards = condition.operand(Opcode::Equal, 0).same_as(x) &&
                        condition.operand(Opcode::Equal, 1).same_as(x) &&
                        term.operand(Opcode::Select, negated ? 1 : 2).number() == 0.0;
    return guards ? x.value() : Value();
  }

  /// The Softmax that makes the weights, and whether its NaNs become zeros.
  std::pair<Value, bool> softmax_behind(Value weights, int depth = kLongestChain) const {
    if (depth == 0 || !is_private(weights)) return {};
    if (made_by<ir::Reshape>(weights) != nullptr &&
        has_same_matrices(weights.operand(0).shape(), weights.shape())) {
      return softmax_behind(weights.operand(0), depth - 1);
    }
    if (const Value exact = unrounded(weights)) return softmax_behind(exact, depth - 1);
    const Value unguarded = without_nan_guard(Term(weights));
    const Value x = unguarded ? unguarded : weights;
    const auto* softmax = made_by<ir::Softmax>(x);
    if (softmax == nullptr || softmax->log || x.shape() != weights.shape()) return {};
    return {x, static_cast<bool>(unguarded)};
  }

  std::optional<Scores> scores_of(Value x, int depth) const {
    if (depth == 0 || !is_private(x)) return std::nullopt;
    if (made_by<ir::MatMul>(x) != nullptr) {
      return x.operand(1).rank() == x.rank() ? std::optional(Scores{x}) : std::nullopt;
    }
    if (made_by<ir::Reshape>(x) != nullptr) {
      return has_same_matrices(x.operand(0).shape(), x.shape()) ? scores_of(x.operand(0), depth - 1)
                                                                : std::nullopt;
    }
    if (made_by<ir::Map>(x) == nullptr) return std::nullopt;
    if (const Value exact = unrounded(x)) return scores_of(exact, depth - 1);
    const auto inner = [&](const Term& part) {
      const Value value = part.value();
      auto scores = value && value.shape() == x.shape() ? scores_of(value, depth - 1) : std::nullopt;
      if (!scores) return scores;
      if (scores->bias && scores->shape != x.shape()) {
        scores->bias = reshaped(broadcasted(scores->bias, scores->shape), x.shape());
      }
      scores->shape = x.shape();
      return scores;
    };
    const Term term(x);
    if (double factor = 1; auto scores = inner(term.times_number(factor))) {
      scores->scale *= factor;
      if (scores->bias) scores->bias = scores->bias * factor;
      return scores;
    }
    for (const int i : {0, 1}) {
      const Value bias = term.operand(Opcode::Add, 1 - i).value();
      if (auto scores = bias ? inner(term.operand(Opcode::Add, i)) : std::nullopt) {
        scores->bias = scores->bias ? apply_small(Opcode::Add, {scores->bias, bias}, x.shape()) : bias;
        return scores;
      }
      const Value mask = term.operand(Opcode::Select, 0).value();
      double fill = term.operand(Opcode::Select, 2 - i).number().value_or(0);
      if (auto scores = mask && fill <= kMasked ? inner(term.operand(Opcode::Select, 1 + i)) : std::nullopt) {
        if (depth == kLongestChain && !scores->bias) fill = std::min(fill, kAbsorbing);
        if (fill > kAbsorbing) return std::nullopt;
        const ir::Operand kept = scores->bias ? scores->bias : rewriter_.builder.scalar(0, DType::F32);
        scores->bias =
            apply_small(Opcode::Select, {mask, i == 0 ? kept : fill, i == 0 ? fill : kept}, x.shape());
        return scores;
      }
    }
    return std::nullopt;
  }

  Rewriter& rewriter_;
  const Target& target_;
};

}  // namespace

ir::Graph recognize_attention(const ir::Graph& graph, const Target& target) {
  if (target.takes_attention == nullptr) return graph;
  Rewriter rewriter(graph);
  const Matcher matcher(rewriter, target);
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    const bool may_match = node.is<ir::MatMul>() && inputs[0].dtype() == DType::F32;
    const Value whole =
        may_match ? matcher.attention(inputs[0], inputs[1], rewriter.type(node).shape) : Value();
    return whole ? Values{whole} : rewriter.copy(node, inputs);
  });
}

}  // namespace tempra::passes
