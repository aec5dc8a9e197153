#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

template <Opcode kOpcode>
Value unary(Node& n) {
  return apply(kOpcode, {n.input(0)});
}

template <Opcode kOpcode>
Value binary(Node& n) {
  return apply(kOpcode, {n.input(0), second_operand(n)});
}

template <Opcode kOpcode>
Value variadic(Node& n) {
  const Values inputs = n.inputs();
  Value result = inputs[0];
  for (std::size_t i = 1; i < inputs.size(); ++i) result = apply(kOpcode, {result, inputs[i]});
  return result;
}

/// Integers are whole already.
template <Opcode kOpcode>
Value rounding(Node& n) {
  return is_integer(n.input(0).dtype()) ? n.input(0) : unary<kOpcode>(n);
}

Value average(Node& n) { return variadic<Opcode::Add>(n) / static_cast<double>(n.input_count()); }
Value reciprocal(Node& n) { return 1 / n.input(0); }

Value error_function(Node& n) {
  const Value x = n.input(0);
  return is_integer(x.dtype()) ? cast(erf(cast(x, DType::F32)), x.dtype()) : erf(x);
}

Value sign(Node& n) {
  const Value x = n.input(0), positive = where(x > 0, 1, x);
  return is_unsigned(x.dtype()) ? positive : where(x < 0, -1, positive);
}

Value modulo(Node& n) {
  const Value a = n.input(0), b = n.input(1);
  if (n.flag("fmod")) return a % b;
  const Value rest = floor_mod(a, b);
  if (!is_float(a.dtype())) return rest;
  return where(equal(rest, 0), where(b < 0, -abs(rest), abs(rest)), rest);
}

Value power(Node& n) {
  const Value x = n.input(0), y = second_operand(n);
  if (product(y.shape()) == 1 && y.rank() <= x.rank() && n.builder().is_constant(y)) {
    const double exponent = to_doubles(n.constant(cast(y, DType::F64)))[0];
    if (exponent == 1) return x;
    if (exponent == 2) return x * x;
    if (exponent == 3) return x * x * x;
    if (exponent == 0.5 && is_float(x.dtype())) return sqrt(x);
  }
  if (is_integer(x.dtype()) && is_float(y.dtype())) {
    return cast(pow(cast(x, DType::F64), cast(y, DType::F64)), x.dtype());
  }
  return pow(x, cast(y, x.dtype()));
}

Value clip(Node& n) {
  Value x = n.input(0);
  if (n.has_attr("min")) x = maximum(x, n.attr<float>("min"));
  if (n.has_input(1)) x = maximum(x, n.scalar(1));
  if (n.has_attr("max")) x = minimum(x, n.attr<float>("max"));
  if (n.has_input(2)) x = minimum(x, n.scalar(2));
  return x;
}

}  // namespace

Family arithmetic() {
  using enum Opcode;
  return {"Arithmetic",
          {
              {"Abs", unary<Abs>},
              {"Acos", unary<Acos>},
              {"Acosh", unary<Acosh>},
              {"Add", binary<Add>},
              {"Asin", unary<Asin>},
              {"Asinh", unary<Asinh>},
              {"Atan", unary<Atan>},
              {"Atanh", unary<Atanh>},
              {"Ceil", rounding<Ceil>},
              {"Clip", clip},
              {"Cos", unary<Cos>},
              {"Cosh", unary<Cosh>},
              {"Div", binary<Div>, Mode::Plain, "an integer divided by zero gives zero."},
              {"Erf", error_function},
              {"Exp", unary<Exp>},
              {"Expm1", unary<Expm1>},
              {"Floor", rounding<Floor>},
              {"Log", unary<Log>},
              {"Log1p", unary<Log1p>},
              {"Max", variadic<Max>},
              {"Mean", average, Mode::Widened},
              {"Min", variadic<Min>},
              {"Mod", modulo},
              {"Mul", binary<Mul>},
              {"Neg", unary<Neg>},
              {"Pow", power, Mode::Widened},
              {"Reciprocal", reciprocal},
              {"Round", rounding<Round>},
              {"Sigmoid", unary<Sigmoid>},
              {"Sign", sign},
              {"Sin", unary<Sin>},
              {"Sinh", unary<Sinh>},
              {"Sqrt", unary<Sqrt>},
              {"Sub", binary<Sub>},
              {"Sum", variadic<Add>, Mode::Widened},
              {"Tan", unary<Tan>},
              {"Tanh", unary<Tanh>},
          }};
}

}  // namespace tempra::lower
