#include "core/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace tempra {
namespace {

struct TypeRow {
  std::string_view name;
  std::size_t bytes;
};

// In the order of DType.
constexpr std::array<TypeRow, 23> kTypes{{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"float8_e4m3fn", 1},
    {"float8_e4m3fnuz", 1},
    {"float8_e5m2", 1},
    {"float8_e5m2fnuz", 1},
    {"float8_e8m0fnu", 1},
    {"float4_e2m1fn", 1},
    {"int4", 1},
    {"uint4", 1},
    {"int2", 1},
    {"uint2", 1},
}};

template <class To>
std::vector<To> converted(const Tensor& tensor) {
  ensure(tensor.device().is_cpu() && !is_coded(tensor.dtype()), "only plain host tensors convert");
  std::vector<To> result(tensor.size());
  dispatch(tensor.dtype(), [&]<class T>(T) {
    const T* from = static_cast<const T*>(tensor.data());
    std::transform(from, from + tensor.size(), result.begin(), [](T x) {
      if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Arithmetic<T>>) {
        return std::isnan(+x) ? To{0} : static_cast<To>(std::clamp<double>(x, -9e18, 9e18));
      } else {
        return static_cast<To>(x);
      }
    });
  });
  return result;
}

}  // namespace

std::size_t size_of(DType type) { return kTypes[static_cast<std::size_t>(type)].bytes; }
std::string_view name_of(DType type) { return kTypes[static_cast<std::size_t>(type)].name; }

std::string_view name_of(Precision precision) {
  constexpr std::array<std::string_view, 4> names{"fp32", "tf32", "fp16", "bf16"};
  return names[static_cast<std::size_t>(precision)];
}

std::optional<DType> dtype_named(std::string_view name) {
  const auto* row = std::ranges::find(kTypes, name, &TypeRow::name);
  if (row == kTypes.end()) return std::nullopt;
  return static_cast<DType>(row - kTypes.begin());
}

std::int64_t element_count(const Shape& shape) {
  constexpr std::int64_t kMost = std::int64_t{1} << 56;  // leaves room for the size in bytes
  // The other lengths of an empty shape count too, since its strides are their products.
  std::int64_t count = 1;
  for (const std::int64_t length : shape) {
    if (length < 0) fail("the shape {} has a negative length", to_string(shape));
    if (__builtin_mul_overflow(count, std::max<std::int64_t>(length, 1), &count) || count > kMost) {
      fail("the shape {} has too many elements", to_string(shape));
    }
  }
  return std::ranges::contains(shape, 0) ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t length : shape) text += (text.empty() ? "" : "x") + std::to_string(length);
  return shape.empty() ? "scalar" : text;
}

std::uint16_t float_to_half(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000U;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00U;
  if (magnitude >= 65520.0F) return sign | 0x7C00U;
  // Floats near 0.5 are spaced as subnormal halves are, so this addition does the rounding.
  if (magnitude < 0x1p-14F) return sign | (std::bit_cast<std::uint32_t>(magnitude + 0.5F) & 0x7FFU);
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(magnitude) - (112U << 23);
  return sign | (bits + 0xFFFU + (bits >> 13 & 1U)) >> 13;
}

float half_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t rest = (bits & 0x7FFFU) << 13;
  if (rest >= 0x1FU << 23) return std::bit_cast<float>(sign | 0xFFU << 23 | rest);
  const float magnitude = rest < 1U << 23 ? static_cast<float>(bits & 0x3FFU) * 0x1p-24F
                                          : std::bit_cast<float>(rest + (112U << 23));
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(magnitude));
}

std::uint16_t float_to_bfloat(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return bits >> 16 | 0x40U;
  return (bits + 0x7FFFU + (bits >> 16 & 1U)) >> 16;
}

std::vector<double> to_doubles(const Tensor& tensor) { return converted<double>(tensor); }
std::vector<std::int64_t> to_integers(const Tensor& tensor) { return converted<std::int64_t>(tensor); }

}  // namespace tempra
