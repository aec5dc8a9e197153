#include "cli/inputs.h"

#include <algorithm>
#include <random>

#include "core/dtype.h"
#include "engine/difference.h"
#include "engine/messages.h"
#include "engine/signature.h"
#include "tempra/io.h"

namespace tempra::cli {
namespace {

using Named = std::map<std::string, Tensor>;

// Both names and paths may hold a '=', so the engine's own names decide where the path starts.
std::pair<std::string, std::string> name_and_path(const Engine& engine, const std::string& text) {
  for (const TensorInfo& input : engine.inputs()) {
    if (text.starts_with(input.name + '=')) return {input.name, text.substr(input.name.size() + 1)};
  }
  const std::size_t mark = text.find('=');
  std::error_code error;
  if (mark == std::string::npos || std::filesystem::exists(text, error)) return {"", text};
  return {text.substr(0, mark), text.substr(mark + 1)};
}

Named read_files(const Engine& engine, const std::vector<std::string>& files, const Shapes& shapes) {
  std::vector<TensorInfo> inputs = engine.inputs();
  for (const auto& [name, shape] : shapes) inputs[engine::find_input(inputs, name)].shape = shape;
  Named tensors;
  for (const std::string& file : files) {
    const auto [name, path] = name_and_path(engine, file);
    const TensorInfo& input = inputs[engine::find_input(inputs, name)];
    if (tensors.contains(input.name))
      throw UsageError(fmt::format("input \"{}\" is given twice", input.name));
    tensors[input.name] = read_input(path, input);
  }
  return tensors;
}

std::vector<Tensor> sample(const Engine& engine, const std::vector<std::string>& files, Shapes shapes) {
  const Named given = read_files(engine, files, shapes);
  for (const auto& [name, tensor] : given) shapes[name] = tensor.shape();
  const std::vector<Shape> all = engine::complete_shapes(engine.inputs(), shapes);
  std::mt19937 random(0);  // measurements must repeat
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const TensorInfo& input = engine.inputs()[i];
    inputs.push_back(given.contains(input.name) ? given.at(input.name)
                                                : engine::random_tensor(input.dtype, all[i], random));
  }
  return inputs;
}

}  // namespace

Option input_option(std::vector<std::string>& files) {
  return {"-i,--input", &files, "[NAME=]FILE",
          "An input: .npy, ONNX .pb, .raw or a picture; may be repeated"};
}

std::vector<Tensor> read_inputs(const Engine& engine, const std::vector<std::string>& files,
                                const Shapes& shapes) {
  const Named given = read_files(engine, files, shapes);
  std::vector<std::string> names;
  for (const auto& entry : given) names.push_back(entry.first);
  engine.check_input_names(names);
  std::vector<Tensor> inputs;
  for (const TensorInfo& input : engine.inputs()) inputs.push_back(given.at(input.name));
  return inputs;
}

std::vector<std::vector<Tensor>> sample_inputs(const Engine& engine, const std::vector<std::string>& files,
                                               const std::vector<Shapes>& shapes) {
  std::vector<Shapes> sets = shapes;
  if (shapes.empty() && files.empty()) {
    for (const std::vector<Shape>& tuned : engine.tuned_shapes()) {
      Shapes& set = sets.emplace_back();
      for (std::size_t i = 0; i < tuned.size(); ++i) set[engine.inputs()[i].name] = tuned[i];
    }
  }
  if (sets.empty()) sets.emplace_back();
  std::vector<std::vector<Tensor>> calls;
  for (const Shapes& set : sets) calls.push_back(sample(engine, files, set));
  return calls;
}

std::string shapes_text(const Engine& engine, const std::vector<Tensor>& inputs) {
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    parts.push_back(engine.inputs()[i].name + '=' + to_string(inputs[i].shape()));
  }
  return engine::join(parts, ",");
}

}  // namespace tempra::cli
