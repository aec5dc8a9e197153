// What each opcode computes. The host compiler and NVRTC both read this file, so every back end means the
// same. Nothing here is undefined: integers wrap, and dividing one by zero gives zero.
#ifndef TEMPRA_IR_SCALAR_H
#define TEMPRA_IR_SCALAR_H

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

namespace tempra::scalar {

template <class T>
constexpr bool kIsFloat = T(0.5) != T(0) && T(0.5) != T(1);
template <class T>
constexpr bool kIsSigned = T(-1) < T(0);
template <class T>
constexpr bool kIsBool = T(2) == T(1);

// An unsigned type that T wraps around in.
template <class T, bool kLong = sizeof(T) == 8, bool kFloat = kIsFloat<T>>
struct Wrapping {
  using Type = T;
};
template <class T>
struct Wrapping<T, false, false> {
  using Type = unsigned;
};
template <class T>
struct Wrapping<T, true, false> {
  using Type = unsigned long long;
};
template <class T>
inline typename Wrapping<T>::Type wrapping(T x) {
  return x;
}

// clang-format off
#define TEMPRA_LIBM(name, function)                        \
  inline float name(float x) { return ::function##f(x); } \
  inline double name(double x) { return ::function(x); }
TEMPRA_LIBM(floor, floor) TEMPRA_LIBM(ceil, ceil)   TEMPRA_LIBM(round, rint)  TEMPRA_LIBM(sqrt, sqrt)
TEMPRA_LIBM(exp, exp)     TEMPRA_LIBM(expm1, expm1) TEMPRA_LIBM(log, log)     TEMPRA_LIBM(log1p, log1p)
TEMPRA_LIBM(sin, sin)     TEMPRA_LIBM(cos, cos)     TEMPRA_LIBM(tan, tan)     TEMPRA_LIBM(erf, erf)
TEMPRA_LIBM(asin, asin)   TEMPRA_LIBM(acos, acos)   TEMPRA_LIBM(atan, atan)   TEMPRA_LIBM(abs, fabs)
TEMPRA_LIBM(sinh, sinh)   TEMPRA_LIBM(cosh, cosh)   TEMPRA_LIBM(tanh, tanh)
TEMPRA_LIBM(asinh, asinh) TEMPRA_LIBM(acosh, acosh) TEMPRA_LIBM(atanh, atanh)
#undef TEMPRA_LIBM

template <class T> inline T neg(T x) { return T(-wrapping(x)); }
template <class T> inline T abs(T x) { return x > T(0) || !kIsSigned<T> ? x : neg(x); }
template <class T> inline T sigmoid(T x) { return T(1) / (T(1) + exp(-x)); }
template <class T> inline T add(T a, T b) { return T(wrapping(a) + wrapping(b)); }
template <class T> inline T sub(T a, T b) { return T(wrapping(a) - wrapping(b)); }
template <class T> inline T mul(T a, T b) { return T(wrapping(a) * wrapping(b)); }
// A NaN in either operand gives a NaN.
template <class T> inline T min(T a, T b) { return a < b || a != a ? a : b; }
template <class T> inline T max(T a, T b) { return a > b || a != a ? a : b; }
template <class T> inline T bit_not(T x) { return T(~x); }
inline bool bit_not(bool x) { return !x; }
template <class T> inline T bit_and(T a, T b) { return T(a & b); }
template <class T> inline T bit_or(T a, T b) { return T(a | b); }
template <class T> inline T bit_xor(T a, T b) { return T(a ^ b); }
template <class T> inline bool equal(T a, T b) { return a == b; }
template <class T> inline bool less(T a, T b) { return a < b; }
template <class T> inline bool less_equal(T a, T b) { return a <= b; }
template <class T> inline T select(bool condition, T a, T b) { return condition ? a : b; }
inline float rem(float a, float b) { return ::fmodf(a, b); }
inline double rem(double a, double b) { return ::fmod(a, b); }
inline float pow(float a, float b) { return ::powf(a, b); }
inline double pow(double a, double b) { return ::pow(a, b); }
// clang-format on

// Integers round towards zero.
template <class T>
inline T div(T a, T b) {
  if constexpr (!kIsFloat<T>) {
    if (b == T(0)) return T(0);
    if (kIsSigned<T> && b == T(-1)) return neg(a);
  }
  return T(a / b);
}

// Takes the sign of a.
template <class T>
inline T rem(T a, T b) {
  return b == T(0) ? T(0) : sub(a, mul(div(a, b), b));
}

template <class T>
inline T pow(T base, T exponent) {
  if constexpr (kIsSigned<T>) {
    if (exponent < T(0)) return abs(base) != T(1) ? T(0) : (exponent & 1) != 0 ? base : T(1);
  }
  T result = 1;
  for (; exponent != T(0); exponent = T(exponent / 2), base = mul(base, base)) {
    if ((exponent & 1) != 0) result = mul(result, base);
  }
  return result;
}

template <class T>
inline T shift_left(T x, T by) {
  return wrapping(by) < 8 * sizeof(T) ? T(wrapping(x) << by) : T(0);
}

template <class T>
inline T shift_right(T x, T by) {
  return wrapping(by) < 8 * sizeof(T) ? T(x >> by) : T(x >> (8 * sizeof(T) - 1) >> 1);
}

// A float becomes an integer by dropping its fraction, saturating at 64 bits and then wrapping. NaN becomes
// 0.
template <class To, class From>
inline To cast(From x) {
  if constexpr (kIsFloat<From> && !kIsFloat<To> && !kIsBool<To>) {
    constexpr From kLimit = From(9223372036854775808.0);
    if (x != x) return To(0);
    if (x < kLimit) return To(static_cast<long long>(x < -kLimit ? -kLimit : x));
    if (kIsSigned<To>) return To(~0ULL >> 1);
    return To(x < 2 * kLimit ? static_cast<unsigned long long>(x) : ~0ULL);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace tempra::scalar

#endif
