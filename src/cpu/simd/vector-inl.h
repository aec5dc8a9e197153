// What the vector routines share. Highway includes this once for each target.
#if defined(TEMPRA_CPU_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TEMPRA_CPU_VECTOR_INL_H
#undef TEMPRA_CPU_VECTOR_INL_H
#else
#define TEMPRA_CPU_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "cpu/simd/simd.h"

// Unrolls a loop of constant length, so that the arrays which it indexes live in registers.
#define TEMPRA_UNROLL _Pragma("GCC unroll 64")

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using HalfFloats = hn::Half<Floats>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);
constexpr int kRegisters = HWY_ARCH_ARM_A64 || kLanes == 16 ? 32 : 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE Vector splat(float x) { return hn::Set(kFloats, x); }
HWY_INLINE Vector zero() { return hn::Zero(kFloats); }

// Bounds on x that let its NaN through. On x86 that is what the instruction does with its second operand.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return hn::Max(low, x);
}
template <class V>
HWY_INLINE V at_most(V x, V high) {
  return hn::Min(high, x);
}
#else
template <class V>
HWY_INLINE V at_least(V x, V low) {
  return hn::IfThenElse(hn::Lt(x, low), low, x);
}
template <class V>
HWY_INLINE V at_most(V x, V high) {
  return hn::IfThenElse(hn::Gt(x, high), high, x);
}
#endif
template <class V>
HWY_INLINE V clamp(V x, V low, V high) {
  return at_most(at_least(x, low), high);
}

// A NaN in either operand gives a NaN, which a set of all bits is.
HWY_INLINE Vector nan_where_nan(Vector x) { return hn::VecFromMask(kFloats, hn::IsNaN(x)); }
HWY_INLINE Vector maximum(Vector a, Vector b) { return hn::Or(at_least(a, b), nan_where_nan(b)); }
HWY_INLINE Vector minimum(Vector a, Vector b) { return hn::Or(at_most(a, b), nan_where_nan(b)); }

/// Without this, GCC would load a vector again for each use, or move sums to the stack.
template <class V>
HWY_INLINE void keep_in_register([[maybe_unused]] V& x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  asm("" : "+v"(x.raw));
#endif
}

/// Without this, GCC would put the last sum that uses `x` in its register, and then move it back.
HWY_INLINE void keep_alive([[maybe_unused]] Vector x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  asm volatile("" ::"v"(x.raw));
#endif
}

HWY_INLINE float sum_of(Vector x) { return hn::GetLane(hn::SumOfLanes(kFloats, x)); }

/// Loads and stores whole vectors.
struct Whole {
  HWY_INLINE Vector load(const float* from) const { return hn::LoadU(kFloats, from); }
  HWY_INLINE void store(Vector x, float* to) const { hn::StoreU(x, kFloats, to); }
  HWY_INLINE Vector pad(Vector x, float /*filler*/) const { return x; }
};
constexpr Whole kWhole;

/// Loads and stores only the first `count` lanes. The others load as zero.
struct Part {
  Index count;

  HWY_INLINE Vector load(const float* from) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#else
    float lanes[kLanes] = {};
    for (Index i = 0; i < kLanes && i < count; ++i) lanes[i] = from[i];
    return hn::LoadU(kFloats, lanes);
#endif
  }

  HWY_INLINE void store(Vector x, float* to) const {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    hn::BlendedStore(x, hn::FirstN(kFloats, count), kFloats, to);
#else
    store_halves(kFloats, x, to, count);  // AVX2's masked store is very slow on AMD.
#endif
  }

  /// Puts `filler` in the other lanes.
  HWY_INLINE Vector pad(Vector x, float filler) const {
    return hn::IfThenElse(hn::FirstN(kFloats, count), x, splat(filler));
  }

 private:
  template <class D>
  static HWY_INLINE void store_halves(D d, hn::Vec<D> x, float* to, Index count) {
    constexpr Index kAll = hn::MaxLanes(D());
    if (count == kAll) return hn::StoreU(x, d, to);
    if constexpr (kAll > 1) {
      const hn::Half<D> half;
      if (count <= kAll / 2) return store_halves(half, LowerHalf(half, x), to, count);
      hn::StoreU(LowerHalf(half, x), half, to);
      store_halves(half, UpperHalf(half, x), to + kAll / 2, count - kAll / 2);
    }
  }
};

/// At most half of the lanes of an AVX-512 vector. Some CPUs do such halves at twice the rate.
struct HalfPart : Part {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  HWY_INLINE Vector load(const float* from) const {
    return hn::ZeroExtendVector(kFloats, hn::MaskedLoad(hn::FirstN(HalfFloats(), count), HalfFloats(), from));
  }
  HWY_INLINE void store(Vector x, float* to) const {
    hn::BlendedStore(hn::LowerHalf(x), hn::FirstN(HalfFloats(), count), HalfFloats(), to);
  }
#endif
};

/// Calls `f(i, lanes)` for each vector of `count` floats, where `lanes` is a Whole or a Part.
template <class F>
HWY_INLINE void for_each_vector(Index count, const F& f) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) f(i, kWhole);
  if (i < count) f(i, Part{count - i});
}

/// Results in registers. `Last` says how much of each row's last vector counts.
template <int kRows, int kVectors, class Last = Whole>
struct Tile {
  Last last;
  Vector at[kRows][kVectors];

  /// Calls `f(vector, row, column, lanes)` for each vector.
  template <class F>
  HWY_INLINE void for_each(const F& f) {
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      TEMPRA_UNROLL
      for (int v = 0; v + 1 < kVectors; ++v) f(at[r][v], r, v * kLanes, kWhole);
      f(at[r][kVectors - 1], r, (kVectors - 1) * kLanes, last);
    }
  }

  HWY_INLINE void fill(float value) {
    for_each([&](Vector& x, int, Index, auto) HWY_ATTR { x = splat(value); });
  }
  HWY_INLINE void load(const float* from, Index stride) {
    for_each([&](Vector& x, int r, Index c, auto lanes) HWY_ATTR { x = lanes.load(from + r * stride + c); });
  }
  HWY_INLINE void add(const float* from, Index stride) {
    for_each([&](Vector& x, int r, Index c, auto lanes)
                 HWY_ATTR { x = hn::Add(x, lanes.load(from + r * stride + c)); });
  }
  HWY_INLINE void store(float* to, Index stride) {
    for_each([&](Vector& x, int r, Index c, auto lanes) HWY_ATTR { lanes.store(x, to + r * stride + c); });
  }

  /// Starts sums at the bias.
  HWY_INLINE void start(const Destination& to, Index column) {
    to.bias != nullptr ? load(to.bias + column, 0) : fill(0);
  }

  /// Does the rest of what a destination asks, and stores.
  HWY_INLINE void finish(const Destination& to, Index row, Index column) {
    if (to.residual != nullptr) add(to.residual + row * to.residual_stride + column, to.residual_stride);
    if (to.clamps) {
      const Vector low = splat(to.low), high = splat(to.high);
      for_each([&](Vector& x, int, Index, auto) HWY_ATTR { x = clamp(x, low, high); });
    }
    store(to.data + row * to.stride + column, to.stride);
  }
};

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
