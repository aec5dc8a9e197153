#include "tempra/engine.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "core/dtype.h"
#include "cuda/backend.h"
#include "engine/device.h"
#include "engine/open.h"
#include "engine/prepare.h"
#include "engine/signature.h"

namespace tempra::python {
namespace {

using namespace nb::literals;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

// Also the moment at which Ctrl-C stops a build. The caller keeps `callback` alive.
Progress progress_for(nb::handle callback) {
  return [callback](std::string_view stage, std::size_t done, std::size_t total) {
    const nb::gil_scoped_acquire gil;
    check_signals();
    if (!callback.is_none()) callback(stage, done, total);
  };
}

// The caller keeps `callback` alive.
Log log_for(nb::handle callback) {
  if (callback.is_none()) return {};
  return [callback](std::string_view line) {
    const nb::gil_scoped_acquire gil;
    callback(nb::bytes(line.data(), line.size()).attr("decode")("utf-8", "replace"));
  };
}

Engine build_engine(nb::handle model, std::string device, std::string_view precision,
                    std::vector<Shapes> shapes, int threads, bool fast, std::vector<std::string> fp32_layers,
                    const std::map<std::string, std::string>& io_types, nb::handle progress, nb::handle log,
                    std::vector<ShapeRanges> ranges) {
  BuildOptions options{std::move(device),     parse_precision(precision), std::move(shapes), threads, fast,
                       std::move(fp32_layers)};
  for (const auto& [name, type] : io_types) options.io_types[name] = parse_dtype(type);
  options.progress = progress_for(progress);
  options.log = log_for(log);
  options.ranges = std::move(ranges);
  return open_source(model, [&](const auto& source) { return build(source, options); });
}

Engine load_engine(nb::handle engine, std::string device, int threads, nb::handle progress, nb::handle log) {
  const LoadOptions options{std::move(device), threads, progress_for(progress), log_for(log)};
  return open_source(engine, [&](const auto& source) { return load(source, options); });
}

nb::list describe(const std::vector<TensorInfo>& tensors) {
  nb::list list;
  for (const TensorInfo& info : tensors)
    list.append(nb::make_tuple(info.name, name_of(info.dtype), info.shape));
  return list;
}

// A model's inputs, its outputs, and why it cannot be built, without building it.
nb::tuple examine(nb::handle source, nb::handle log) {
  const onnx::Model model = open_source(source, [](const auto& from) { return engine::read_onnx(from); });
  std::vector<TensorInfo> inputs, outputs;
  for (const onnx::ValueInfo* input : onnx::required_inputs(model.graph))
    inputs.push_back(engine::describe(*input));
  for (const onnx::ValueInfo& output : model.graph.outputs) outputs.push_back(engine::describe(output));
  return nb::make_tuple(describe(inputs), describe(outputs),
                        without_gil([&] { return engine::obstacles(model, log_for(log)); }));
}

nb::bytes serialize(const Engine& engine) {
  std::vector<std::byte> bytes;
  {
    const nb::gil_scoped_release unlocked;
    bytes = engine.serialize();
  }
  return nb::bytes(bytes.data(), bytes.size());
}

void set_profiler(Context& context, nb::object callback) {
  if (callback.is_none()) return context.set_profiler({});
  context.set_profiler([callback = std::move(callback)](const Layer& layer) {
    const nb::gil_scoped_acquire gil;
    callback(layer.name, layer.kernel, layer.milliseconds, layer.flops, layer.bytes);
  });
}

void make_context(Context* place, const Engine& engine) {
  (new (place) Context(engine))->set_interrupt_check(check_signals);
}

void* as_stream(std::uintptr_t handle) { return reinterpret_cast<void*>(handle); }

// The types, shapes and devices of a call's tensors, for making it again with only their addresses.
class Repetition {
 public:
  Repetition(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
    for (const Tensor& input : inputs) inputs_.push_back(moved(input, 0));
    for (const Tensor& output : outputs) outputs_.push_back(moved(output, 0));
  }

  // The addresses are the inputs' and then the outputs'. The caller keeps them alive.
  void run(Context& context, const std::vector<std::uintptr_t>& addresses,
           std::optional<std::uintptr_t> stream) {
    ensure(addresses.size() == inputs_.size() + outputs_.size(), "a call is repeated with other tensors");
    auto address = addresses.begin();
    for (Tensor& input : inputs_) input = moved(input, *address++);
    for (Tensor& output : outputs_) output = moved(output, *address++);
    if (stream) context.set_stream(as_stream(*stream));
    context.run(inputs_, outputs_);
  }

 private:
  static Tensor moved(const Tensor& tensor, std::uintptr_t address) {
    if (address % size_of(tensor.dtype()) != 0) fail("the tensor's elements must be aligned. Pass a copy.");
    return {tensor.dtype(), tensor.shape(), reinterpret_cast<void*>(address), tensor.device()};
  }

  std::vector<Tensor> inputs_, outputs_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  module.def("build", build_engine, "model"_a, "device"_a, "precision"_a, "shapes"_a, "threads"_a, "fast"_a,
             "fp32_layers"_a, "io_types"_a, "progress"_a.none(), "log"_a = nb::none(),
             "ranges"_a = std::vector<ShapeRanges>());
  module.def("load", load_engine, "engine"_a, "device"_a, "threads"_a, "progress"_a.none(),
             "log"_a = nb::none());
  module.def("examine", examine, "model"_a, "log"_a = nb::none());
  module.def("why_no_gpu", cuda::why_unavailable, "index"_a);

  nb::class_<Engine>(module, "Engine")
      .def_prop_ro("inputs", [](const Engine& self) { return describe(self.inputs()); })
      .def_prop_ro("outputs", [](const Engine& self) { return describe(self.outputs()); })
      .def_prop_ro("device", [](const Engine& self) { return engine::device_text(self.device()); })
      .def_prop_ro("device_name", &Engine::device_name)
      .def_prop_ro("precision", [](const Engine& self) { return name_of(self.precision()); })
      .def_prop_ro("notes", &Engine::notes)
      .def_prop_ro("ranges", &Engine::ranges)
      .def("check_input_names", &Engine::check_input_names)
      .def("output_shapes",
           [](const Engine& self, const std::vector<Shape>& inputs) {
             return without_gil([&] { return self.output_shapes(inputs); });
           })
      .def("save", &Engine::save, WithoutGil())
      .def("serialize", serialize);

  using Tensors = std::vector<Tensor>;
  nb::class_<Context>(module, "Context")
      .def("__init__", make_context)
      .def("run", nb::overload_cast<const Tensors&, const Tensors&>(&Context::run), WithoutGil())
      .def("set_stream", [](Context& self, std::uintptr_t stream) { self.set_stream(as_stream(stream)); })
      .def("synchronize", &Context::synchronize, WithoutGil())
      .def("set_profiler", set_profiler, "profiler"_a.none());
  nb::class_<Repetition>(module, "Repetition")
      .def(nb::init<const Tensors&, const Tensors&>())
      .def("run", &Repetition::run, "context"_a, "addresses"_a, "stream"_a.none(), WithoutGil());
}

}  // namespace tempra::python
