#include <algorithm>

#include "core/dim.h"

namespace tempra {

Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }

Dim product(const Dims& dims) { return product(dims, 0, dims.size()); }

Dim product(const Dims& dims, std::size_t first, std::size_t last) {
  Dim result = 1;
  for (std::size_t i = first; i < last; ++i) result = result * dims[i];
  return result;
}

bool is_constant(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

Shape evaluate(const Dims& dims, const Sizes& sizes) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), [&](const Dim& dim) { return dim.evaluate(sizes); });
  return shape;
}

Dims substitute(const Dims& dims, const Sizes& sizes) {
  Dims result(dims.size());
  std::ranges::transform(dims, result.begin(), [&](const Dim& dim) { return dim.substitute(sizes); });
  return result;
}

std::string to_string(const Dims& dims) {
  std::string text;
  for (const Dim& dim : dims) {
    if (!text.empty()) text += "x";
    text += dim.is_constant() || dim.as_symbol() ? dim.to_string() : "(" + dim.to_string() + ")";
  }
  return dims.empty() ? "scalar" : text;
}

}  // namespace tempra
