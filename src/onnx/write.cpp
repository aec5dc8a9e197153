#include <algorithm>

#include "core/error.h"
#include "onnx/io.h"
#include "onnx/schema.h"
#include "onnx/tensors.h"
#include "onnx/wire.h"

namespace tempra::onnx {
namespace {

/// The tensors that go into a file beside the model.
class ExternalData {
 public:
  explicit ExternalData(std::string location) : location_(std::move(location)) {}

  const std::string& location() const { return location_; }

  /// Returns the tensor's offset, which lets a reader map it.
  std::size_t add(const Tensor& tensor) {
    const std::size_t alignment = tensor.byte_size() >= (1 << 20) ? 4096 : 64;
    const std::size_t padding = (alignment - size_ % alignment) % alignment;
    parts_.emplace_back(padding, tensor);
    size_ += padding + tensor.byte_size();
    return size_ - tensor.byte_size();
  }

  void emit(const Sink& sink) const {
    for (const auto& [padding, tensor] : parts_) {
      sink(std::string(padding, '\0'));
      sink(bytes_of(tensor));
    }
  }

 private:
  std::string location_;
  std::vector<std::pair<std::size_t, Tensor>> parts_;
  std::size_t size_ = 0;
};

class Encoder {
 public:
  explicit Encoder(std::size_t alignment, ExternalData* external = nullptr)
      : out_(alignment), external_(external) {}

  Writer encode(const Model& model) && {
    namespace tag = schema::model;
    out_.integer(tag::IrVersion, model.ir_version);
    out_.unless_empty(tag::ProducerName, model.producer_name);
    out_.unless_empty(tag::ProducerVersion, model.producer_version);
    write(tag::Graph, model.graph);
    write(tag::Opset, model.opsets);
    write(tag::Function, model.functions);
    out_.verbatim(model.unknown);
    return std::move(out_);
  }

 private:
  void write(std::uint32_t tag, std::int64_t value) { out_.integer(tag, value); }
  void write(std::uint32_t tag, float value) { out_.real(tag, value); }
  void write(std::uint32_t tag, const std::string& value) { out_.bytes(tag, value); }

  template <class T>
  void write(std::uint32_t tag, const std::vector<T>& values) {
    for (const T& value : values) write(tag, value);
  }

  /// Any message that has a `fields` below.
  template <class T>
  void write(std::uint32_t tag, const T& value) {
    out_.message(tag, [&] {
      fields(value);
      out_.verbatim(value.unknown);
    });
  }

  void write(std::uint32_t tag, const Opsets& opsets) {
    for (const auto& opset : opsets) {
      out_.message(tag, [&] {
        out_.bytes(schema::opset::Domain, opset.first);
        out_.integer(schema::opset::Version, opset.second);
      });
    }
  }

  void fields(const Function& function) {
    namespace tag = schema::function;
    write(tag::Name, function.name);
    write(tag::Input, function.inputs);
    write(tag::Output, function.outputs);
    write(tag::Node, function.nodes);
    write(tag::Opset, function.opsets);
    write(tag::Domain, function.domain);
    out_.unless_empty(tag::Overload, function.overload);
    for (const Attribute& attribute : function.attributes) {
      if (attribute.value.index() == 0 && attribute.kind == 0) {
        write(tag::AttributeName, attribute.name);
      } else {
        write(tag::Attribute, attribute);
      }
    }
  }

  void fields(const Graph& graph) {
    namespace tag = schema::graph;
    write(tag::Node, graph.nodes);
    write(tag::Name, graph.name);
    write(tag::Initializer, graph.initializers);
    write(tag::Input, graph.inputs);
    write(tag::Output, graph.outputs);
    write(tag::ValueInfo, graph.value_infos);
  }

  void fields(const Node& node) {
    namespace tag = schema::node;
    write(tag::Input, node.inputs);
    write(tag::Output, node.outputs);
    out_.unless_empty(tag::Name, node.name);
    write(tag::OpType, node.op_type);
    write(tag::Attribute, node.attributes);
    out_.unless_empty(tag::Domain, node.domain);
    out_.unless_empty(tag::Overload, node.overload);
  }

  void fields(const Attribute& attribute) {
    using namespace schema::kind;
    // In the order of Attribute::value.
    constexpr int kKinds[] = {
        0, Int, Float, String, schema::kind::Tensor, Ints, Floats, Strings, schema::kind::Graph};
    const int kind = attribute.kind != 0 ? attribute.kind : kKinds[attribute.value.index()];
    write(schema::attribute::Name, attribute.name);
    std::visit(
        [&]<class T>(const T& value) {
          // The fields of values are numbered as their kinds are, plus one.
          if constexpr (!std::is_same_v<T, std::monostate>) write(kind + 1, value);
        },
        attribute.value);
    out_.integer(schema::attribute::Kind, kind);
    out_.unless_empty(schema::attribute::Reference, attribute.reference);
  }

  void fields(const ValueInfo& info) {
    write(schema::value_info::Name, info.name);
    const bool is_tensor = info.other_type.empty() && (info.dtype || info.shape);
    if (!is_tensor && info.type_unknown.empty()) return;
    out_.message(schema::value_info::Type, [&] {
      if (is_tensor) out_.message(schema::type::Tensor, [&] { tensor_type(info); });
      out_.verbatim(info.type_unknown);
    });
  }

  void tensor_type(const ValueInfo& info) {
    if (info.dtype) write(schema::tensor_type::ElementType, code_of(*info.dtype));
    if (info.shape)
      out_.message(schema::tensor_type::Shape, [&] { write(schema::shape::Axis, *info.shape); });
  }

  void fields(const Axis& axis) {
    if (axis.length) return write(schema::axis::Length, *axis.length);
    out_.unless_empty(schema::axis::Name, axis.name);
  }

  void fields(const Initializer& initializer) {
    namespace tag = schema::tensor;
    if (!initializer.other_type.empty()) return out_.unless_empty(tag::Name, initializer.name);
    write(tag::Dims, initializer.value.shape());
    write(tag::DataType, code_of(initializer.value.dtype()));
    out_.unless_empty(tag::Name, initializer.name);
    const Tensor data = packed(initializer.value);
    // Small tensors stay inside, where shape inference can read them.
    if (external_ == nullptr || data.byte_size() < 1024) return out_.data(tag::Raw, data);
    external_entry("location", external_->location());
    external_entry("offset", std::to_string(external_->add(data)));
    external_entry("length", std::to_string(data.byte_size()));
    out_.integer(tag::Location, 1);
  }

  void external_entry(std::string_view key, std::string_view value) {
    out_.message(schema::tensor::External, [&] {
      out_.bytes(schema::entry::Key, key);
      out_.bytes(schema::entry::Value, value);
    });
  }

  Writer out_;
  ExternalData* external_;
};

}  // namespace

void encode_model(const Model& model, const Sink& sink, std::size_t alignment) {
  Encoder(alignment).encode(model).emit(sink);
}

void write_model(const Model& model, const std::filesystem::path& path, std::size_t largest) {
  if (const Writer whole = Encoder(1).encode(model); whole.size() <= largest) {
    return write_file(path, [&](const Sink& sink) { whole.emit(sink); });
  }
  ExternalData external(path.filename().string() + ".data");
  const Writer rest = Encoder(1, &external).encode(model);
  if (rest.size() > kLargestMessage)
    fail("{}: the model exceeds 2 GB even without its weights", path.string());
  // Neither old file is replaced until both new ones are written.
  write_file(path, [&](const Sink& sink) {
    rest.emit(sink);
    write_file(path.parent_path() / external.location(), [&](const Sink& data) { external.emit(data); });
  });
}

}  // namespace tempra::onnx
