// Tensors to and from DLPack, without copies.
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "core/dtype.h"
#include "tempra/options.h"

namespace tempra::python {
namespace {

using namespace nb::literals;
using Array = nb::ndarray<nb::ro>;
using Code = nb::dlpack::dtype_code;

std::optional<Code> code_of(DType type) {
  switch (type) {
    case DType::Bool: return Code::Bool;
    case DType::BF16: return Code::Bfloat;
    case DType::F8E4M3FN: return Code::Float8_E4M3FN;
    case DType::F8E4M3FNUZ: return Code::Float8_E4M3FNUZ;
    case DType::F8E5M2: return Code::Float8_E5M2;
    case DType::F8E5M2FNUZ: return Code::Float8_E5M2FNUZ;
    case DType::F8E8M0: return Code::Float8_E8M0FNU;
    default: break;
  }
  if (is_coded(type)) return std::nullopt;
  return is_float(type) ? Code::Float : is_unsigned(type) ? Code::UInt : Code::Int;
}

nb::dlpack::dtype dlpack_type(Code code, DType type) {
  return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(size_of(type) * 8), 1};
}

DType type_of(const Array& array) {
  for (int i = 0; i <= static_cast<int>(DType::F8E8M0); ++i) {
    const auto type = static_cast<DType>(i);
    if (dlpack_type(*code_of(type), type) == array.dtype()) return type;
  }
  unsupported("Tempra takes tensors of real numbers and booleans only");
}

Device device_of(const Array& array) {
  switch (array.device_type()) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value: return {};
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value: return Device::cuda(array.device_id());
    default: unsupported("Tempra takes tensors on the CPU or on a CUDA device only");
  }
}

bool is_dense(const Array& array) {
  std::int64_t stride = 1;
  for (std::size_t axis = array.ndim(); axis-- > 0; stride *= array.shape_ptr()[axis]) {
    if (array.shape(axis) != 1 && array.stride(axis) != stride) return array.size() == 0;
  }
  return true;
}

Tensor borrow(const Array& array, std::optional<std::string_view> type_name) {
  const DType type = type_name ? parse_dtype(*type_name) : type_of(array);
  ensure(size_of(type) == array.itemsize(), "an array is read as a type of another width");
  if (!is_dense(array) || reinterpret_cast<std::uintptr_t>(array.data()) % size_of(type) != 0) {
    fail("the tensor's elements must be aligned and contiguous, in row-major order. Pass a copy.");
  }
  return {type, Shape(array.shape_ptr(), array.shape_ptr() + array.ndim()), const_cast<void*>(array.data()),
          device_of(array), std::make_shared<Array>(array)};
}

Tensor at_address(std::uintptr_t address, std::string_view type, Shape shape, std::optional<int> gpu) {
  return {parse_dtype(type), std::move(shape), reinterpret_cast<void*>(address),
          gpu ? Device::cuda(*gpu) : Device{}};
}

// An array that keeps `self` alive. A type that `code` lacks goes out as its bits.
template <class Framework>
nb::ndarray<Framework> lend(nb::handle self, const Tensor& tensor, std::optional<Code> code) {
  return {tensor.data(),
          tensor.shape().size(),
          reinterpret_cast<const std::size_t*>(tensor.shape().data()),
          self,
          nullptr,
          dlpack_type(code.value_or(Code::UInt), tensor.dtype()),
          tensor.device().is_cpu() ? nb::device::cpu::value : nb::device::cuda::value,
          tensor.device().index};
}

auto to_numpy(nb::pointer_and_handle<Tensor> self) {
  if (!self.p->device().is_cpu()) fail("the tensor is on a GPU, so NumPy cannot read it");
  const DType type = self.p->dtype();
  return lend<nb::numpy>(self.h, *self.p,
                         type == DType::BF16 || is_coded(type) ? std::nullopt : code_of(type));
}

auto to_dlpack(nb::pointer_and_handle<Tensor> self) {
  if (!code_of(self.p->dtype())) unsupported("DLPack cannot hold {}", name_of(self.p->dtype()));
  return lend<nb::array_api>(self.h, *self.p, code_of(self.p->dtype()));
}

}  // namespace

void bind_tensor(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_static("borrow", borrow, "array"_a.noconvert(), "dtype"_a = nb::none())
      .def_static("at_address", at_address, "address"_a, "dtype"_a, "shape"_a, "gpu"_a.none())
      .def_prop_ro("dtype", [](const Tensor& self) { return name_of(self.dtype()); })
      .def_prop_ro("shape", &Tensor::shape)
      .def_prop_ro("on_gpu", [](const Tensor& self) { return !self.device().is_cpu(); })
      .def("numpy", to_numpy)
      .def("dlpack", to_dlpack);
}

}  // namespace tempra::python
