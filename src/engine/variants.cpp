#include "engine/variants.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "engine/signature.h"

namespace tempra::engine {
namespace {

std::optional<Sizes> bind_types(const std::vector<ir::Type>& types, const std::vector<Shape>& shapes) {
  Sizes sizes;
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (types[i].shape.size() != shapes[i].size()) return std::nullopt;
    for (std::size_t axis = 0; axis < shapes[i].size(); ++axis) {
      const Dim& dim = types[i].shape[axis];
      const std::int64_t length = shapes[i][axis];
      const std::int64_t assumed =
          dim.is_constant() ? dim.value() : sizes.try_emplace(*dim.as_symbol(), length).first->second;
      if (assumed != length) return std::nullopt;
    }
  }
  return sizes;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

Tensor clone(const Tensor& tensor) {
  Tensor copy(tensor.dtype(), tensor.shape());
  std::copy_n(static_cast<const char*>(tensor.data()), tensor.byte_size(), static_cast<char*>(copy.data()));
  return copy;
}

std::vector<std::vector<Shape>> shapes_to_tune(const std::vector<TensorInfo>& inputs,
                                               const std::vector<Shapes>& given) {
  std::vector<std::vector<Shape>> sets;
  for (const Shapes& set : given) sets.push_back(complete_shapes(inputs, set));
  const auto has_default = [](const TensorInfo& input) { return default_shape(input).has_value(); };
  if (sets.empty() && std::all_of(inputs.begin(), inputs.end(), has_default)) {
    sets.push_back(complete_shapes(inputs, {}));
  }
  return sets;
}

// Throws if a requirement of the graph that these sizes decide does not hold.
void check_requirements(const ir::Graph& graph, const Sizes& sizes) {
  for (const ir::Node& node : graph.nodes) {
    const auto* requirement = node.as<ir::Require>();
    if (requirement && requirement->value.substitute(sizes).is_constant()) {
      ir::check(*requirement, sizes, node.origin);
    }
  }
}

}  // namespace

std::optional<Sizes> Variant::bind(const std::vector<Shape>& shapes) const {
  return bind_types(inputs, shapes);
}

bool Variant::accepts(const std::vector<Shape>& shapes, const InputReader& read) const {
  return bind(shapes) && std::all_of(known.begin(), known.end(), [&](const auto& entry) {
           return read && same_elements(entry.second, read(entry.first));
         });
}

std::optional<std::vector<Shape>> Variant::output_shapes(const std::vector<Shape>& shapes) const {
  const std::optional<Sizes> sizes = bind(shapes);
  if (!sizes) return std::nullopt;
  std::vector<Shape> result(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    for (const Dim& dim : outputs[i].shape) {
      const Dim length = dim.substitute(*sizes);
      if (!length.is_constant() || length.value() < 0) return std::nullopt;
      result[i].push_back(length.value());
    }
  }
  return result;
}

Variants::Variants(onnx::Model model, const Settings& settings, plan::Backend& backend,
                   std::shared_ptr<const void> source)
    : source_(std::move(source)),
      model_(std::move(model)),
      lowering_{.precision = settings.precision,
                .fp32_layers = settings.fp32_layers,
                .entropy = lower::draws_random_numbers(model_)},
      backend_(backend),
      shapes_are_given_(!settings.shapes.empty()) {
  for (const onnx::ValueInfo* input : onnx::required_inputs(model_.graph))
    inputs_.push_back(describe(*input));
  tuned_ = shapes_to_tune(inputs_, settings.shapes);
  general_ = compile_general();
  if (shapes_are_given_) {
    for (const std::vector<Shape>& shapes : tuned_) find(shapes, {});
  }
  describe_outputs();
}

std::shared_ptr<const Variant> Variants::find(const std::vector<Shape>& shapes, const InputReader& read) {
  if (general_ && general_->bind(shapes)) return general_;
  const std::scoped_lock lock(mutex_);
  for (auto other = others_.begin(); other != others_.end(); ++other) {
    if (!(*other)->accepts(shapes, read)) continue;
    others_.splice(others_.begin(), others_, other);
    return others_.front();
  }
  std::shared_ptr<const Variant> variant = general_ ? compile_open(false) : nullptr;
  if (!variant) variant = compile_exact(shapes, read);
  if (variant) others_.push_front(variant);
  if (others_.size() > kCapacity) others_.pop_back();
  return variant;
}

// With `share_names`, axes of one name on different inputs get one symbol, which spares kernels the question
// of whether they broadcast. Within one input a repeated name, such as "?", seldom means a square.
std::vector<ir::Type> Variants::open_types(bool share_names) const {
  const std::vector<const onnx::ValueInfo*> declared = onnx::required_inputs(model_.graph);
  std::map<std::string, Symbol> symbols;
  Symbol next = 0;
  std::vector<ir::Type> types;
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    Dims shape = to_dims(*inputs_[i].shape);
    std::set<std::string> seen = {""};
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].value() >= 0) continue;
      const std::string& name = (*declared[i]->shape)[axis].name;
      const bool shares = share_names && seen.insert(name).second;
      const Symbol symbol = shares ? symbols.try_emplace(name, next).first->second : next;
      if (symbol == next) ++next;
      shape[axis] = Dim::symbol(symbol);
    }
    types.push_back({inputs_[i].dtype, std::move(shape)});
  }
  return types;
}

std::shared_ptr<const Variant> Variants::compile(std::vector<ir::Type> types,
                                                 std::map<std::size_t, Tensor> known) {
  expect_unchanged(source_);
  lower::Options options = lowering_;
  options.inputs = types;
  for (const auto& [position, value] : known) options.known[inputs_[position].name] = value;
  const ir::Graph graph = lower::lower_model(model_, options);

  auto variant = std::make_shared<Variant>(Variant{.inputs = std::move(types), .known = std::move(known)});
  for (const ir::ValueId output : graph.outputs) variant->outputs.push_back(graph.type(output));
  variant->executable = std::make_unique<plan::Executable>(graph, backend_, sizes_to_tune(graph, *variant));
  return variant;
}

std::vector<Sizes> Variants::sizes_to_tune(const ir::Graph& graph, const Variant& variant) const {
  std::vector<Sizes> tuned;
  for (const std::vector<Shape>& shapes : tuned_) {
    const std::optional<Sizes> sizes = variant.bind(shapes);
    if (!sizes) continue;
    try {
      check_requirements(graph, *sizes);
      if (!sizes->empty()) tuned.push_back(*sizes);
    } catch (const Error&) {
      // A batch of 1 is only a guess, and some models cannot take it.
      if (shapes_are_given_) throw;
    }
  }
  return tuned;
}

// Null if the model cannot be lowered with open axes.
std::shared_ptr<const Variant> Variants::compile_open(bool share_names) {
  try {
    return compile(open_types(share_names), {});
  } catch (const lower::NeedsInputs&) {
    return nullptr;
  }
}

std::shared_ptr<const Variant> Variants::compile_general() {
  if (std::any_of(inputs_.begin(), inputs_.end(), [](const TensorInfo& input) { return !input.shape; })) {
    return nullptr;
  }
  const std::vector<ir::Type> shared = open_types(true);
  const auto agrees = [&](const std::vector<Shape>& shapes) {
    return bind_types(shared, shapes).has_value();
  };
  if (shared == open_types(false) || !std::all_of(tuned_.begin(), tuned_.end(), agrees)) {
    return compile_open(false);
  }
  try {
    return compile_open(true);
  } catch (const Error&) {
    // The names may be what is wrong: the model can need axes of one name to differ.
    return compile_open(false);
  }
}

std::shared_ptr<const Variant> Variants::compile_exact(const std::vector<Shape>& shapes,
                                                       const InputReader& read) {
  std::vector<ir::Type> types;
  for (std::size_t i = 0; i < inputs_.size(); ++i) types.push_back({inputs_[i].dtype, to_dims(shapes[i])});
  std::map<std::size_t, Tensor> known;
  while (true) {
    try {
      return compile(types, known);
    } catch (const lower::NeedsInputs& needs) {
      if (!read && !needs.inputs().empty()) return nullptr;
      const std::size_t before = known.size();
      for (const std::string& name : needs.inputs()) {
        const std::size_t position = find_input(inputs_, name);
        known.try_emplace(position, clone(read(position)));
      }
      if (known.size() == before) throw;
    }
  }
}

// Files declare wrong shapes for outputs, so those count only if there is nothing better.
void Variants::describe_outputs() {
  for (std::size_t i = 0; i < model_.graph.outputs.size(); ++i) {
    const onnx::ValueInfo& declared = model_.graph.outputs[i];
    if (!general_) {
      outputs_.push_back(describe(declared));
      continue;
    }
    Shape shape;
    for (const Dim& dim : general_->outputs[i].shape) shape.push_back(dim.is_constant() ? dim.value() : -1);
    outputs_.push_back({declared.name, general_->outputs[i].dtype, std::move(shape)});
  }
}

}  // namespace tempra::engine
