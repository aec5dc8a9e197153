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

/// x / sqrt(mean(x * x) + epsilon), where x may be y - mean(y).
Value as_normalize(const Term& top, const Term& bottom, const Dims& shape) {
  double epsilon = 0;
  const Term under_root = bottom.operand(Opcode::Sqrt), without_epsilon = under_root.plus_number(epsilon);
  const std::optional<Reduction> variance = mean(without_epsilon ? without_epsilon : under_root);
  if (!variance || variance->input.shape() != shape || top.value().shape() != shape) return {};
  const Term square(variance->input);
  if (!square.operand(Opcode::Mul, 0).same_as(top) || !square.operand(Opcode::Mul, 1).same_as(top)) return {};
  const Value raw = uncentered(top, mean(top.operand(Opcode::Sub, 1)), variance->axes);
  const bool center = raw && raw.shape() == shape;
  return normalize(center ? raw : top.value(), variance->axes, static_cast<float>(epsilon), center);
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
    const auto [top, bottom] = fraction(Term(results[0]));
    if (!top.value()) return results;
    for (const auto match : {as_normalize, as_softmax}) {
      if (const Value whole = match(top, bottom, results[0].shape())) return Values{whole};
    }
    return results;
  });
}

}  // namespace tempra::passes
