#pragma once

#include <cstdint>
#include <random>
#include <string>

#include "tempra/tensor.h"

namespace tempra::engine {

/// Two floats agree if they differ by at most `absolute + relative * |expected|`. Integers must be equal.
struct Tolerance {
  double relative, absolute;
};

struct Difference {
  /// Why the tensors cannot be compared element by element, or empty.
  std::string conflict;
  /// Over the elements that are finite on both sides: the largest difference, the norm of the difference over
  /// that of the expected tensor, and the cosine of the angle between the two.
  double absolute = 0, relative = 0, cosine = 1;
  std::int64_t nans = 0, expected_nans = 0;
  /// Elements that do not agree, and those of them that are not finite where a finite one is expected.
  std::int64_t wrong = 0, overflows = 0;

  bool agrees() const { return conflict.empty() && wrong == 0; }
};

Difference difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance);

/// Floats are in [0, 1). Other types are 0 or 1, which suits token numbers, indices and masks alike.
Tensor random_tensor(DType type, const Shape& shape, std::mt19937& random);

}  // namespace tempra::engine
