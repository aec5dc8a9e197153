#include "lower/codes.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value is_infinite(Node& n) {
  const Value x = widened(decoded(n.input(0)));
  expect_float(x);
  Value found = full(n.builder(), x.shape(), 0, DType::Bool);
  if (n.flag("detect_positive", true)) found = found | equal(x, kInfinity);
  if (n.flag("detect_negative", true)) found = found | equal(x, -kInfinity);
  return found;
}

Value bit_shift(Node& n) {
  n.attr<std::string>("direction");
  const bool left = n.choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  return left ? n.input(0) << n.input(1) : n.input(0) >> n.input(1);
}

Value bit_not(Node& n) { return ~n.input(0); }
Value bit_and(Node& n) { return n.input(0) & second_operand(n); }
Value bit_or(Node& n) { return n.input(0) | second_operand(n); }
Value bit_xor(Node& n) { return n.input(0) ^ second_operand(n); }

}  // namespace

Family logic() {
  return {"Comparisons and bits",
          {
              {"And", bit_and},
              {"BitShift", bit_shift},
              {"BitwiseAnd", bit_and},
              {"BitwiseNot", bit_not},
              {"BitwiseOr", bit_or},
              {"BitwiseXor", bit_xor},
              {"Equal", [](Node& n) { return equal(n.input(0), second_operand(n)); }},
              {"Greater", [](Node& n) { return n.input(0) > second_operand(n); }},
              {"GreaterOrEqual", [](Node& n) { return n.input(0) >= n.input(1); }},
              {"IsInf", is_infinite},
              {"IsNaN", [](Node& n) { return is_nan(decoded(n.input(0))); }},
              {"Less", [](Node& n) { return n.input(0) < second_operand(n); }},
              {"LessOrEqual", [](Node& n) { return n.input(0) <= n.input(1); }},
              {"Not", bit_not},
              {"Or", bit_or},
              {"Where", [](Node& n) { return where(n.input(0), n.input(1), n.input(2)); }},
              {"Xor", bit_xor},
          }};
}

}  // namespace tempra::lower
