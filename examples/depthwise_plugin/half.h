#pragma once

#ifdef __CUDACC__
#include <cuda_fp16.h>

using Half = __half;
#else
#include <algorithm>
#include <cmath>
#include <cstdint>

/// An IEEE 16-bit float, for compilers that have none. Conversions round to nearest even.
class Half {
 public:
  explicit Half(float value) : bits_(std::signbit(value) ? 0x8000 : 0) {
    const float size = std::min(std::abs(value), 65536.0F);
    const int exponent = std::isnan(value) ? 0 : std::ilogb(std::max(size, 0x1p-14F));
    // The leading one adds to the exponent, as does a carry from rounding.
    bits_ |=
        std::isnan(value) ? 0x7E00 : ((exponent + 14) << 10) + std::lrint(std::ldexp(size, 10 - exponent));
  }

  explicit operator float() const {
    const int exponent = (bits_ >> 10) & 31, fraction = bits_ & 1023;
    const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                       : exponent == 0 ? fraction * 0x1p-24F
                                       : (fraction + 1024) * 0x1p-25F * (1 << exponent);
    return bits_ & 0x8000 ? -size : size;
  }

 private:
  std::uint16_t bits_;
};
#endif
