// What every kernel uses: element types, short vectors and programmatic dependent launch. NVRTC compiles this
// with no toolkit headers, and every function is a device function.
#pragma once

#include "scalar.h"

#define FOR_UNROLLED _Pragma("unroll") for
#define TEMPRA_INLINE __forceinline__
// Launch bounds for a kernel that mostly waits for memory. Without the second the compiler delays loads, to
// save registers.
#define TEMPRA_LOADS_EARLY __launch_bounds__(kThreads, ceil_div(384, kThreads))

namespace scalar = tempra::scalar;
using u32 = unsigned;
using u64 = unsigned long long;
using i64 = long long;

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

template <bool kFirst, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool kFirst, class A, class B>
using Choose = typename Choice<kFirst, A, B>::Type;

template <class T>
constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <class T>
constexpr T greater(T a, T b) {
  return a < b ? b : a;
}
template <class T>
constexpr T ceil_div(T a, int b) {
  return (a + b - 1) / b;
}

template <class To, class From>
TEMPRA_INLINE To bit_cast(From from) {
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// The 16-bit floats exist only in memory. In registers they are floats.
struct Half {
  unsigned short bits;
};
struct BFloat {
  unsigned short bits;
};
template <class T>
constexpr bool kIsHalf = kSame<T, Half> || kSame<T, BFloat>;
template <class T>
using Wide = Choose<kIsHalf<T>, float, T>;

template <class T>
TEMPRA_INLINE Wide<T> widen(T x) {
  if constexpr (kSame<T, Half>) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
  } else if constexpr (kSame<T, BFloat>) {
    return __uint_as_float(u32(x.bits) << 16);
  } else {
    return x;
  }
}

template <class T>
TEMPRA_INLINE T narrow(Wide<T> x) {
  T result;
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(x));
  } else if constexpr (kSame<T, BFloat>) {
    const u32 bits = __float_as_uint(x);
    result.bits = x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  } else {
    result = x;
  }
  return result;
}

template <class T>
TEMPRA_INLINE u32 narrow_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  u32 pair;
  if constexpr (kSame<T, Half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return narrow<T>(low).bits | u32(narrow<T>(high).bits) << 16;
#endif
}

// V elements as they lie in memory. Halves stay two to a register until they are used, so that a load can be
// issued long before its values are needed.
template <class T, int V>
struct alignas(lesser<int>(sizeof(T) * V, 16)) Vec {
  static constexpr bool kPaired = kIsHalf<T> && V > 1;
  Choose<kPaired, u32, T> words[kPaired ? V / 2 : V];

  TEMPRA_INLINE Wide<T> operator[](int j) const { return widen(stored(j)); }

  TEMPRA_INLINE T stored(int j) const {
    if constexpr (kPaired) {
      unsigned short low, high;
      asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(words[j / 2]));
      return T{j % 2 == 0 ? low : high};
    } else {
      return words[j];
    }
  }

  // The vector must have started as zeros.
  TEMPRA_INLINE void put(int j, T value) {
    if constexpr (kPaired) {
      words[j / 2] |= u32(value.bits) << j % 2 * 16;
    } else {
      words[j] = value;
    }
  }

  template <class Values>
  static TEMPRA_INLINE Vec from(const Values& values) {
    Vec result;
    FOR_UNROLLED (int j = 0; j < V; j += kPaired ? 2 : 1) {
      if constexpr (kPaired) {
        result.words[j / 2] = narrow_pair<T>(values[j], values[j + 1]);
      } else {
        result.words[j] = narrow<T>(values[j]);
      }
    }
    return result;
  }
};

template <class T>
TEMPRA_INLINE T shuffle_xor(T value, int mask) {
  u32 words[ceil_div(sizeof(T), 4)] = {};
  memcpy(words, &value, sizeof(T));
  FOR_UNROLLED (u32& word : words) word = __shfl_xor_sync(~0U, word, mask);
  memcpy(&value, words, sizeof(T));
  return value;
}

TEMPRA_INLINE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

struct alignas(128) TensorMap {
  char opaque[128];
};

// Every kernel starts with this. With `eager` the next kernel may start its prologue at once, and so may the
// one after that. Otherwise it may when this one's inputs are there, which spreads blocks more evenly.
TEMPRA_INLINE void begin_kernel(bool eager) {
#if __CUDA_ARCH__ >= 900
  if (eager) asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Every kernel calls this. Before it, a kernel reads only weights and writes nothing.
TEMPRA_INLINE void await_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Where a kernel tells the host that an index from the data was out of range.
struct Fault {
  int* flag;
  i64 code;

  // Counts a negative index from the end. Returns false, having reported it, if the index is out of range.
  TEMPRA_INLINE bool resolve(i64& index, i64 length) const {
    if (index < 0) index += length;
    if (u64(index) < u64(length)) return true;
    *static_cast<volatile int*>(flag) = int(code);
    return false;
  }
};

#if __CUDA_ARCH__ >= 800
namespace tempra::scalar {
TEMPRA_INLINE float max(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
TEMPRA_INLINE float min(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}
}  // namespace tempra::scalar
#endif

// Within about 1e-6, which is enough for a result that is stored in 16 bits.
namespace quick {
TEMPRA_INLINE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
TEMPRA_INLINE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
TEMPRA_INLINE float exp(float x) { return exp2(x * 1.44269504F); }
TEMPRA_INLINE float sigmoid(float x) { return reciprocal(1 + exp(-x)); }
TEMPRA_INLINE float tanh(float x) { return fabsf(x) < 0.01F ? x : 2 * sigmoid(2 * x) - 1; }
// A fit of log2(erfc(x)) on [0, 4].
TEMPRA_INLINE float erf(float x) {
  const float t = fabsf(x);
  return copysignf(
      1 - exp2(t *
               (-1.6278890F + t * (-0.9185093F + t * (-0.1486657F + t * (0.02959013F - t * 0.002944184F))))),
      x);
}
}  // namespace quick

// The ways in which reductions combine, each with its identity.
template <class T>
TEMPRA_INLINE T highest() {
  if constexpr (scalar::kIsFloat<T>) {
    return T(__int_as_float(0x7F800000));
  } else {
    return T(~0ULL >> (64 - 8 * sizeof(T) + scalar::kIsSigned<T>));
  }
}
template <class T>
TEMPRA_INLINE T lowest() {
  if constexpr (scalar::kIsSigned<T>) {
    return scalar::kIsFloat<T> ? T(-highest<T>()) : T(-highest<T>() - 1);
  } else {
    return T(0);
  }
}

// clang-format off
struct Sum {
  template <class T> static TEMPRA_INLINE T identity() { return T(0); }
  template <class T> TEMPRA_INLINE T operator()(T a, T b) const { return scalar::add(a, b); }
};
struct Product {
  template <class T> static TEMPRA_INLINE T identity() { return T(1); }
  template <class T> TEMPRA_INLINE T operator()(T a, T b) const { return scalar::mul(a, b); }
};
struct Min {
  template <class T> static TEMPRA_INLINE T identity() { return highest<T>(); }
  template <class T> TEMPRA_INLINE T operator()(T a, T b) const { return scalar::min(a, b); }
};
struct Max {
  template <class T> static TEMPRA_INLINE T identity() { return lowest<T>(); }
  template <class T> TEMPRA_INLINE T operator()(T a, T b) const { return scalar::max(a, b); }
};
struct Replace {
  template <class T> TEMPRA_INLINE T operator()(T, T b) const { return b; }
};
// clang-format on
