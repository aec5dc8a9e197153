#pragma once

#include "core/dtype.h"
#include "ir/build_ops.h"

// A cast that only gives an operator's result its declared 16-bit type. Unlike a cast that the model asks
// for, it need not round.
namespace tempra::ir {

inline bool is_narrowing(const Instruction& cast) { return cast.opcode == Opcode::Cast && cast.integer != 0; }

/// A plain cast, unless it is from F32 to a 16-bit float.
inline Value narrow(Value x, DType type) {
  if (x.dtype() != DType::F32 || !is_half(type)) return cast(x, type);
  Expr expr;
  expr.results = {
      expr.add({.opcode = Opcode::Cast, .type = type, .args = {expr.input(0, x.dtype())}, .integer = 1})};
  return x.builder().add(Map{std::move(expr)}, {x}, Type{type, x.shape()});
}

}  // namespace tempra::ir
