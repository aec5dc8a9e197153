#include "plugins/kernel.h"

#include <deque>

#include "ir/external.h"
#include "plugins/callbacks.h"

namespace tempra::plugins {
namespace {

std::int32_t code_of(DType type) { return static_cast<std::int32_t>(onnx::code_of(type)); }

TempraTensor view_of(const Tensor& tensor) {
  return {tensor.data(), code_of(tensor.dtype()), static_cast<std::int32_t>(tensor.shape().size()),
          tensor.shape().data()};
}

/// A node's attributes in the form of the C ABI.
class Attributes {
 public:
  explicit Attributes(std::vector<onnx::Attribute> attributes) : owned_(std::move(attributes)) {
    for (onnx::Attribute& attribute : owned_) {
      const std::optional<TempraTensor> value =
          std::visit([&](auto& one) { return view(one); }, attribute.value);
      if (!value)
        unsupported("a plugin cannot take the attribute {}, which has no numbers or strings", attribute.name);
      views.push_back({attribute.name.c_str(), *value});
    }
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  std::vector<TempraAttribute> views;

 private:
  using View = std::optional<TempraTensor>;

  View list(void* data, std::int32_t type, std::size_t count) {
    return TempraTensor{data, type, 1, &lengths_.emplace_back(static_cast<std::int64_t>(count))};
  }
  TempraString* strings(std::span<const std::string> texts) {
    std::vector<TempraString>& added = strings_.emplace_back();
    for (const std::string& text : texts) added.push_back({text.c_str(), text.size()});
    return added.data();
  }

  static View view(std::int64_t& number) { return TempraTensor{&number, TEMPRA_INT64, 0, nullptr}; }
  static View view(float& number) { return TempraTensor{&number, TEMPRA_FLOAT32, 0, nullptr}; }
  View view(std::string& text) { return TempraTensor{strings({&text, 1}), TEMPRA_STRING, 0, nullptr}; }
  View view(std::vector<std::int64_t>& all) { return list(all.data(), TEMPRA_INT64, all.size()); }
  View view(std::vector<float>& all) { return list(all.data(), TEMPRA_FLOAT32, all.size()); }
  View view(std::vector<std::string>& all) { return list(strings(all), TEMPRA_STRING, all.size()); }
  static View view(onnx::Initializer& tensor) {
    return tensor.other_type.empty() ? View(view_of(tensor.value)) : std::nullopt;
  }
  static View view(auto& /*other*/) { return std::nullopt; }

  std::vector<onnx::Attribute> owned_;
  std::deque<std::int64_t> lengths_;
  std::deque<std::vector<TempraString>> strings_;
};

class BoundKernel final : public ir::External {
 public:
  explicit BoundKernel(const KernelNode& node) : plugin_(node.plugin), attributes_(node.attributes) {
    for (const std::optional<ir::Value>& input : node.inputs) present_.push_back(input.has_value());
  }

  const std::vector<TempraAttribute>& attributes() const { return attributes_.views; }
  const std::string& name() const override { return plugin_->key.op_type; }
  bool runs_on(Device::Kind device) const override {
    return (device == Device::Kind::Cpu ? plugin_->kernel.run_cpu : plugin_->kernel.run_cuda) != nullptr;
  }
  void run_on_cpu(const Tensors& tensors) const override { run(plugin_->kernel.run_cpu, tensors, nullptr); }
  void run_on_cuda(const Tensors& tensors, void* stream) const override {
    run(plugin_->kernel.run_cuda, tensors, stream);
  }

 private:
  void run(decltype(TempraOperator::run_cpu) function, const Tensors& tensors, void* stream) const {
    std::vector<TempraTensor> views;
    views.reserve(present_.size() + tensors.outputs.size());
    auto next = tensors.inputs.begin();
    for (const bool is_present : present_) views.push_back(is_present ? view_of(*next++) : TempraTensor{});
    for (const Tensor& output : tensors.outputs) views.push_back(view_of(output));
    const TempraCall call{.attributes = attributes().data(),
                          .inputs = views.data(),
                          .outputs = views.data() + present_.size(),
                          .attribute_count = attributes().size(),
                          .input_count = present_.size(),
                          .output_count = tensors.outputs.size(),
                          .scratch = tensors.scratch.data(),
                          .stream = stream};
    if (const char* message = function(plugin_->kernel.state, &call))
      fail("the plugin {} failed: {}", name(), message);
  }

  std::shared_ptr<const Plugin> plugin_;
  Attributes attributes_;
  std::vector<bool> present_;
};

Dim combined(std::int32_t operation, const Dim& a, const Dim& b) {
  switch (operation) {
    case TEMPRA_ADD: return a + b;
    case TEMPRA_SUBTRACT: return a - b;
    case TEMPRA_MULTIPLY: return a * b;
    case TEMPRA_FLOOR_DIVIDE: return floor_div(a, b);
    case TEMPRA_MIN: return min(a, b);
    case TEMPRA_MAX: return max(a, b);
    default: fail("the plugin combines lengths by the unknown operation {}", operation);
  }
}

/// What a kernel is told of a node, and what it answers.
class Description : public TempraNode, public Callbacks {
 public:
  Description(ir::Builder& builder, const KernelNode& node, const std::vector<TempraAttribute>& views)
      : TempraNode{views.data(), nullptr, views.size(), node.inputs.size(), node.output_count},
        builder_(builder),
        node_(node) {
    for (const std::optional<ir::Value>& input : node.inputs) {
      types_.push_back(input ? TempraType{code_of(input->dtype()), input->rank(), handles(input->shape())}
                             : TempraType{});
    }
    inputs = types_.data();
    constant = [](TempraNode* self, std::int64_t value) {
      return with(self, [&](Description& it) { return it.handle(value); });
    };
    combine = [](TempraNode* self, std::int32_t operation, TempraDim a, TempraDim b) {
      return with(self, [&](Description& it) { return it.handle(combined(operation, it.at(a), it.at(b))); });
    };
    is_constant = [](TempraNode* self, TempraDim dim, std::int64_t* value) {
      return with(self, [&](Description& it) {
        if (it.at(dim).is_constant()) *value = it.at(dim).value();
        return it.at(dim).is_constant() ? 1 : 0;
      });
    };
    elements = [](TempraNode* self, std::size_t input, std::size_t* count) {
      *count = 0;
      return with(self, [&](Description& it) {
        const Dims values = it.node_.elements(input);
        *count = values.size();
        return it.handles(values);
      });
    };
    require_equal = [](TempraNode* self, TempraDim a, TempraDim b, const char* message) {
      with(self, [&](Description& it) { it.require(it.at(a), it.at(b), message); });
    };
    add_output = [](TempraNode* self, const TempraType* type) {
      with(self, [&](Description& it) { it.results.push_back(it.read(*type)); });
    };
    set_scratch = [](TempraNode* self, TempraDim bytes) {
      with(self, [&](Description& it) { it.scratch = it.at(bytes); });
    };
  }

  std::vector<ir::Type> results;
  Dim scratch;

 private:
  template <class Work>
  static std::invoke_result_t<Work, Description&> with(TempraNode* self, Work work) {
    auto& description = static_cast<Description&>(*self);
    return description.guard([&] { return work(description); });
  }

  TempraDim handle(Dim dim) {
    dims_.push_back(std::move(dim));
    return static_cast<TempraDim>(dims_.size()) - 1;
  }
  const TempraDim* handles(const Dims& dims) {
    std::vector<TempraDim>& list = lists_.emplace_back();
    for (const Dim& dim : dims) list.push_back(handle(dim));
    return list.data();
  }
  Dim at(TempraDim dim) const {
    if (dim < 0 || dim >= std::ssize(dims_))
      fail("the plugin uses a length that does not belong to the node");
    return dims_[dim];
  }

  void require(const Dim& a, const Dim& b, std::string message) {
    // The builder would take a pair of braces for the place of a shape.
    for (std::size_t at = 0; (at = message.find("{}", at)) != std::string::npos;) message.insert(++at, " ");
    builder_.require_equal(a, b, message + " ({} against {})", {{a}, {b}});
  }

  ir::Type read(const TempraType& type) {
    const std::optional<DType> dtype = onnx::dtype_from_code(type.type);
    if (!dtype) fail("the plugin gives output {} the unknown element type {}", results.size(), type.type);
    Dims shape;
    for (int axis = 0; axis < type.rank; ++axis) shape.push_back(at(type.shape[axis]));
    for (const Dim& length : shape)
      builder_.require_at_least(length, 0, "the plugin gives an output the shape {}", {shape});
    return {*dtype, shape};
  }

  ir::Builder& builder_;
  const KernelNode& node_;
  Dims dims_;
  std::deque<std::vector<TempraDim>> lists_;
  std::vector<TempraType> types_;
};

}  // namespace

ir::Values add_call(ir::Builder& builder, const KernelNode& node) {
  const auto kernel = std::make_shared<const BoundKernel>(node);
  Description description(builder, node, kernel->attributes());
  description.finish(node.plugin->kernel.describe(node.plugin->kernel.state, &description));
  if (description.results.empty()) fail("the plugin describes no output");
  ir::Values inputs;
  for (const std::optional<ir::Value>& input : node.inputs) {
    if (input) inputs.push_back(*input);
  }
  return builder.add(ir::Call{kernel, description.scratch}, inputs, std::move(description.results));
}

}  // namespace tempra::plugins
