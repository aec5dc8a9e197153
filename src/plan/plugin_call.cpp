#include "plan/plugin_call.h"

#include <algorithm>

#include "core/dtype.h"
#include "core/files.h"
#include "core/trace.h"
#include "ir/external.h"
#include "plan/layers.h"
#include "plan/split.h"

namespace tempra::plan {
namespace {

/// The tensors that are on the host, and new ones there in place of the others.
std::vector<Tensor> stand_ins(std::span<const Tensor> tensors) {
  std::vector<Tensor> result;
  for (const Tensor& tensor : tensors) {
    result.push_back(tensor.device().is_cpu() ? tensor : Tensor(tensor.dtype(), tensor.shape()));
  }
  return result;
}

void copy_each(Queue& queue, std::span<const Tensor> from, std::span<const Tensor> to) {
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (from[i].device() != to[i].device()) queue.copy(from[i], to[i]);
  }
}

template <class F>
void blaming(const std::string& origin, F&& work) {
  try {
    work();
  } catch (const Error& error) {
    fail("node \"{}\": {}", origin, error.what());
  }
}

}  // namespace

PluginCall::PluginCall(const ir::Graph& graph, const ir::Node& node, Device device)
    : op_(*node.as<ir::Call>()),
      origin_(node.origin),
      on_gpu_(!device.is_cpu() && op_.kernel->runs_on(device.kind)) {
  if (!on_gpu_ && !op_.kernel->runs_on(Device::Kind::Cpu)) {
    unsupported("node \"{}\": the plugin {} has no CPU function. Run the model on a GPU.", origin_,
                op_.kernel->name());
  }
  for (const ir::ValueId input : node.inputs) {
    const Tensor* constant = constant_of(graph, input);
    constants_.push_back(constant ? std::optional(detached(*constant)) : std::nullopt);
  }
  op_.scratch.collect_symbols(symbols_);
  for (const ir::ValueId output : node.outputs) {
    for (const Dim& length : results_.emplace_back(graph.type(output).shape))
      length.collect_symbols(symbols_);
  }
}

Shape PluginCall::lengths(const Dims& dims, const Sizes& sizes) const {
  Shape shape;
  blaming(origin_, [&] { element_count(shape = evaluate(dims, sizes)); });
  return shape;
}

std::vector<Shape> PluginCall::shapes(const Sizes& sizes) const {
  std::vector<Shape> shapes;
  for (const Dims& result : results_) shapes.push_back(lengths(result, sizes));
  return shapes;
}

std::vector<Tensor> PluginCall::place_constants(Queue& queue) const {
  std::vector<Tensor> placed;
  for (const std::optional<Tensor>& constant : constants_) {
    placed.push_back(constant.value_or(Tensor()));
    if (!constant || !on_gpu_) continue;
    placed.back() = queue.allocate(constant->dtype(), constant->shape());
    queue.copy(*constant, placed.back());
  }
  return placed;
}

void PluginCall::run(Queue& queue, const Sizes& sizes, std::span<const Tensor> inputs,
                     std::span<const Tensor> outputs) const {
  // CUDA refuses a grid of no blocks, and few plugins would think of that.
  if (std::ranges::all_of(outputs, [](const Tensor& output) { return output.size() == 0; })) return;
  const TraceRange range(origin_);
  const Shape bytes = lengths({op_.scratch}, sizes);
  if (on_gpu_) {
    const ir::External::Tensors tensors{inputs, outputs,
                                        bytes[0] > 0 ? queue.allocate(DType::U8, bytes) : Tensor()};
    return blaming(
        origin_, [&] { queue.with_stream([&](void* stream) { op_.kernel->run_on_cuda(tensors, stream); }); });
  }
  const std::vector<Tensor> host_inputs = stand_ins(inputs), host_outputs = stand_ins(outputs);
  copy_each(queue, inputs, host_inputs);
  blaming(origin_, [&] { op_.kernel->run_on_cpu({host_inputs, host_outputs, Tensor(DType::U8, bytes)}); });
  copy_each(queue, host_outputs, outputs);
}

Layer PluginCall::profile(Queue& queue, const Sizes& sizes, std::span<const Tensor> inputs,
                          std::span<const Tensor> outputs) const {
  Layer layer{origin_, "plugin " + op_.kernel->name()};
  for (const std::span<const Tensor> side : {inputs, outputs}) {
    for (const Tensor& tensor : side) layer.bytes += static_cast<double>(tensor.byte_size());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!constants_[i]) layer.inputs.push_back({input_name(i), inputs[i].dtype(), inputs[i].shape()});
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    layer.outputs.push_back({output_name(i), outputs[i].dtype(), outputs[i].shape()});
  // Events around one launch would cost more than many kernels take.
  const int repeats = on_gpu_ ? 10 : 1;
  const auto repeat = [&] {
    for (int i = 0; i < repeats; ++i) run(queue, sizes, inputs, outputs);
  };
  layer.milliseconds = queue.time(repeat) / repeats;
  return layer;
}

}  // namespace tempra::plan
