#pragma once

#include <optional>

#include "passes/rewriter.h"

namespace tempra::passes {

/// A value as an arithmetic expression, for matching patterns. It looks into Maps and through Broadcasts. A
/// term that did not match is null, and so are its parts.
class Term {
 public:
  Term() = default;
  explicit Term(Value value);

  explicit operator bool() const { return static_cast<bool>(value_); }
  bool is(ir::Opcode opcode) const { return instruction_ >= 0 && code().opcode == opcode; }
  /// Operand `i`, if this applies `opcode`.
  Term operand(ir::Opcode opcode, int i = 0) const;
  /// The value of a float literal.
  std::optional<double> number() const;
  /// The tensor that holds it, before any broadcast. Null for what is only a part of a Map.
  Value value() const;
  bool same_as(const Term& other) const;

  /// If this is x + c or c + x with a literal c, gives x and sets `addend`.
  Term plus_number(double& addend) const;
  /// If this is x * c, c * x or x / c with a literal c, gives x and multiplies `factor`.
  Term times_number(double& factor) const;

 private:
  const ir::Instruction& code() const { return made_by<ir::Map>(value_)->expr.code[instruction_]; }

  Value value_;
  int instruction_ = -1;
};

/// Where a value's elements come from, before Reshapes, Transposes, Broadcasts and Slices.
Value before_movement(Value value);

/// The one element, if a value is a constant whose elements are all the same, or movement of one.
std::optional<Tensor> uniform_element(Value value);

}  // namespace tempra::passes
