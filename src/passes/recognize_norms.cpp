#include <cmath>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/term.h"

namespace tempra::passes {
namespace {

using ir::Opcode;

/// A Reduce and what it reduces.
struct Reduction {
  Value input;
  std::vector<int> axes;
};

std::optional<Reduction> reduction(const Term& term, ir::Combine combine) {
  const Value value = term.value();
  const auto* reduce = value ? made_by<ir::Reduce>(value) : nullptr;
  if (reduce == nullptr || reduce->combine != combine) return std::nullopt;
  return Reduction{value.operand(0), reduce->axes};
}

Dim count_of(const Reduction& reduction) {
  Dim count = 1;
  for (const int axis : reduction.axes) count = count * reduction.input.dim(axis);
  return count;
}

/// Whether a float is an open length.
bool is_length(Value value, const Dim& length) {
  while (value && value.producer() != nullptr && value.producer()->is<ir::Reshape, ir::Map>()) {
    value =
        value.producer()->is<ir::Reshape>() ? value.operand(0) : Term(value).operand(Opcode::Cast).value();
  }
  return value && made_by<ir::DimValue>(value) != nullptr &&
         made_by<ir::DimValue>(value)->values == Dims{length};
}

std::optional<Reduction> mean(const Term& term) {
  double factor = 1;
  if (auto sum = reduction(term.times_number(factor), ir::Combine::Sum)) {
    const Dim count = count_of(*sum);
    const bool divides =
        count.is_constant() && std::fabs(factor * static_cast<double>(count.value()) - 1) < 2e-7;
    return divides ? sum : std::nullopt;
  }
  auto sum = reduction(term.operand(Opcode::Div, 0), ir::Combine::Sum);
  return sum && is_length(term.operand(Opcode::Div, 1).value(), count_of(*sum)) ? sum : std::nullopt;
}

/// The two sides of a / b, a * (1 / b) or (1 / b) * a.
std::pair<Term, Term> fraction(const Term& term) {
  for (const int i : {0, 1}) {
    const Term inverse = term.operand(Opcode::Mul, i);
    if (inverse.operand(Opcode::Div, 0).number() == 1.0) {
      return {term.operand(Opcode::Mul, 1 - i), inverse.operand(Opcode::Div, 1)};
    }
  }
  return {term.operand(Opcode::Div, 0), term.operand(Opcode::Div, 1)};
}

/// x, if `term` is x - r and r is `reduced` from x along `axes`.
Value uncentered(const Term& term, const std::optional<Reduction>& reduced, const std::vector<int>& axes) {
  const bool fits =
      reduced && reduced->axes == axes && Term(reduced->input).same_as(term.operand(Opcode::Sub, 0));
  return fits ? reduced->input : Value();
}

/// sqrt(mean(base * base) + epsilon).
struct Spread {
  Value base;
  std::vector<int> axes;
  double epsilon = 0;
};

std::optional<Spread> spread_of(const Term& root, const Dims& shape) {
  double epsilon = 0;
  const Term under_root = root.operand(Opcode::Sqrt), without_epsilon = under_root.plus_number(epsilon);
  const std::optional<Reduction> variance = mean(without_epsilon ? without_epsilon : under_root);
  if (!variance || variance->input.shape() != shape) return std::nullopt;
  const Term square(variance->input), base = square.operand(Opcode::Mul, 0);
  if (!base.value() || base.value().shape() != shape || !square.operand(Opcode::Mul, 1).same_as(base))
    return {};
  return Spread{base.value(), variance->axes, epsilon};
}

/// base / spread, where the base may be y - mean(y).
Value normalized(const Spread& spread) {
  const Term base(spread.base);
  const Value raw = uncentered(base, mean(base.operand(Opcode::Sub, 1)), spread.axes);
  const bool center = raw && raw.shape() == spread.base.shape();
  return normalize(center ? raw : spread.base, spread.axes, static_cast<float>(spread.epsilon), center);
}

Value as_normalize(const Term& top, const Term& bottom, const Dims& shape) {
  const std::optional<Spread> spread = spread_of(bottom, shape);
  return spread && top.same_as(Term(spread->base)) ? normalized(*spread) : Value();
}

/// The other side, if `term` multiplies something by `factor`.
Term cofactor(const Term& term, const Term& factor) {
  for (const int i : {0, 1}) {
    if (term.operand(Opcode::Mul, i).same_as(factor)) return term.operand(Opcode::Mul, 1 - i);
  }
  return {};
}

/// A literal or a whole tensor, for arithmetic on values of this shape.
std::optional<ir::Operand> operand_of(const Term& term, const Dims& shape) {
  if (term.number()) return *term.number();
  return term.value() ? std::optional<ir::Operand>(broadcasted(term.value(), shape)) : std::nullopt;
}

/// The b of b - center * factor, which is 0 if it is left out. The minus may stand on either product.
std::optional<ir::Operand> bias_in(const Term& term, const Term& center, const Term& factor,
                                   const Dims& shape) {
  const auto is_product = [&](const Term& part) { return cofactor(part, factor).same_as(center); };
  const auto is_negated = [&](const Term& part) {
    return is_product(part.operand(Opcode::Neg)) ||
           cofactor(part, factor).operand(Opcode::Neg).same_as(center);
  };
  if (is_negated(term)) return 0.0;
  if (is_product(term.operand(Opcode::Sub, 1))) return operand_of(term.operand(Opcode::Sub, 0), shape);
  for (const int i : {0, 1}) {
    if (is_negated(term.operand(Opcode::Add, i))) return operand_of(term.operand(Opcode::Add, 1 - i), shape);
  }
  return std::nullopt;
}

/// TensorFlow's and Keras's spelling: x * f + (bias - mean(x) * f), where f is scale / spread.
Value as_distributed_norm(const Term& term, const Dims& shape) {
  for (const int i : {0, 1, 2, 3}) {
    const Term product = term.operand(Opcode::Add, i / 2), rest = term.operand(Opcode::Add, 1 - i / 2);
    const Term x = product.operand(Opcode::Mul, i % 2), factor = product.operand(Opcode::Mul, 1 - i % 2);
    const auto [top, bottom] = fraction(factor);
    const std::optional<Spread> spread = spread_of(bottom, shape);
    if (!spread || !Term(spread->base).operand(Opcode::Sub, 0).same_as(x)) continue;
    const auto scale = operand_of(top, shape);
    const auto bias = bias_in(rest, Term(spread->base).operand(Opcode::Sub, 1), factor, shape);
    if (!scale || !bias) continue;
    const Value scaled = top.number() == 1.0 ? normalized(*spread) : normalized(*spread) * *scale;
    return bias->value || bias->number != 0 ? scaled + *bias : scaled;
  }
  return {};
}

/// e / sum(e), where e is exp(x) or exp(x - max(x)).
Value as_softmax(const Term& top, const Term& bottom, const Dims& shape) {
  const std::optional<Reduction> sum = reduction(bottom, ir::Combine::Sum);
  const Term power = top.operand(Opcode::Exp);
  if (!sum || sum->axes.size() != 1 || !Term(sum->input).same_as(top) || !power.value()) return {};
  const Value raw = uncentered(power, reduction(power.operand(Opcode::Sub, 1), ir::Combine::Max), sum->axes);
  const Value x = raw ? raw : power.value();
  return x.shape() == shape && sum->input.shape() == shape ? softmax(x, sum->axes[0]) : Value();
}

/// d - log(sum(exp(d))), where d is x or x - max(x).
Value as_log_softmax(const Term& term, const Dims& shape) {
  const Term shifted = term.operand(Opcode::Sub, 0);
  const auto sum = reduction(term.operand(Opcode::Sub, 1).operand(Opcode::Log), ir::Combine::Sum);
  if (!sum || sum->axes.size() != 1 || !shifted.value()) return {};
  if (!Term(sum->input).operand(Opcode::Exp).same_as(shifted)) return {};
  const Value raw =
      uncentered(shifted, reduction(shifted.operand(Opcode::Sub, 1), ir::Combine::Max), sum->axes);
  const Value x = raw ? raw : shifted.value();
  return x.shape() == shape && sum->input.shape() == shape ? softmax(x, sum->axes[0], true) : Value();
}

}  // namespace

ir::Graph recognize_norms(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    Values results = rewriter.copy(node, inputs);
    if (!node.is<ir::Map>()) return results;
    if (const Value whole = as_log_softmax(Term(results[0]), results[0].shape())) return Values{whole};
    if (results[0].dtype() != DType::F32) return results;
    if (const Value whole = as_distributed_norm(Term(results[0]), results[0].shape())) return Values{whole};
    const auto [top, bottom] = fraction(Term(results[0]));
    if (!top.value()) return results;
    for (const auto match : {as_normalize, as_softmax}) {
      if (const Value whole = match(top, bottom, results[0].shape())) return Values{whole};
    }
    return results;
  });
}

}  // namespace tempra::passes
