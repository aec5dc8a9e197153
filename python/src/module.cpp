#include <cstring>

#include "bindings.h"
#include "tempra/engine.h"

namespace tempra::python {
namespace {

template <class Exception>
nb::handle bind_error(nb::module_& module, const char* name, const char* doc, nb::handle base) {
  const nb::handle type = PyErr_NewExceptionWithDoc(name, doc, base.ptr(), nullptr);
  module.attr(std::strchr(name, '.') + 1) = type;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* python_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Exception& error) {
          // Unlike PyErr_SetString, this takes names from a file that are not UTF-8.
          PyErr_Format(static_cast<PyObject*>(python_type), "%s", error.what());
        }
      },
      type.ptr());
  return type;
}

// The standard library's ways of saying that memory ran out.
void translate_exhaustion(const std::exception_ptr& thrown, void* python_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::bad_alloc&) {
    PyErr_SetString(static_cast<PyObject*>(python_type), "out of memory");
  } catch (const std::length_error&) {
    PyErr_SetString(static_cast<PyObject*>(python_type), "out of memory");
  }
}

}  // namespace
}  // namespace tempra::python

NB_MODULE(_core, module) {
  using namespace tempra;
  using namespace tempra::python;
  // Engines that daemon threads or other libraries hold at exit are no leak of ours.
  nb::set_leak_warnings(false);
  module.attr("version") = nb::str(version().data(), version().size());
  const nb::handle error =
      bind_error<Error>(module, "tempra.Error", "The base of all that Tempra raises.", PyExc_Exception);
  bind_error<UnsupportedError>(module, "tempra.UnsupportedError", "Valid, but Tempra cannot run it.", error);
  nb::register_exception_translator(translate_exhaustion, error.ptr());
  bind_tensor(module);
  bind_engine(module);
  bind_plugins(module);
  bind_simplify(module);
}
