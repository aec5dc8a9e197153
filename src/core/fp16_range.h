#pragma once

#include <algorithm>
#include <cmath>

#include "tempra/tensor.h"

namespace tempra {

/// A MatMul of this depth or less stays in fp32. It gains nothing from tensor cores, and is how models
/// transform coordinates and positions.
constexpr std::int64_t kDeepestExactProduct = 8;

/// Whether fp16 holds these F32 weights to its full relative precision: the largest is neither too large nor
/// subnormal.
inline bool fits_fp16(const Tensor& weights) {
  float largest = 0;
  for (const float weight : weights.values<const float>()) largest = std::max(largest, std::abs(weight));
  return largest <= 65504 && (largest >= 0x1p-14F || largest == 0);
}

}  // namespace tempra
