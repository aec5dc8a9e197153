#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>

#include <cstddef>
#include <filesystem>
#include <span>

#include "core/interrupt.h"

namespace tempra::python {

namespace nb = nanobind;

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Raises KeyboardInterrupt after Ctrl-C. The caller need not hold the GIL.
inline void check_signals() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Does long work while other threads run Python, until it ends or Ctrl-C stops it.
template <class F>
auto without_gil(const F& work) {
  const nb::gil_scoped_release unlocked;
  return interruptible(check_signals, work);
}

/// Calls `open`, without the GIL, on the bytes or the path that `source` is.
template <class F>
auto open_source(nb::handle source, const F& open) {
  if (nb::isinstance<nb::bytes>(source)) {
    const std::span<const std::byte> bytes = span_of(nb::borrow<nb::bytes>(source));
    return without_gil([&] { return open(bytes); });
  }
  const auto path = nb::cast<std::filesystem::path>(source);
  return without_gil([&] { return open(path); });
}

// Each adds one part to the module tempra._core, which python/tempra/_core.pyi describes.
void bind_tensor(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_simplify(nb::module_& module);

}  // namespace tempra::python
