#include "passes/term.h"

#include <cstring>

#include "core/dtype.h"

namespace tempra::passes {

using ir::Opcode;

Term::Term(Value value) : value_(value) {
  while (made_by<ir::Broadcast>(value_) != nullptr) value_ = value_.operand(0);
  if (const auto* map = made_by<ir::Map>(value_)) instruction_ = map->expr.results[0];
}

Term Term::operand(Opcode opcode, int i) const {
  if (!is(opcode)) return {};
  Term part = *this;
  part.instruction_ = code().args[i];
  return part.is(Opcode::Input) ? Term(value_.operand(part.code().args[0])) : part;
}

std::optional<double> Term::number() const {
  return is(Opcode::Constant) && is_float(code().type) ? std::optional(code().real) : std::nullopt;
}

Value Term::value() const {
  return instruction_ < 0 || instruction_ == made_by<ir::Map>(value_)->expr.results[0] ? value_ : Value();
}

bool Term::same_as(const Term& other) const {
  return value_ && other.value_ && value_.same_as(other.value_) && instruction_ == other.instruction_;
}

Term Term::plus_number(double& addend) const {
  for (const int i : {0, 1}) {
    if (const auto literal = operand(Opcode::Add, i).number()) {
      addend = *literal;
      return operand(Opcode::Add, 1 - i);
    }
  }
  return {};
}

Term Term::times_number(double& factor) const {
  for (const int i : {0, 1}) {
    if (const auto literal = operand(Opcode::Mul, i).number()) {
      factor *= *literal;
      return operand(Opcode::Mul, 1 - i);
    }
  }
  const auto divisor = operand(Opcode::Div, 1).number();
  if (!divisor) return {};
  factor /= *divisor;
  return operand(Opcode::Div, 0);
}

Value before_movement(Value value) {
  constexpr int kFarthest = 16;  // keeps a long chain of movement from taking quadratic time
  for (int i = 0; i < kFarthest && value.producer() != nullptr; ++i) {
    if (!value.producer()->is<ir::Reshape, ir::Transpose, ir::Broadcast, ir::Slice>()) break;
    value = value.operand(0);
  }
  return value;
}

std::optional<Tensor> uniform_element(Value value) {
  const auto* constant = made_by<ir::Constant>(before_movement(value));
  if (constant == nullptr || constant->value.size() == 0 || is_coded(value.dtype())) return std::nullopt;
  const Tensor& tensor = constant->value;
  const std::size_t width = size_of(tensor.dtype());
  const auto* bytes = static_cast<const std::byte*>(tensor.data());
  if (std::memcmp(bytes, bytes + width, tensor.byte_size() - width) != 0) return std::nullopt;
  return Tensor(tensor.dtype(), {}, tensor.data(), {}, tensor.owner());
}

}  // namespace tempra::passes
