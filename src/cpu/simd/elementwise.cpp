#include "cpu/simd/interleave.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>
#include <utility>

#include "cpu/simd/math-inl.h"
#include "ir/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

/// The operands from `kVarying` on are constants.
template <auto kFunction, std::size_t kVarying, std::size_t... kOperand>
HWY_INLINE void apply(float* y, const void* const* operands, Index count, std::index_sequence<kOperand...>) {
  const float* const x[] = {static_cast<const float*>(operands[kOperand])...};
  const Vector constants[] = {(kOperand < kVarying ? zero() : splat(*x[kOperand]))...};
  const auto at = [&](Index i, auto lanes) HWY_ATTR {
    return kFunction((kOperand < kVarying ? lanes.load(x[kOperand] + i) : constants[kOperand])...);
  };
  Index i = 0;
  for (; kLanes > 1 && i + 4 * kLanes <= count; i += 4 * kLanes) {
    Tile<1, 4> results;
    results.for_each([&](Vector& result, int, Index c, Whole) HWY_ATTR { result = at(i + c, kWhole); });
    results.store(y + i, 0);
  }
  for (; i < count; i += kLanes) {
    const Part lanes{std::min(kLanes, count - i)};
    lanes.store(at(i, lanes), y + i);
  }
}

template <auto kFunction, std::size_t kVarying = 1, std::size_t kConstants = 0>
HWY_FLATTEN void loop(void* results, const void* const* operands, Index count) {
  static_assert(kVarying + kConstants <= kMostOperands);
  apply<kFunction, kVarying>(static_cast<float*>(results), operands, count,
                             std::make_index_sequence<kVarying + kConstants>());
}

[[maybe_unused]] HWY_NOINLINE Vector lane_by_lane(Vector x, float (*function)(float)) {
  float lanes[kLanes];
  kWhole.store(x, lanes);
  for (float& lane : lanes) lane = function(lane);
  return kWhole.load(lanes);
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
// clang-format on

// Common runs of opcodes, mostly activations.

HWY_INLINE Vector affine(Vector x, Vector a, Vector b) { return add(mul(x, a), b); }
HWY_INLINE Vector affine_relu(Vector x, Vector a, Vector b, Vector low) {
  return at_least(affine(x, a, b), low);
}
HWY_INLINE Vector silu(Vector x) { return mul(x, sigmoid(x)); }
HWY_INLINE Vector gelu(Vector x, Vector factor, Vector one, Vector half) {
  return mul(mul(x, add(erf_beside_one(mul(x, factor)), one)), half);
}
HWY_INLINE Vector gelu_halved_first(Vector x, Vector factor, Vector one, Vector half) {
  return mul(mul(x, half), add(erf_beside_one(mul(x, factor)), one));
}
HWY_INLINE Vector hard_sigmoid(Vector x, Vector a, Vector b, Vector low, Vector high) {
  return clamp(affine(x, a, b), low, high);
}
HWY_INLINE Vector hard_swish(Vector x, Vector a, Vector b, Vector low, Vector high) {
  return mul(x, hard_sigmoid(x, a, b, low, high));
}
HWY_INLINE Vector hard_swish_scaled_last(Vector x, Vector b, Vector low, Vector high, Vector factor) {
  return mul(mul(x, clamp(add(x, b), low, high)), factor);
}
HWY_INLINE Vector if_less(Vector a, Vector b, Vector c, Vector d) {
  return hn::IfThenElse(hn::Lt(a, b), c, d);
}
HWY_INLINE Vector if_less_equal(Vector a, Vector b, Vector c, Vector d) {
  return hn::IfThenElse(hn::Le(a, b), c, d);
}
HWY_INLINE Vector leaky(Vector x, Vector slope, Vector knee) { return if_less(x, knee, mul(x, slope), x); }
HWY_INLINE Vector elu(Vector x, Vector knee, Vector alpha) {
  return if_less(knee, x, x, mul(expm1(x), alpha));
}

// These vector forms hold for a range. A vector with a lane outside it goes to the C library.

HWY_INLINE bool is_within(Vector x, float low, float high) {
  return hn::AllTrue(kFloats, hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high))));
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

std::span<const Formula> formulas() {
  // Without vectors, the scalar loops are the better choice.
#if HWY_TARGET == HWY_SCALAR
  return {};
#else
  static constexpr Formula kAll[] = {
      {"Mul Mul $0 Add Erf Mul $0 #1 #2 #3", loop<gelu, 1, 3>},
      {"Mul Mul $0 #3 Add Erf Mul $0 #1 #2", loop<gelu_halved_first, 1, 3>},
      {"Mul Min Max Add Mul $0 #1 #2 #3 #4 $0", loop<hard_swish, 1, 4>},
      {"Mul Mul Min Max Add $0 #1 #2 #3 $0 #4", loop<hard_swish_scaled_last, 1, 4>},
      {"Min Max Add Mul $0 #1 #2 #3 #4", loop<hard_sigmoid, 1, 4>},
      {"Mul Sigmoid $0 $0", loop<silu>},
      {"Select Less #1 $0 $0 Mul Expm1 $0 #2", loop<elu, 1, 2>},
      {"Select Less $0 #2 Mul $0 #1 $0", loop<leaky, 1, 2>},
      {"Select Less $0 #2 Mul $0 $1 $0", loop<leaky, 2, 1>},
      {"Select Less $0 $1 $2 $3", loop<if_less, 4>},
      {"Select LessEqual $0 $1 $2 $3", loop<if_less_equal, 4>},
      {"Max Add Mul $0 $1 $2 #3", loop<affine_relu, 3, 1>},
      {"Min Max $0 #1 #2", loop<clamp<Vector>, 1, 2>},
      {"Add Mul $0 $1 $2", loop<affine, 3>},
      {"Add $0 #1", loop<add, 1, 1>},
      {"Mul $0 #1", loop<mul, 1, 1>},
      {"Max $0 #1", loop<at_least<Vector>, 1, 1>},
      {"Add $0 $1", loop<add, 2>},
      {"Sub $0 $1", loop<sub, 2>},
      {"Mul $0 $1", loop<mul, 2>},
      {"Div $0 $1", loop<div, 2>},
      {"Min $0 $1", loop<minimum, 2>},
      {"Max $0 $1", loop<maximum, 2>},
      {"Neg $0", loop<neg>},
      {"Abs $0", loop<abs>},
      {"Floor $0", loop<floor>},
      {"Ceil $0", loop<ceil>},
      {"Round $0", loop<round>},
      {"Sqrt $0", loop<sqrt>},
      {"Exp $0", loop<exp>},
      {"Expm1 $0", loop<expm1>},
      {"Log $0", loop<log>},
      {"Log1p $0", loop<log1p>},
      {"Sigmoid $0", loop<sigmoid>},
      {"Erf $0", loop<erf>},
      {"Sin $0", loop<sin>},
      {"Cos $0", loop<cos>},
      {"Tanh $0", loop<tanh>},
  };
  return kAll;
#endif
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(formulas);

std::span<const Formula> formulas() { return HWY_DYNAMIC_DISPATCH(formulas)(); }

}  // namespace tempra::cpu::simd
#endif
