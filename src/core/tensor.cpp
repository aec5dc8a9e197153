#include "tempra/tensor.h"

#include <cstdlib>

#include "core/dtype.h"

namespace tempra {

Tensor::Tensor(DType type, Shape shape) : Tensor(type, std::move(shape), nullptr) {
  constexpr std::size_t kAlignment = 64;
  data_ = std::aligned_alloc(kAlignment, (byte_size() / kAlignment + 1) * kAlignment);
  if (data_ == nullptr) fail("out of memory for a {} tensor of shape {}", name_of(type), to_string(shape_));
  owner_ = std::shared_ptr<void>(data_, [](void* memory) { std::free(memory); });
}

Tensor::Tensor(DType type, Shape shape, void* data, Device device, std::shared_ptr<const void> owner)
    : dtype_(type),
      device_(device),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result(dtype_, std::move(shape), data_, device_, owner_);
  result.expect_size(size_);
  return result;
}

void Tensor::expect_host(DType type) const {
  if (!device_.is_cpu()) fail("the tensor is on a GPU, so the host cannot read it");
  if (type != dtype_) fail("the tensor holds {}, not {}", name_of(dtype_), name_of(type));
}

void Tensor::expect_size(std::size_t count) const {
  if (count != static_cast<std::size_t>(size_)) {
    fail("{} elements do not fill the shape {}", count, to_string(shape_));
  }
}

}  // namespace tempra
