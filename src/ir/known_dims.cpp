#include "ir/known_dims.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/dtype.h"
#include "ir/reference.h"

namespace tempra::ir {
namespace {

constexpr std::int64_t kMostElements = 64;
constexpr int kDeepest = 12;

// Exporters scale lengths in floats, so fractions are followed too. One whose denominator is not a power of
// two has been rounded, and is only good for rounding again.
struct Ratio {
  Dim top;
  std::int64_t bottom = 1;

  bool exact() const { return (bottom & (bottom - 1)) == 0; }
};
using Ratios = std::vector<Ratio>;

std::optional<Ratio> from_float(double value) {
  for (std::int64_t bottom = 1; bottom <= 1024 && std::fabs(value) < 0x1p24; bottom *= 2) {
    const double top = value * static_cast<double>(bottom);
    if (top == std::floor(top)) return Ratio{static_cast<std::int64_t>(top), bottom};
  }
  return std::nullopt;
}

Dim is_positive(const Dim& x) { return min(max(x, 0), 1); }
Dim is_nonzero(const Dim& x) { return is_positive(x) + is_positive(-x); }

std::optional<Dim> truncated(const Dim& a, const Dim& b) {
  if (const std::optional<Dim> quotient = exact_div(a, b)) return quotient;
  if (b.upper_bound() < 0) return truncated(-a, -b);
  if (b.lower_bound() < 0 && max(b, 0) != b) return std::nullopt;
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

std::optional<Ratio> whole(const std::optional<Dim>& dim) {
  return dim ? std::optional(Ratio{*dim}) : std::nullopt;
}

std::optional<Ratio> converted(const Ratio& x, DType type) {
  if (type == DType::F32 || type == DType::F64) return x;
  if (type == DType::Bool) return Ratio{is_nonzero(x.top)};
  const bool fits = !x.top.is_constant() || x.top.value() == static_cast<std::int32_t>(x.top.value());
  if (type == DType::I64 || (type == DType::I32 && fits)) return whole(truncated(x.top, x.bottom));
  return std::nullopt;
}

std::optional<Ratio> execute(const Instruction& step, const Ratio& x, const Ratio& y, const Ratio& z) {
  if (step.opcode == Opcode::Cast) return converted(x, step.type);
  if (step.opcode == Opcode::Floor) return Ratio{floor_div(x.top, x.bottom)};
  if (step.opcode == Opcode::Ceil) return Ratio{ceil_div(x.top, x.bottom)};
  if (!x.exact() || !y.exact() || !z.exact() || x.bottom * y.bottom * z.bottom > 1 << 20) return std::nullopt;
  const bool boolean = step.type == DType::Bool;
  const std::int64_t bottom = x.bottom * y.bottom;
  const Dim a = x.top * y.bottom, b = y.top * x.bottom;
  switch (step.opcode) {
    case Opcode::Neg: return Ratio{-a, bottom};
    case Opcode::Abs: return Ratio{max(a, -a), bottom};
    case Opcode::Add: return Ratio{a + b, bottom};
    case Opcode::Sub: return Ratio{a - b, bottom};
    case Opcode::Mul: return Ratio{x.top * y.top, bottom};
    case Opcode::Min: return Ratio{min(a, b), bottom};
    case Opcode::Max: return Ratio{max(a, b), bottom};
    case Opcode::Equal: return Ratio{1 - is_nonzero(a - b)};
    case Opcode::Less: return Ratio{is_positive(b - a)};
    case Opcode::LessEqual: return Ratio{is_positive(b - a + 1)};
    case Opcode::Not: return boolean ? whole(1 - a) : std::nullopt;
    case Opcode::And: return boolean ? whole(min(a, b)) : std::nullopt;
    case Opcode::Or: return boolean ? whole(max(a, b)) : std::nullopt;
    case Opcode::Xor: return boolean ? whole(is_nonzero(a - b)) : std::nullopt;
    case Opcode::Select:
      return Ratio{x.top * y.top * z.bottom + (1 - x.top) * z.top * y.bottom, y.bottom * z.bottom};
    case Opcode::Div:
      if (!is_float(step.type)) return whole(truncated(a, b));
      return b.is_constant() && b.value() > 0 && b.value() < 1 << 16 ? std::optional(Ratio{a, b.value()})
                                                                     : std::nullopt;
    case Opcode::Rem: {
      const std::optional<Dim> quotient = truncated(a, b);
      return quotient && b != 0 ? std::optional(Ratio{a - *quotient * b, bottom}) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Ratio> execute(const Expr& expr, const std::vector<Ratios>& inputs, std::size_t element) {
  Ratios registers;
  for (const Instruction& step : expr.code) {
    const auto arg = [&](int i) { return i < info(step.opcode).arity ? registers[step.args[i]] : Ratio{}; };
    std::optional<Ratio> value;
    if (step.opcode == Opcode::Input) {
      value = inputs[step.args[0]][element];
    } else if (step.opcode == Opcode::Constant) {
      value = is_float(step.type) ? from_float(step.real) : Ratio{step.integer};
    } else {
      value = execute(step, arg(0), arg(1), arg(2));
    }
    if (!value) return std::nullopt;
    registers.push_back(*value);
  }
  return registers[expr.results[0]];
}

bool is_followed(const Type& type) {
  const bool plain = type.dtype == DType::Bool || type.dtype == DType::I32 || type.dtype == DType::I64 ||
                     type.dtype == DType::F32 || type.dtype == DType::F64;
  return plain && is_constant(type.shape) && product(type.shape).value() <= kMostElements;
}

std::optional<Ratios> follow(Value value, int depth);

// Moves the elements' numbers with the reference evaluator, and so the elements.
std::optional<Ratios> moved(const Op& op, const Values& inputs, const std::vector<Ratios>& known,
                            const Type& result) {
  if (const auto* slice = std::get_if<Slice>(&op); slice != nullptr && !is_constant(slice->starts))
    return std::nullopt;
  Ratios all;
  std::vector<Tensor> numbers;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const bool indices =
        i == 1 && (std::holds_alternative<Gather>(op) || std::holds_alternative<Scatter>(op));
    std::vector<std::int64_t> elements;
    for (const Ratio& element : known[i]) {
      elements.push_back(indices ? element.top.value() : std::ssize(all));
      all.push_back(element);
    }
    numbers.push_back(Tensor::from(elements, tempra::evaluate(inputs[i].shape())));
  }
  Sizes sizes;
  Ratios picked;
  for (const std::int64_t number :
       to_integers(evaluate(op, numbers, {{DType::I64, result.shape}}, sizes)[0])) {
    picked.push_back(all[number]);
  }
  return picked;
}

std::optional<Ratios> reduced(Combine combine, const Ratios& elements) {
  if (elements.empty()) return std::nullopt;
  Dim total = elements[0].top;
  for (std::size_t i = 1; i < elements.size(); ++i) {
    const Dim& next = elements[i].top;
    total = combine == Combine::Sum       ? total + next
            : combine == Combine::Product ? total * next
            : combine == Combine::Min     ? min(total, next)
                                          : max(total, next);
  }
  return Ratios{{total}};
}

std::optional<Ratios> follow(const Op& op, const Values& inputs, const Type& result, int depth) {
  if (const auto* value = std::get_if<DimValue>(&op)) {
    Ratios elements;
    for (const Dim& dim : value->values) elements.push_back({dim});
    return elements;
  }
  const Node kind{op};
  const bool moves = kind.is<Reshape, Transpose, Broadcast, Slice, Concat, Gather>() ||
                     (kind.is<Scatter>() && kind.as<Scatter>()->combine == Combine::Replace);
  const bool sums = kind.is<Reduce>() && !is_float(result.dtype) && product(result.shape) == 1;
  if (!moves && !sums && !kind.is<Map>()) return std::nullopt;
  std::vector<Ratios> known;
  for (const Value& input : inputs) {
    std::optional<Ratios> elements = follow(input, depth + 1);
    if (!elements) return std::nullopt;
    known.push_back(std::move(*elements));
  }
  if (moves) return moved(op, inputs, known, result);
  if (sums) return reduced(kind.as<Reduce>()->combine, known[0]);
  Ratios elements;
  for (std::int64_t i = 0; i < product(result.shape).value(); ++i) {
    const std::optional<Ratio> element = execute(kind.as<Map>()->expr, known, i);
    if (!element) return std::nullopt;
    elements.push_back(*element);
  }
  return elements;
}

std::optional<Ratios> follow(Value value, int depth) {
  const Node* node = value.producer();
  if (node == nullptr || depth > kDeepest || !is_followed(value.type())) return std::nullopt;
  if (!value.builder().is_constant(value)) {
    Values inputs;
    for (std::size_t i = 0; i < node->inputs.size(); ++i) inputs.push_back(value.operand(i));
    return follow(node->op, inputs, value.type(), depth);
  }
  const Tensor tensor = *value.builder().constant_value(value);
  Ratios elements;
  if (!is_float(tensor.dtype())) {
    for (const std::int64_t element : to_integers(tensor)) elements.push_back({element});
    return elements;
  }
  for (const double element : to_doubles(tensor)) {
    const std::optional<Ratio> ratio = from_float(element);
    if (!ratio) return std::nullopt;
    elements.push_back(*ratio);
  }
  return elements;
}

// Arithmetic that overflows, or an index that is open or out of range, is left for run time.
template <class Follow>
std::optional<Dims> integers(const Type& type, Follow follow_it) try {
  if (is_float(type.dtype) || !is_followed(type)) return std::nullopt;
  const std::optional<Ratios> elements = follow_it();
  if (!elements) return std::nullopt;
  Dims dims;
  for (const Ratio& element : *elements) dims.push_back(element.top);
  return dims;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

std::optional<Dims> dims_of_result(const Op& op, const Values& inputs, const Type& result) {
  return integers(result, [&] { return follow(op, inputs, result, 0); });
}

std::optional<Dims> dims_of_value(Value value) {
  return integers(value.type(), [&] { return follow(value, 0); });
}

}  // namespace tempra::ir
