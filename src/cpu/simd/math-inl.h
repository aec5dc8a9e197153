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
    rest = hn::MulAdd(hn::Mul(r, r), polynomial(r, 1 / 5040.F, 1 / 720.F, 1 / 120.F, 1 / 24.F, 1 / 6.F, 0.5F),
                      r);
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

/// For x up to 88.
HWY_INLINE Vector normal_expm1(Vector x) {
  const Exponential e(at_least(x, splat(-88)));
  const Vector scale = Exponential::two_to(e.power);
  return hn::MulAdd(e.rest, scale, hn::Sub(scale, splat(1)));
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector e = normal_exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, zero()), e, splat(1)), hn::Add(e, splat(1)));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector e = normal_expm1(hn::Mul(hn::Abs(x), splat(-2)));
  return hn::CopySign(hn::Div(e, hn::Add(e, splat(2))), x);
}

/// A minimax fit of erf(x) / x as a ratio of polynomials in x^2. Beyond its range erf rounds to 1.
HWY_INLINE Vector erf(Vector x) {
  const Vector square = hn::Mul(x, x);
  const Vector above = polynomial(square, 2.0500862e-6F, 2.84883443e-4F, 3.76563953e-3F, 5.27487935e-2F,
                                  0.190406964F, 1.12837915F);
  const Vector below =
      polynomial(square, 3.80917413e-5F, 1.16254137e-3F, 1.49692617e-2F, 0.114109321F, 0.502076519F, 1.F);
  return hn::IfThenElse(hn::Gt(square, splat(15)), hn::CopySignToAbs(splat(1), x),
                        hn::Div(hn::Mul(x, above), below));
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
