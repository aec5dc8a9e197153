#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tempra {

/// Element types. Those after F64 take one byte an element, as in NumPy's ml_dtypes.
enum class DType : std::uint8_t {
  // clang-format off
  Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64,
  F8E4M3FN, F8E4M3FNUZ, F8E5M2, F8E5M2FNUZ, F8E8M0, F4E2M1, I4, U4, I2, U2,
  // clang-format on
};

/// Bytes in one element.
std::size_t size_of(DType type);
/// NumPy's name: "float32", "bfloat16", "bool".
std::string_view name_of(DType type);

/// The element type of a C++ arithmetic type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T>);
  if constexpr (std::is_same_v<T, bool>) return DType::Bool;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::F32 : DType::F64;
  constexpr int width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  return static_cast<DType>(static_cast<int>(std::is_signed_v<T> ? DType::I8 : DType::U8) + width);
}

/// What convolutions and matrix products round their operands to. Everything else is computed in fp32.
enum class Precision : std::uint8_t { FP32, TF32, FP16, BF16 };

/// "fp32", "tf32", "fp16" or "bf16".
std::string_view name_of(Precision precision);

/// Where a tensor's memory is.
struct Device {
  enum class Kind : std::uint8_t { Cpu, Cuda };
  Kind kind = Kind::Cpu;
  int index = 0;

  static Device cuda(int index = 0) { return {Kind::Cuda, index}; }
  bool is_cpu() const { return kind == Kind::Cpu; }
  bool operator==(const Device&) const = default;
};

using Shape = std::vector<std::int64_t>;

/// A dense row-major array. Copies share their memory.
class Tensor {
 public:
  /// An empty float32 vector.
  Tensor() = default;
  /// Allocates uninitialised host memory, aligned to 64 bytes.
  Tensor(DType type, Shape shape);
  /// Refers to `data`, which is aligned to one element. `owner`, if any, keeps it alive.
  Tensor(DType type, Shape shape, void* data, Device device = {}, std::shared_ptr<const void> owner = {});

  /// A host tensor with a copy of `values`.
  template <class T>
  static Tensor from(const std::vector<T>& values, Shape shape) {
    Tensor tensor(dtype_of<T>(), std::move(shape));
    tensor.expect_size(values.size());
    const std::span<T> to = tensor.values<T>();
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = values[i];
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  Device device() const { return device_; }
  std::int64_t size() const { return size_; }
  std::size_t byte_size() const { return static_cast<std::size_t>(size_) * size_of(dtype_); }
  void* data() const { return data_; }
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The elements of a host tensor. Throws unless they are of type T.
  template <class T>
  std::span<T> values() const {
    expect_host(dtype_of<std::remove_const_t<T>>());
    return {static_cast<T*>(data_), static_cast<std::size_t>(size_)};
  }

  /// The same memory under another shape with as many elements.
  Tensor reshaped(Shape shape) const;

 private:
  void expect_host(DType type) const;
  void expect_size(std::size_t count) const;

  DType dtype_ = DType::F32;
  Device device_;
  Shape shape_{0};
  std::int64_t size_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace tempra
