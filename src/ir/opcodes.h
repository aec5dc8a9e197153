#pragma once

// The scalar operations: X(Name, function in scalar.h, operands, accepted types, result type).
// All operands have one type, except that Select's first is a bool.
#define TEMPRA_OPCODES(X)                       \
  X(Neg, neg, 1, Numbers, Same)                 \
  X(Abs, abs, 1, Numbers, Same)                 \
  X(Not, bit_not, 1, Bits, Same)                \
  X(Floor, floor, 1, Floats, Same)              \
  X(Ceil, ceil, 1, Floats, Same)                \
  X(Round, round, 1, Floats, Same)              \
  X(Sqrt, sqrt, 1, Floats, Same)                \
  X(Exp, exp, 1, Floats, Same)                  \
  X(Expm1, expm1, 1, Floats, Same)              \
  X(Log, log, 1, Floats, Same)                  \
  X(Log1p, log1p, 1, Floats, Same)              \
  X(Sigmoid, sigmoid, 1, Floats, Same)          \
  X(Erf, erf, 1, Floats, Same)                  \
  X(Sin, sin, 1, Floats, Same)                  \
  X(Cos, cos, 1, Floats, Same)                  \
  X(Tan, tan, 1, Floats, Same)                  \
  X(Asin, asin, 1, Floats, Same)                \
  X(Acos, acos, 1, Floats, Same)                \
  X(Atan, atan, 1, Floats, Same)                \
  X(Sinh, sinh, 1, Floats, Same)                \
  X(Cosh, cosh, 1, Floats, Same)                \
  X(Tanh, tanh, 1, Floats, Same)                \
  X(Asinh, asinh, 1, Floats, Same)              \
  X(Acosh, acosh, 1, Floats, Same)              \
  X(Atanh, atanh, 1, Floats, Same)              \
  X(Add, add, 2, Numbers, Same)                 \
  X(Sub, sub, 2, Numbers, Same)                 \
  X(Mul, mul, 2, Numbers, Same)                 \
  X(Div, div, 2, Numbers, Same)                 \
  X(Rem, rem, 2, Numbers, Same)                 \
  X(Pow, pow, 2, Numbers, Same)                 \
  X(Min, min, 2, Any, Same)                     \
  X(Max, max, 2, Any, Same)                     \
  X(And, bit_and, 2, Bits, Same)                \
  X(Or, bit_or, 2, Bits, Same)                  \
  X(Xor, bit_xor, 2, Bits, Same)                \
  X(ShiftLeft, shift_left, 2, Integers, Same)   \
  X(ShiftRight, shift_right, 2, Integers, Same) \
  X(Equal, equal, 2, Any, Bool)                 \
  X(Less, less, 2, Any, Bool)                   \
  X(LessEqual, less_equal, 2, Any, Bool)        \
  X(Select, select, 3, Any, Same)
