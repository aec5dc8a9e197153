#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <numeric>

#include "ir/reference/kernels.h"
#include "ir/scalar.h"

namespace tempra::ir::reference {

using Index = std::int64_t;

template <class T>
T* elements(const Tensor& tensor) {
  return static_cast<T*>(tensor.data());
}

template <class T>
Tensor filled(const Shape& shape, T value) {
  Tensor result(dtype_of<T>(), shape);
  std::fill_n(elements<T>(result), result.size(), value);
  return result;
}

/// Calls `f` with a value of the widest type of the same kind as `type`. Sums are made in it and rounded
/// once.
template <class F>
Tensor dispatch_wide(DType type, F&& f) {
  if (is_float(type)) return f(double{});
  return type == DType::U64 ? f(std::uint64_t{}) : f(std::int64_t{});
}

/// A shape as the elements before, along and after one axis.
struct Around {
  Around(const Shape& shape, std::size_t axis)
      : outer(std::accumulate(shape.begin(), shape.begin() + axis, Index{1}, std::multiplies<>())),
        length(shape[axis]),
        inner(std::accumulate(shape.begin() + axis + 1, shape.end(), Index{1}, std::multiplies<>())) {}
  Index outer, length, inner;
};

/// The row-major strides, in elements, but 0 along axes of length 1.
inline Shape strides_of(const Shape& shape) {
  Shape strides(shape.size());
  Index stride = 1;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    strides[axis] = shape[axis] == 1 ? 0 : stride;
  }
  return strides;
}

/// Counts through the positions of a shape in row-major order, and keeps their offset under some strides.
class Odometer {
 public:
  Odometer(Shape shape, Shape strides)
      : shape_(std::move(shape)), strides_(std::move(strides)), position_(shape_.size()) {}
  explicit Odometer(const Shape& shape) : Odometer(shape, Shape(shape.size())) {}

  Index operator[](std::size_t axis) const { return position_[axis]; }
  Index offset() const { return offset_; }
  /// After the last position comes the first.
  void advance() {
    for (std::size_t axis = shape_.size(); axis-- > 0;) {
      offset_ += strides_[axis];
      if (++position_[axis] < shape_[axis]) return;
      offset_ -= strides_[axis] * shape_[axis];
      position_[axis] = 0;
    }
  }

 private:
  Shape shape_, strides_, position_;
  Index offset_ = 0;
};

template <class T>
T combined(Combine combine, T a, T b) {
  switch (combine) {
    case Combine::Sum: return scalar::add(a, b);
    case Combine::Product: return scalar::mul(a, b);
    case Combine::Min: return scalar::min(a, b);
    case Combine::Max: return scalar::max(a, b);
    default: return b;
  }
}

/// What combining no elements of `type` gives, as its wide type T.
template <class T>
T identity(Combine combine, DType type) {
  if (combine != Combine::Min && combine != Combine::Max) return combine == Combine::Product ? 1 : 0;
  return dispatch(type, [&]<class Stored>(Stored) {
    using Limits = std::numeric_limits<Arithmetic<Stored>>;
    if constexpr (Limits::has_infinity) {
      return static_cast<T>(combine == Combine::Min ? Limits::infinity() : -Limits::infinity());
    } else {
      return static_cast<T>(combine == Combine::Min ? Limits::max() : Limits::lowest());
    }
  });
}

}  // namespace tempra::ir::reference
