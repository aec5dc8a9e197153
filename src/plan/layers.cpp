#include "plan/layers.h"

#include <algorithm>
#include <set>

#include "core/error.h"

namespace tempra::plan {

std::string input_name(std::size_t position) { return fmt::format("input {}", position); }
std::string output_name(std::size_t position) { return fmt::format("output {}", position); }

void add_tensors(Layer& layer, const Step& step, std::span<const Buffer> buffers, const Sizes& sizes) {
  std::set<std::string> inner;
  const auto add = [&](std::vector<TensorInfo>& side, const Access& access) {
    const Buffer& buffer = buffers[access.buffer];
    if (buffer.kind == Buffer::Kind::Constant || buffer.kind == Buffer::Kind::Iota) return;
    const std::string name = buffer.kind == Buffer::Kind::Input    ? input_name(buffer.position)
                             : buffer.kind == Buffer::Kind::Output ? output_name(buffer.position)
                                                                   : std::to_string(access.buffer);
    const auto is_it = [&](const TensorInfo& tensor) { return tensor.name == name; };
    if (&side == &layer.inputs && std::erase_if(layer.outputs, is_it) > 0) inner.insert(name);
    if (std::ranges::none_of(side, is_it) && !inner.contains(name))
      side.push_back({name, buffer.dtype, evaluate(access.type.shape, sizes)});
  };
  for (const Access& access : step.operands) add(layer.inputs, access);
  for (const Access& access : step.extras) add(layer.inputs, access);
  for (const Access& access : step.stores) add(layer.outputs, access);
}

void rename_tensors(std::span<Layer> layers, const std::map<std::string, std::string>& names,
                    const std::string& prefix) {
  for (Layer& layer : layers) {
    for (std::vector<TensorInfo>* side : {&layer.inputs, &layer.outputs}) {
      for (TensorInfo& tensor : *side) {
        const auto found = names.find(tensor.name);
        tensor.name = found != names.end() ? found->second : prefix + tensor.name;
      }
    }
  }
}

}  // namespace tempra::plan
