#include "engine/signature.h"

#include <algorithm>

#include "core/dtype.h"
#include "engine/messages.h"

namespace tempra::engine {
namespace {

std::string list_inputs(const std::vector<TensorInfo>& inputs) {
  if (inputs.empty()) return "The model has no inputs.";
  std::vector<std::string> names;
  for (const TensorInfo& input : inputs) names.push_back('"' + input.name + '"');
  return fmt::format("The model takes {}.", join(names, ", "));
}

bool has_open_batch(const TensorInfo& input) {
  return input.shape && !input.shape->empty() && input.shape->front() < 0;
}

}  // namespace

TensorInfo describe(const onnx::ValueInfo& declared) {
  if (!declared.other_type.empty()) {
    unsupported("\"{}\" has the type {}, but an engine's inputs and outputs must be numeric tensors",
                declared.name, declared.other_type);
  }
  if (!declared.dtype) fail("the model does not declare the element type of \"{}\"", declared.name);
  TensorInfo info{declared.name, *declared.dtype};
  if (declared.shape) {
    Shape& shape = info.shape.emplace();
    for (const onnx::Axis& axis : *declared.shape) {
      shape.push_back(std::max<std::int64_t>(axis.length.value_or(-1), -1));
    }
  }
  return info;
}

std::string shape_text(const TensorInfo& info) {
  if (!info.shape) return "any shape";
  std::vector<std::string> axes;
  for (const std::int64_t length : *info.shape) axes.push_back(length < 0 ? "?" : std::to_string(length));
  return axes.empty() ? "scalar" : join(axes, "x");
}

std::size_t find_input(const std::vector<TensorInfo>& inputs, const std::string& name) {
  if (name.empty() && inputs.size() == 1) return 0;
  if (name.empty()) fail("say which input is meant, as NAME=... {}", list_inputs(inputs));
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].name == name) return i;
  }
  fail("there is no input called \"{}\". {}", name, list_inputs(inputs));
}

void check_names(const std::vector<TensorInfo>& inputs, const std::vector<std::string>& names) {
  std::vector<int> times(inputs.size());
  for (const std::string& name : names) ++times[find_input(inputs, name)];
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (times[i] == 0) fail("input \"{}\" is missing. {}", inputs[i].name, list_inputs(inputs));
    if (times[i] > 1) fail("input \"{}\" is given more than once", inputs[i].name);
  }
}

void check_count(const std::vector<TensorInfo>& inputs, std::size_t count) {
  if (count == inputs.size()) return;
  fail("got {} input{} in place of {}. {}", count, count == 1 ? "" : "s", inputs.size(), list_inputs(inputs));
}

void check_shape(const TensorInfo& input, const Shape& shape) {
  const auto fits = [](std::int64_t declared, std::int64_t length) {
    return length >= 0 && (declared < 0 || declared == length);
  };
  if (!input.shape ||
      std::equal(input.shape->begin(), input.shape->end(), shape.begin(), shape.end(), fits)) {
    return;
  }
  fail("input \"{}\" must have the shape {}, not {}", input.name, shape_text(input), to_string(shape));
}

void check_input(const TensorInfo& input, const Tensor& tensor) {
  if (tensor.dtype() != input.dtype) {
    fail("input \"{}\" must hold {}, not {}", input.name, name_of(input.dtype), name_of(tensor.dtype()));
  }
  check_shape(input, tensor.shape());
}

std::optional<Shape> default_shape(const TensorInfo& input, std::int64_t batch) {
  if (!input.shape) return std::nullopt;
  Shape shape = *input.shape;
  if (has_open_batch(input)) shape[0] = batch;
  if (std::find(shape.begin(), shape.end(), -1) != shape.end()) return std::nullopt;
  return shape;
}

std::vector<Shape> complete_shapes(const std::vector<TensorInfo>& inputs, const Shapes& given) {
  std::vector<std::optional<Shape>> found(inputs.size());
  std::int64_t batch = 1;
  for (const auto& [name, shape] : given) {
    const std::size_t i = find_input(inputs, name);
    check_shape(inputs[i], shape);
    element_count(shape);
    if (has_open_batch(inputs[i])) batch = shape[0];
    found[i] = shape;
  }
  std::vector<Shape> shapes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!found[i]) found[i] = default_shape(inputs[i], batch);
    if (!found[i]) {
      fail("input \"{}\" has open axes ({}), so its shape must be given: --shape {}=...", inputs[i].name,
           shape_text(inputs[i]), inputs[i].name);
    }
    shapes.push_back(*found[i]);
  }
  return shapes;
}

}  // namespace tempra::engine
