#include "support/case.h"

#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "ir/scalar.h"

namespace tempra::test {

double Random::real(double low, double high) {
  std::uint64_t bits = state_ += 0x9E3779B97F4A7C15ULL;
  for (int round = 0; round < 2; ++round) bits = (bits ^ bits >> 31) * 0xD6E8FEB86659FD93ULL;
  return low + (high - low) * static_cast<double>(bits >> 11) * 0x1p-53;
}

int Random::between(int low, int high) { return static_cast<int>(std::floor(real(low, high + 1.0))); }

Tensor Random::tensor(DType type, const Shape& shape, double low, double high) {
  std::vector<double> elements(element_count(shape));
  for (double& element : elements) element = is_float(type) ? real(low, high) : std::floor(real(low, high));
  return tensor_of(elements, type, shape);
}

Tensor tensor_of(const std::vector<double>& elements, DType type, const Shape& shape) {
  Tensor tensor(type, shape);
  ensure(std::ssize(elements) == tensor.size(), "the elements do not fill the shape");
  dispatch(type, [&]<class T>(T) {
    std::ranges::transform(elements, static_cast<T*>(tensor.data()),
                           [](double x) { return T(scalar::cast<Arithmetic<T>>(x)); });
  });
  return tensor;
}

Value Case::input(const Dims& shape, DType type) {
  if (is_float(type)) return input(shape, type, -1, 1);
  return type == DType::Bool || is_coded(type) ? input(shape, type, 0, 2) : input(shape, type, -9, 10);
}

Value Case::input(const Dims& shape, DType type, double low, double high) {
  makers_.emplace_back(
      [=, this](const Sizes& sizes) { return random.tensor(type, evaluate(shape, sizes), low, high); });
  return builder.input({type, shape});
}

Value Case::given(const Tensor& tensor) {
  makers_.emplace_back([tensor](const Sizes&) { return tensor; });
  return builder.input({tensor.dtype(), to_dims(tensor.shape())});
}

Value Case::indices(const Dims& shape, const Dim& length) {
  makers_.emplace_back([=, this](const Sizes& sizes) {
    const auto bound = static_cast<double>(length.evaluate(sizes));
    return random.tensor(DType::I64, evaluate(shape, sizes), -bound, bound);
  });
  return builder.input({DType::I64, shape});
}

Value Case::weights(const Shape& shape, std::int64_t terms, DType type) {
  const double bound =
      is_float(type) ? std::sqrt(3.0 / static_cast<double>(std::max<std::int64_t>(terms, 1))) : 4;
  return builder.constant(random.tensor(type, shape, -bound, bound));
}

Dim Case::open(std::vector<std::int64_t> values) {
  open_.emplace_back(builder.new_symbol(), std::move(values));
  return Dim::symbol(open_.back().first);
}

std::size_t Case::runs() const {
  std::size_t most = 1;
  for (const auto& [symbol, values] : open_) most = std::max(most, values.size());
  return most;
}

std::vector<Tensor> Case::inputs_for(std::size_t run) {
  Sizes sizes;
  for (const auto& [symbol, values] : open_) sizes[symbol] = values[run % values.size()];
  std::vector<Tensor> inputs;
  for (const auto& make : makers_) inputs.push_back(make(sizes));
  return inputs;
}

}  // namespace tempra::test
