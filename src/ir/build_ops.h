#pragma once

#include <vector>

#include "ir/builder.h"

// Primitives as functions of values. Each checks its operands, works out its result's shape and throws an
// Error that names the shapes. Negative axes count from the end, and element-wise operands broadcast.
namespace tempra::ir {

/// A value, or a number that takes the type of the values beside it.
struct Operand {
  Operand(Value tensor) : value(tensor) {}
  Operand(double literal) : number(literal) {}
  Value value;
  double number = 0;
};

Value apply(Opcode opcode, const std::vector<Operand>& operands);
Value cast(Value x, DType type);
Value bitcast(Value x, DType type);

// clang-format off
inline Value operator-(Value x) { return apply(Opcode::Neg, {x}); }
inline Value operator~(Value x) { return apply(Opcode::Not, {x}); }
inline Value operator+(Operand a, Operand b) { return apply(Opcode::Add, {a, b}); }
inline Value operator-(Operand a, Operand b) { return apply(Opcode::Sub, {a, b}); }
inline Value operator*(Operand a, Operand b) { return apply(Opcode::Mul, {a, b}); }
inline Value operator/(Operand a, Operand b) { return apply(Opcode::Div, {a, b}); }
inline Value operator%(Operand a, Operand b) { return apply(Opcode::Rem, {a, b}); }
inline Value operator&(Operand a, Operand b) { return apply(Opcode::And, {a, b}); }
inline Value operator|(Operand a, Operand b) { return apply(Opcode::Or, {a, b}); }
inline Value operator^(Operand a, Operand b) { return apply(Opcode::Xor, {a, b}); }
inline Value operator<<(Operand a, Operand b) { return apply(Opcode::ShiftLeft, {a, b}); }
inline Value operator>>(Operand a, Operand b) { return apply(Opcode::ShiftRight, {a, b}); }
inline Value operator<(Operand a, Operand b) { return apply(Opcode::Less, {a, b}); }
inline Value operator<=(Operand a, Operand b) { return apply(Opcode::LessEqual, {a, b}); }
inline Value operator>(Operand a, Operand b) { return b < a; }
inline Value operator>=(Operand a, Operand b) { return b <= a; }
inline Value equal(Operand a, Operand b) { return apply(Opcode::Equal, {a, b}); }
inline Value minimum(Operand a, Operand b) { return apply(Opcode::Min, {a, b}); }
inline Value maximum(Operand a, Operand b) { return apply(Opcode::Max, {a, b}); }
inline Value clamp(Value x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
inline Value pow(Value a, Operand b) { return apply(Opcode::Pow, {a, b}); }
inline Value where(Value condition, Operand a, Operand b) { return apply(Opcode::Select, {condition, a, b}); }
inline Value abs(Value x) { return apply(Opcode::Abs, {x}); }
inline Value floor(Value x) { return apply(Opcode::Floor, {x}); }
inline Value ceil(Value x) { return apply(Opcode::Ceil, {x}); }
inline Value round(Value x) { return apply(Opcode::Round, {x}); }
inline Value sqrt(Value x) { return apply(Opcode::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Opcode::Exp, {x}); }
inline Value expm1(Value x) { return apply(Opcode::Expm1, {x}); }
inline Value log(Value x) { return apply(Opcode::Log, {x}); }
inline Value log1p(Value x) { return apply(Opcode::Log1p, {x}); }
inline Value sigmoid(Value x) { return apply(Opcode::Sigmoid, {x}); }
inline Value erf(Value x) { return apply(Opcode::Erf, {x}); }
inline Value sin(Value x) { return apply(Opcode::Sin, {x}); }
inline Value cos(Value x) { return apply(Opcode::Cos, {x}); }
inline Value tanh(Value x) { return apply(Opcode::Tanh, {x}); }
// clang-format on

/// `axis` as a position from the front.
int normalize_axis(std::int64_t axis, int rank);
/// The shape that two shapes broadcast to, as in NumPy.
Dims broadcast_shapes(Builder& builder, const Dims& a, const Dims& b);

Value reshape(Value x, Dims shape);
Value transpose(Value x, const std::vector<int>& order);
/// Moves one axis, and keeps the order of the others.
Value move_axis(Value x, int from, int to);
/// Adds leading axes as needed. Each length of x must be 1 or the one in `shape`.
Value broadcast_to(Value x, const Dims& shape);
/// `length` elements from `start` on. The caller makes sure that they are in range.
Value slice(Value x, int axis, const Dim& start, const Dim& length, std::int64_t step = 1);
Value concat(const Values& parts, int axis);

Value gather(Value data, Value indices, int axis);
Value scatter(Value data, Value indices, Value updates, Combine combine);

Value reduce(Value x, Combine combine, std::vector<int> axes);
Value arg_reduce(Value x, int axis, bool largest);
Value cumulate(Value x, Combine combine, int axis);
/// Values and positions, along any axis.
Values top_k(Value x, const Dim& k, int axis, bool largest);
/// `lengths` are the result's spatial lengths.
Value window(Value x, Combine combine, Sliding sliding, const Dims& lengths);

/// Operands of rank 2 or more, whose leading axes broadcast.
Value matmul(Value a, Value b);
/// Channels-last. `lengths` are the result's spatial lengths.
Value conv(Value x, Value weights, Sliding sliding, std::int64_t groups, const Dims& lengths);
Values recurrent(Value x, Value initial, const Values& weights, std::vector<Recurrent::Stage> stages);

/// Along any axis.
Value softmax(Value x, int axis, bool log = false);
Value normalize(Value x, std::vector<int> axes, float epsilon, bool center = true);

struct Interpolation {
  int axis;
  Value positions, weights;
};
Value resample(Value x, std::vector<Interpolation> along);
Value suppress(Value boxes, Value candidates, Value threshold, Value limit);

}  // namespace tempra::ir
