#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>

namespace tempra::python {

namespace nb = nanobind;

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

// Each adds one part to the module tempra._core, which python/tempra/_core.pyi describes.
void bind_tensor(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_simplify(nb::module_& module);

}  // namespace tempra::python
