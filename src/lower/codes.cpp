#include "lower/codes.h"

#include <cmath>

#include "lower/support.h"

namespace tempra::lower {
namespace {

/// A signed float of at most 8 bits. The codes are without the sign bit.
struct Format {
  int bits, mantissa, bias;
  int largest;
  /// What stands for too large a number, and for NaN.
  int overflow, nan;

  int sign() const { return 1 << (bits - 1); }
  /// In such a format the code of -0 means NaN.
  bool one_zero() const { return bits == 8 && nan == sign(); }
};

Format format_of(DType type) {
  switch (type) {
    case DType::F8E4M3FN: return {8, 3, 7, 0x7E, 0x7F, 0x7F};
    case DType::F8E4M3FNUZ: return {8, 3, 8, 0x7F, 0x80, 0x80};
    case DType::F8E5M2: return {8, 2, 15, 0x7B, 0x7C, 0x7E};
    case DType::F8E5M2FNUZ: return {8, 2, 16, 0x7F, 0x80, 0x80};
    default: return {4, 1, 1, 0x7, 0x7, 0x8};
  }
}

float value_of(int code, DType type) {
  if (type == DType::F8E8M0) return code == 0xFF ? NAN : std::ldexp(1.0F, code - 127);
  const Format format = format_of(type);
  const int rest = code & (format.sign() - 1), unit = 1 << format.mantissa;
  if (format.one_zero() && code == format.nan) return NAN;
  const int exponent = std::max(rest / unit, 1), digits = rest - (exponent - 1) * unit;
  float magnitude = std::ldexp(static_cast<float>(digits), exponent - format.bias - format.mantissa);
  if (rest > format.largest) magnitude = rest == format.overflow && rest != format.nan ? INFINITY : NAN;
  return (code & format.sign()) != 0 ? -magnitude : magnitude;
}

Value encode_float(Value x, const Format& format, bool saturate) {
  constexpr double kBeyondAll = 0x1p20;
  const Value magnitude = where(abs(x) < kBeyondAll, abs(x), kBeyondAll);
  const Value exponent = maximum((bitcast(magnitude, DType::I32) >> 23) - 127, 1 - format.bias);
  const Value scale = bitcast((127 + format.mantissa - exponent) << 23, DType::F32);
  // Digits that round up to the next power of two carry into the exponent by themselves.
  Value code =
      ((exponent + (format.bias - 1)) << format.mantissa) + cast(round(magnitude * scale), DType::I32);
  code = where(code > format.largest, saturate ? format.largest : format.overflow, code);
  const Value negative = bitcast(x, DType::I32) < 0;
  code = where(format.one_zero() ? negative & (code > 0) : negative, code | format.sign(), code);
  return where(is_nan(x), format.nan, code);
}

Value encode_power_of_two(Value x, Rounding rounding) {
  const Value bits = bitcast(abs(x), DType::U32);
  const int bump = rounding.mode == "up" ? 0x7FFFFF : rounding.mode == "nearest" ? 0x400000 : 0;
  // The least code, 2^-127, is a subnormal float32: the bits 0x400000.
  const Value code = (bits + where(bits < 0x800000, bump >> 1, number_like(bits, bump))) >> 23;
  if (rounding.saturate) return where(is_nan(x), 0xFF, minimum(code, 0xFE));
  return where(is_nan(x) | (bits < 0x400000), 0xFF, code);
}

Value encode(Value x, DType type, Rounding rounding) {
  if (is_coded_integer(type)) {
    const auto [low, high] = integer_range(type);
    return cast(is_float(x.dtype()) ? clamp(x, low, high) : x, DType::I32) & (high - low);
  }
  if (type == DType::F8E8M0) return encode_power_of_two(cast(x, DType::F32), rounding);
  return encode_float(cast(x, DType::F32), format_of(type), rounding.saturate);
}

}  // namespace

Value decoded(Value x) {
  if (!is_coded(x.dtype())) return x;
  const Value bytes = bitcast(x, DType::U8);
  if (is_coded_integer(x.dtype())) {
    const auto [low, high] = integer_range(x.dtype());
    const Value digits = cast(bytes & (high - low), DType::I8);
    return low == 0 ? digits : (digits ^ -low) + low;
  }
  std::vector<float> table;
  for (int code = 0; code < 256; ++code) table.push_back(value_of(code, x.dtype()));
  return gather(x.builder().constant(Tensor::from(table, {256})), cast(bytes, DType::I64), 0);
}

Value converted(Value x, DType type, Rounding rounding) {
  if (x.dtype() == type) return x;
  if (!is_coded(type)) return cast(decoded(x), type);
  return bitcast(cast(encode(decoded(x), type, rounding), DType::U8), type);
}

}  // namespace tempra::lower
