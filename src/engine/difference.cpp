#include "engine/difference.h"

#include <algorithm>
#include <cmath>

#include "core/dtype.h"

namespace tempra::engine {
namespace {

// The 8-, 4- and 2-bit codes are compared as bytes.
Tensor as_numbers(const Tensor& tensor) {
  return is_coded(tensor.dtype()) ? Tensor(DType::U8, tensor.shape(), tensor.data()) : tensor;
}

std::int64_t count_unequal(const Tensor& actual, const Tensor& expected) {
  const std::vector<std::int64_t> a = to_integers(actual), b = to_integers(expected);
  std::int64_t count = 0;
  for (std::size_t i = 0; i < a.size(); ++i) count += a[i] != b[i] ? 1 : 0;
  return count;
}

}  // namespace

Difference difference(const Tensor& actual, const Tensor& expected, Tolerance tolerance) {
  if (actual.shape() != expected.shape() ||
      (actual.dtype() != expected.dtype() && (is_coded(actual.dtype()) || is_coded(expected.dtype())))) {
    return {fmt::format("{} {} against {} {}", name_of(actual.dtype()), to_string(actual.shape()),
                        name_of(expected.dtype()), to_string(expected.shape()))};
  }
  const std::vector<double> a = to_doubles(as_numbers(actual)), b = to_doubles(as_numbers(expected));
  Difference result;
  double aa = 0, ab = 0, bb = 0, gaps = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    result.nans += std::isnan(a[i]);
    result.expected_nans += std::isnan(b[i]);
    if (!std::isfinite(a[i]) || !std::isfinite(b[i])) {
      result.wrong += a[i] != b[i] && !(std::isnan(a[i]) && std::isnan(b[i]));
      result.overflows += std::isfinite(b[i]);
      continue;
    }
    const double gap = std::abs(a[i] - b[i]);
    result.wrong += gap > tolerance.absolute + tolerance.relative * std::abs(b[i]);
    result.absolute = std::max(result.absolute, gap);
    aa += a[i] * a[i];
    ab += a[i] * b[i];
    bb += b[i] * b[i];
    gaps += gap * gap;
  }
  if (gaps > 0) {
    result.relative = std::sqrt(gaps / bb);
    result.cosine = aa > 0 && bb > 0 ? ab / std::sqrt(aa) / std::sqrt(bb) : 0;
  }
  if (!is_float(actual.dtype()) && !is_float(expected.dtype())) {
    result.wrong = count_unequal(as_numbers(actual), as_numbers(expected));
  }
  return result;
}

Tensor random_tensor(DType type, const Shape& shape, std::mt19937& random) {
  Tensor tensor(type, shape);
  dispatch(type, [&]<class T>(T) {
    std::generate_n(static_cast<T*>(tensor.data()), tensor.size(), [&] {
      const float value = static_cast<float>(random() >> 8) * 0x1p-24F;
      return T(is_float(type) ? value : value < 0.5F || tensor.size() == 1 ? 1.F : 0.F);
    });
  });
  return tensor;
}

}  // namespace tempra::engine
