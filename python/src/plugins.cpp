#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "plugins/formula.h"
#include "plugins/registry.h"
#include "tempra/load_plugin.h"

namespace tempra::python {
namespace {

using plugins::Recorder;
using Literal = std::variant<std::int64_t, float, std::string, std::vector<std::int64_t>, std::vector<float>>;

int add_constant(Recorder& self, const Literal& literal) {
  return std::visit([&](const auto& value) { return self.constant(value); }, literal);
}

void add_formula(const Recorder& self, std::string op_type, std::string version, std::string name_space) {
  plugins::add({{{std::move(op_type), std::move(version), std::move(name_space)}, "Python", self.finish()}});
}

}  // namespace

void bind_plugins(nb::module_& module) {
  module.def("load_plugin", load_plugin);
  nb::class_<Recorder>(module, "Recorder")
      .def(nb::init<>())
      .def("input", &Recorder::input)
      .def("constant", add_constant)
      .def("attribute", &Recorder::attribute)
      .def("apply", &Recorder::apply)
      .def("add_output", &Recorder::add_output)
      .def("register", add_formula);
}

}  // namespace tempra::python
