// A float is exactly the sum of three bf16s, its thirds. Of the nine products of two floats' thirds, three
// are too small for fp32 to show, so six on tensor cores stand for one in fp32.
#pragma once

#include "prelude.cuh"

struct ThirdsOfPair {
  u32 words[3];
};

// The thirds of two floats, from the largest down, each as a pair. What is not finite goes into the last,
// which meets only the other float's first, and that is zero only for zero.
TEMPRA_INLINE ThirdsOfPair thirds_of(float low, float high) {
  const auto finite = [](float x) { return fabsf(x) < highest<float>() ? x : copysignf(1, x); };
  const auto upper = [](u32 bits) { return __uint_as_float(bits & 0xFFFF0000); };
  // Cutting the first off, unlike rounding it, never overflows.
  const float first_low = upper(__float_as_uint(finite(low))),
              first_high = upper(__float_as_uint(finite(high)));
  const u32 second = narrow_pair<BFloat>(finite(low) - first_low, finite(high) - first_high);
  return {{__byte_perm(__float_as_uint(first_low), __float_as_uint(first_high), 0x7632), second,
           narrow_pair<BFloat>(low - first_low - __uint_as_float(second << 16),
                               high - first_high - upper(second))}};
}

// The place, among 32 of depth, that a product reads as number `k`. A thread then takes eight neighbours.
TEMPRA_INLINE u32 depth_in_thirds(u32 k) { return k % 8 / 2 * 8 + k / 8 * 2 + k % 2; }
