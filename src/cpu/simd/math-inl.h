// Functions of float vectors, right to a few units in the last place, and for infinities and NaN.
#if defined(TEMPRA_CPU_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TEMPRA_CPU_MATH_INL_H
#undef TEMPRA_CPU_MATH_INL_H
#else
#define TEMPRA_CPU_MATH_INL_H
#endif

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {

/// The highest power's coefficient comes first.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float highest, Rest... rest) {
  Vector sum = splat(highest);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

/// e^x as 2^power * (1 + rest), for |x| under 200.
struct Exponential {
  using Integers = hn::RebindToSigned<Floats>;
  hn::Vec<Integers> power;
  Vector rest;

  HWY_INLINE explicit Exponential(Vector x) {
    // Adding 1.5 * 2^23 rounds to an integer, which then stands in the low bits.
    const Vector rounder = splat(12582912.F), rounded = hn::MulAdd(x, splat(1.44269504F), rounder);
    const Vector n = hn::Sub(rounded, rounder);
    power = hn::Sub(hn::BitCast(Integers(), rounded), hn::BitCast(Integers(), rounder));
    // ln 2 in two parts, of which the first multiplies exactly.
    const Vector r = hn::NegMulAdd(n, splat(1.42860677e-6F), hn::NegMulAdd(n, splat(0.693145752F), x));
    // A minimax fit of e^r - 1.
    rest = hn::MulAdd(hn::Mul(r, r),
                      polynomial(r, 8.33807528e-3F, 4.18727177e-2F, 0.166668312F, 0.499994018F), r);
  }

  /// For n from -127, which gives 0, to 128, which gives infinity.
  static HWY_INLINE Vector two_to(hn::Vec<Integers> n) {
    return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Add(n, hn::Set(Integers(), 127))));
  }
};

HWY_INLINE Vector exp(Vector x) {
  const Exponential e(at_most(at_least(x, splat(-104)), splat(89)));
  // Two factors reach both the subnormal and the largest numbers.
  const auto half = hn::ShiftRight<1>(e.power);
  const Vector first = Exponential::two_to(half), second = Exponential::two_to(hn::Sub(e.power, half));
  return hn::Mul(hn::MulAdd(e.rest, first, first), second);
}

/// For x up to 88. What would be subnormal is 0, which spares later products a slow path.
HWY_INLINE Vector normal_exp(Vector x) {
  const Exponential e(at_least(x, splat(-88)));
  const Vector scale = Exponential::two_to(e.power);
  return hn::MulAdd(e.rest, scale, scale);
}

HWY_INLINE Vector expm1(Vector x) {
  const Exponential e(at_most(at_least(x, splat(-30)), splat(89)));
  // Half of the result, since 2^128 is no float.
  const Vector scale = Exponential::two_to(hn::Sub(e.power, hn::Set(Exponential::Integers(), 1)));
  const Vector half = hn::MulAdd(e.rest, scale, hn::Sub(scale, splat(0.5F)));
  return hn::Add(half, half);
}

HWY_INLINE Vector sigmoid(Vector x) {
  // From 88.5 on, the power of two is infinite.
  const Exponential e(at_most(at_least(hn::Neg(x), splat(-30)), splat(88.5F)));
  return hn::Div(splat(1), hn::MulAdd(hn::Add(e.rest, splat(1)), Exponential::two_to(e.power), splat(1)));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector e = expm1(hn::Mul(hn::Abs(x), splat(-2)));
  return hn::CopySign(hn::Div(e, hn::Add(e, splat(2))), x);
}

/// Minimax fits of erf(x) / x up to 1, and of log(1 - erf(x)) from there to 4, beyond which erf rounds to 1.
HWY_INLINE Vector erf(Vector x) {
  const Vector size = at_most(hn::Abs(x), splat(4));
  const Vector near = polynomial(hn::Mul(x, x), -5.6313514e-4F, 4.9175355e-3F, -2.6711298e-2F, 0.1128018F,
                                 -0.37612325F, 1.1283791F);
  const Exponential e(polynomial(size, 1.46633611e-4F, -2.53848778e-3F, 2.01275982e-2F, -9.93886217e-2F,
                                 -0.64258045F, -1.12433326F, -1.03899592e-3F));
  const Vector scale = Exponential::two_to(e.power),
               far = hn::Sub(splat(1), hn::MulAdd(e.rest, scale, scale));
  return hn::IfThenElse(hn::Gt(size, splat(1)), hn::CopySignToAbs(far, x), hn::Mul(x, near));
}

/// erf(x) to the last place of 1, which is enough where 1 is added, as in GELU. It takes two thirds of the
/// work.
HWY_INLINE Vector erf_beside_one(Vector x) {
  // Minimax fits of log2(1 - erf(x)), and of 2^r within a half of 0.
  const Vector size = at_most(hn::Abs(x), splat(4)), rounder = splat(12582912.F + 127);
  const Vector slope = polynomial(size, -4.53542541e-5F, 4.45476641e-4F, -1.48935495e-3F, -7.74750818e-4F,
                                  2.82537706e-2F, -0.148481649F, -0.918416387F, -1.62790859F);
  const Vector rounded = hn::MulAdd(slope, size, rounder),
               r = hn::MulAdd(slope, size, hn::Sub(rounder, rounded));
  const Vector scale = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(Exponential::Integers(), rounded)));
  const Vector rest =
      polynomial(r, 1.32647425e-3F, 9.671518e-3F, 5.55073376e-2F, 0.24022242F, 0.693146978F, 1.F);
  return hn::CopySign(hn::NegMulAdd(rest, scale, splat(1)), x);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
