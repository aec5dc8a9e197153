#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>

#include "core/error.h"
#include "tempra/tensor.h"

namespace tempra {

constexpr bool is_float(DType type) { return type >= DType::F16 && type <= DType::F64; }
constexpr bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
constexpr bool is_integer(DType type) { return type >= DType::I8 && type <= DType::U64; }
constexpr bool is_unsigned(DType type) { return type >= DType::U8 && type <= DType::U64; }
/// The 8-, 4- and 2-bit codes. Primitives only move them, or bitcast them from and to U8.
constexpr bool is_coded(DType type) { return type > DType::F64; }

std::optional<DType> dtype_named(std::string_view name);

/// The product of the lengths. Throws if one is negative or if it overflows.
std::int64_t element_count(const Shape& shape);
/// "1x3x224x224", or "scalar".
std::string to_string(const Shape& shape);

std::uint16_t float_to_half(float value);
float half_to_float(std::uint16_t bits);
std::uint16_t float_to_bfloat(float value);
inline float bfloat_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

/// A 16-bit float in memory. Conversions round to nearest even.
template <std::uint16_t (*Narrow)(float), float (*Widen)(std::uint16_t)>
struct Float16 {
  std::uint16_t bits;

  Float16() = default;
  explicit Float16(float value) : bits(Narrow(value)) {}
  operator float() const { return Widen(bits); }
};
using Half = Float16<float_to_half, half_to_float>;
using BFloat = Float16<float_to_bfloat, bfloat_to_float>;

/// The type that arithmetic on T is done in.
template <class T>
using Arithmetic = std::conditional_t<std::is_class_v<T>, float, T>;

/// Calls `f` with a value of the C++ type that stores `type`. Coded types are stored as bytes.
template <class F>
decltype(auto) dispatch(DType type, F&& f) {
  switch (type) {
    case DType::Bool: return f(bool{});
    case DType::I8: return f(std::int8_t{});
    case DType::I16: return f(std::int16_t{});
    case DType::I32: return f(std::int32_t{});
    case DType::I64: return f(std::int64_t{});
    case DType::U16: return f(std::uint16_t{});
    case DType::U32: return f(std::uint32_t{});
    case DType::U64: return f(std::uint64_t{});
    case DType::F16: return f(Half{});
    case DType::BF16: return f(BFloat{});
    case DType::F32: return f(float{});
    case DType::F64: return f(double{});
    default: return f(std::uint8_t{});
  }
}

/// The elements of a host tensor of any type that is not coded, converted.
std::vector<double> to_doubles(const Tensor& tensor);
std::vector<std::int64_t> to_integers(const Tensor& tensor);

}  // namespace tempra
