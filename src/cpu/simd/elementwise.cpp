#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include "cpu/simd/math-inl.h"
#include "ir/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

template <auto kFunction, int... kOperand>
void loop(void* results, const void* const* operands, Index count) {
  auto* y = static_cast<float*>(results);
  const float* const x[] = {static_cast<const float*>(operands[kOperand])...};
  for_each_vector(count, [&](Index i, auto lanes)
                             HWY_ATTR { lanes.store(kFunction(lanes.load(x[kOperand] + i)...), y + i); });
}

HWY_NOINLINE Vector lane_by_lane(Vector x, float (*function)(float)) {
  float lanes[kLanes];
  kWhole.store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return kWhole.load(lanes);
}

// A vector form holds for a range. A vector with a lane outside it goes to the C library.
HWY_INLINE bool is_within(Vector x, float low, float high) {
  return hn::AllTrue(kFloats, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
}

// clang-format off
HWY_INLINE Vector neg(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector abs(Vector x) { return hn::Abs(x); }
HWY_INLINE Vector floor(Vector x) { return hn::Floor(x); }
HWY_INLINE Vector ceil(Vector x) { return hn::Ceil(x); }
HWY_INLINE Vector round(Vector x) { return hn::Round(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
HWY_INLINE Vector add(Vector a, Vector b) { return hn::Add(a, b); }
HWY_INLINE Vector sub(Vector a, Vector b) { return hn::Sub(a, b); }
HWY_INLINE Vector mul(Vector a, Vector b) { return hn::Mul(a, b); }
HWY_INLINE Vector div(Vector a, Vector b) { return hn::Div(a, b); }
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) { return at_most(at_least(x, low), high); }
HWY_INLINE Vector if_less(Vector a, Vector b, Vector c, Vector d) { return hn::IfThenElse(hn::Lt(a, b), c, d); }
// clang-format on

HWY_INLINE Vector if_less_equal(Vector a, Vector b, Vector c, Vector d) {
  return hn::IfThenElse(hn::Le(a, b), c, d);
}
HWY_INLINE Vector expm1(Vector x) {
  return is_within(x, -kInfinity, 88) ? normal_expm1(x) : lane_by_lane(x, scalar::expm1);
}
HWY_INLINE Vector log(Vector x) {
  return is_within(x, 1e-37F, 1e38F) ? hn::Log(kFloats, x) : lane_by_lane(x, scalar::log);
}
HWY_INLINE Vector log1p(Vector x) {
  return is_within(x, -0.99F, 1e30F) ? hn::Log1p(kFloats, x) : lane_by_lane(x, scalar::log1p);
}
HWY_INLINE Vector sin(Vector x) {
  return is_within(x, -3e4F, 3e4F) ? hn::Sin(kFloats, x) : lane_by_lane(x, scalar::sin);
}
HWY_INLINE Vector cos(Vector x) {
  return is_within(x, -3e4F, 3e4F) ? hn::Cos(kFloats, x) : lane_by_lane(x, scalar::cos);
}

}  // namespace

Loop float_loop(ir::Opcode opcode) {
  // Without vectors, the C library is the better choice.
  if constexpr (kLanes == 1) return nullptr;
  using enum ir::Opcode;
  switch (opcode) {
    case Neg: return loop<neg, 0>;
    case Abs: return loop<abs, 0>;
    case Floor: return loop<floor, 0>;
    case Ceil: return loop<ceil, 0>;
    case Round: return loop<round, 0>;
    case Sqrt: return loop<sqrt, 0>;
    case Exp: return loop<exp, 0>;
    case Expm1: return loop<expm1, 0>;
    case Log: return loop<log, 0>;
    case Log1p: return loop<log1p, 0>;
    case Sigmoid: return loop<sigmoid, 0>;
    case Erf: return loop<erf, 0>;
    case Sin: return loop<sin, 0>;
    case Cos: return loop<cos, 0>;
    case Tanh: return loop<tanh, 0>;
    case Add: return loop<add, 0, 1>;
    case Sub: return loop<sub, 0, 1>;
    case Mul: return loop<mul, 0, 1>;
    case Div: return loop<div, 0, 1>;
    case Min: return loop<minimum, 0, 1>;
    case Max: return loop<maximum, 0, 1>;
    default: return nullptr;
  }
}

Loop compound_loop(Compound compound) {
  switch (compound) {
    case Compound::Clamp: return loop<clamp, 0, 1, 2>;
    case Compound::IfLess: return loop<if_less, 0, 1, 2, 3>;
    default: return loop<if_less_equal, 0, 1, 2, 3>;
  }
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(float_loop);
HWY_EXPORT(compound_loop);

Loop float_loop(ir::Opcode opcode) { return HWY_DYNAMIC_DISPATCH(float_loop)(opcode); }
Loop compound_loop(Compound compound) { return HWY_DYNAMIC_DISPATCH(compound_loop)(compound); }

}  // namespace tempra::cpu::simd
#endif
