#include <algorithm>
#include <cstring>

#include "core/error.h"
#include "onnx/io.h"
#include "onnx/order.h"
#include "onnx/other_formats.h"
#include "onnx/schema.h"
#include "onnx/tensors.h"
#include "onnx/wire.h"

namespace tempra::onnx {
namespace {

std::string domain_of(const Reader& field) { return field.bytes() == "ai.onnx" ? "" : field.text(); }

void read_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  std::int64_t version = 0;
  for (Reader field(message); field.next();) {
    if (field.tag() == schema::opset::Domain) domain = domain_of(field);
    if (field.tag() == schema::opset::Version) version = field.integer();
  }
  if (version < 0 || version > INT32_MAX) fail("{} is not an opset version", version);
  opsets[domain] = std::max(opsets[domain], static_cast<int>(version));
}

Axis read_axis(std::string_view message) {
  Axis axis;
  for (Reader field(message); field.next();) {
    if (field.tag() == schema::axis::Length) {
      // Some exporters write -1 for an open axis.
      if (field.integer() >= 0) axis.length = field.integer();
    } else if (field.tag() == schema::axis::Name) {
      axis.name = field.text();
    } else {
      axis.unknown += field.encoded();
    }
  }
  return axis;
}

void read_tensor_type(std::string_view message, ValueInfo& info) {
  for (Reader field(message); field.next();) {
    if (field.tag() == schema::tensor_type::ElementType) {
      info.dtype = dtype_from_code(field.integer());
      if (!info.dtype && field.integer() != 0) info.other_type = other_type_name(field.integer());
    } else if (field.tag() == schema::tensor_type::Shape) {
      info.shape.emplace();
      for (Reader axis(field.bytes()); axis.next();) {
        if (axis.tag() == schema::shape::Axis) info.shape->push_back(read_axis(axis.bytes()));
      }
    }
  }
}

void read_type(std::string_view message, ValueInfo& info) {
  namespace tag = schema::type;
  for (Reader field(message); field.next();) {
    switch (field.tag()) {
      case tag::Tensor: read_tensor_type(field.bytes(), info); break;
      case tag::Sequence: info.other_type = "sequence"; break;
      case tag::Map: info.other_type = "map"; break;
      case tag::Opaque: info.other_type = "opaque"; break;
      case tag::SparseTensor: info.other_type = "sparse tensor"; break;
      case tag::Optional: info.other_type = "optional"; break;
      default: info.type_unknown += field.encoded();
    }
  }
  if (!info.other_type.empty()) info.type_unknown = message;
}

ValueInfo read_value_info(std::string_view message) {
  ValueInfo info;
  for (Reader field(message); field.next();) {
    switch (field.tag()) {
      case schema::value_info::Name: info.name = field.text(); break;
      case schema::value_info::Type: read_type(field.bytes(), info); break;
      default: info.unknown += field.encoded();
    }
  }
  return info;
}

/// The AttributeType of a message. The oldest files leave it to the field that is present.
int kind_of(std::string_view attribute) {
  namespace tag = schema::attribute;
  int present = 0;
  for (Reader field(attribute); field.next();) {
    if (field.tag() == tag::Kind && field.integer() != 0) return static_cast<int>(field.integer());
    if (field.tag() >= tag::Float && field.tag() <= tag::Graphs) present = static_cast<int>(field.tag()) - 1;
  }
  return present;
}

/// A writer may leave out a value that is zero or empty.
decltype(Attribute::value) empty_value(int kind) {
  switch (kind) {
    case schema::kind::Float: return 0.0F;
    case schema::kind::Int: return std::int64_t{0};
    case schema::kind::String: return std::string();
    case schema::kind::Floats: return std::vector<float>();
    case schema::kind::Ints: return std::vector<std::int64_t>();
    case schema::kind::Strings: return std::vector<std::string>();
    case schema::kind::Graph:
    case schema::kind::Graphs: return std::vector<Graph>();
    default: return {};
  }
}

void append_floats(std::string_view bytes, std::vector<float>& values) {
  const std::size_t old = values.size();
  values.resize(old + bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(values.data() + old), bytes.size());
}

class Parser {
 public:
  explicit Parser(TensorReader tensors) : tensors_(std::move(tensors)) {}

  Model read_model(std::string_view message) {
    namespace tag = schema::model;
    Model model;
    bool has_graph = false;
    for (Reader field(message); field.next();) {
      has_graph |= field.tag() == tag::Graph;
      switch (field.tag()) {
        case tag::IrVersion: model.ir_version = field.integer(); break;
        case tag::ProducerName: model.producer_name = field.text(); break;
        case tag::ProducerVersion: model.producer_version = field.text(); break;
        case tag::Graph: model.graph = read_graph(field.bytes()); break;
        case tag::Opset: read_opset(field.bytes(), model.opsets); break;
        case tag::Function: model.functions.push_back(read_function(field.bytes())); break;
        default: model.unknown += field.encoded();
      }
    }
    if (!has_graph) fail("it has no graph");
    if (model.opsets.empty() && model.ir_version >= 3) fail("it names no opset, so it may be cut short");
    if (model.opsets.empty()) model.opsets[""] = 1;
    return model;
  }

 private:
  Function read_function(std::string_view message) {
    namespace tag = schema::function;
    Function function;
    for (Reader field(message); field.next();) {
      switch (field.tag()) {
        case tag::Name: function.name = field.text(); break;
        case tag::Domain: function.domain = domain_of(field); break;
        case tag::Overload: function.overload = field.text(); break;
        case tag::Input: function.inputs.push_back(field.text()); break;
        case tag::Output: function.outputs.push_back(field.text()); break;
        case tag::AttributeName: function.attributes.push_back({field.text()}); break;
        case tag::Attribute: function.attributes.push_back(read_attribute(field.bytes())); break;
        case tag::Node: function.nodes.push_back(read_node(field.bytes())); break;
        case tag::Opset: read_opset(field.bytes(), function.opsets); break;
        default: function.unknown += field.encoded();
      }
    }
    return function;
  }

  Graph read_graph(std::string_view message) {
    namespace tag = schema::graph;
    if (depth_++ > kDeepestNesting) fail("its subgraphs nest more than {} deep", kDeepestNesting);
    Graph graph;
    for (Reader field(message); field.next();) {
      switch (field.tag()) {
        case tag::Name: graph.name = field.text(); break;
        case tag::Node: graph.nodes.push_back(read_node(field.bytes())); break;
        case tag::Initializer: graph.initializers.push_back(tensors_.read(field.bytes())); break;
        case tag::SparseInitializer: graph.initializers.push_back(tensors_.read_sparse(field.bytes())); break;
        case tag::Input: graph.inputs.push_back(read_value_info(field.bytes())); break;
        case tag::Output: graph.outputs.push_back(read_value_info(field.bytes())); break;
        case tag::ValueInfo: graph.value_infos.push_back(read_value_info(field.bytes())); break;
        default: graph.unknown += field.encoded();
      }
    }
    --depth_;
    return graph;
  }

  Node read_node(std::string_view message) {
    namespace tag = schema::node;
    Node node;
    for (Reader field(message); field.next();) {
      switch (field.tag()) {
        case tag::Input: node.inputs.push_back(field.text()); break;
        case tag::Output: node.outputs.push_back(field.text()); break;
        case tag::Name: node.name = field.text(); break;
        case tag::OpType: node.op_type = field.text(); break;
        case tag::Attribute: node.attributes.push_back(read_attribute(field.bytes())); break;
        case tag::Domain: node.domain = domain_of(field); break;
        case tag::Overload: node.overload = field.text(); break;
        default: node.unknown += field.encoded();
      }
    }
    if (node.op_type.empty()) fail("node \"{}\" names no operator", node.label());
    if (node.op_type == "Constant" && node.domain.empty()) densify(node);
    return node;
  }

  /// Turns a Constant's sparse_value into a value.
  void densify(Node& constant) {
    for (Attribute& attribute : constant.attributes) {
      if (attribute.kind != schema::kind::SparseTensor) continue;
      const std::string fields = attribute.unknown;
      for (Reader field(fields); field.next();) {
        if (field.tag() != schema::attribute::SparseTensor) continue;
        attribute = {"value", tensors_.read_sparse(field.bytes())};
      }
    }
  }

  /// Takes the field if it holds a value of the attribute's kind.
  bool read_value(const Reader& field, int kind, Attribute& attribute) {
    namespace tag = schema::attribute;
    auto& value = attribute.value;
    // The fields of values are numbered as their kinds are, plus one.
    if (kind < schema::kind::Float || kind > schema::kind::Graphs || field.tag() != kind + 1) return false;
    switch (field.tag()) {
      case tag::Float: value = field.real(); break;
      case tag::Int: value = field.integer(); break;
      case tag::String: value = field.text(); break;
      case tag::Tensor: value = tensors_.read(field.bytes()); break;
      case tag::Floats: append_floats(field.fixed_elements(4), std::get<std::vector<float>>(value)); break;
      case tag::Ints: field.append_to(std::get<std::vector<std::int64_t>>(value)); break;
      case tag::Strings: std::get<std::vector<std::string>>(value).push_back(field.text()); break;
      case tag::Graph:
      case tag::Graphs: std::get<std::vector<Graph>>(value).push_back(read_graph(field.bytes())); break;
      default: return false;
    }
    return true;
  }

  Attribute read_attribute(std::string_view message) {
    namespace tag = schema::attribute;
    const int kind = kind_of(message);
    Attribute attribute{"", empty_value(kind)};
    for (Reader field(message); field.next();) {
      if (field.tag() == tag::Name) {
        attribute.name = field.text();
      } else if (field.tag() == tag::Reference) {
        attribute.reference = field.text();
      } else if (field.tag() != tag::Kind && !read_value(field, kind, attribute)) {
        attribute.unknown += field.encoded();
      }
    }
    const auto* graphs = std::get_if<std::vector<Graph>>(&attribute.value);
    if (!attribute.reference.empty()) {
      attribute.value = {};
    } else if (kind == schema::kind::Graph && graphs->size() != 1) {
      fail("the attribute \"{}\" should hold one graph", attribute.name);
    }
    if (attribute.value.index() == 0 || kind == schema::kind::Graphs) attribute.kind = kind;
    return attribute;
  }

  TensorReader tensors_;
  int depth_ = 0;
};

Model parse(const Bytes& bytes, TensorReader tensors) {
  Model model;
  try {
    model = Parser(std::move(tensors)).read_model(bytes.view);
  } catch (const Malformed& error) {
    fail("this is not an ONNX model: {}", error.what());
  }
  sort_and_check(model);
  return model;
}

Model parse_or_explain(const Bytes& bytes, TensorReader tensors) {
  try {
    return parse(bytes, std::move(tensors));
  } catch (const Error&) {
    if (const auto format = other_format(bytes.view)) fail("this is not an ONNX model: it is {}", *format);
    throw;
  }
}

}  // namespace

Model read_model(const std::filesystem::path& path, Weights weights) {
  const Bytes bytes = map_file(path);
  try {
    return parse_or_explain(bytes, TensorReader(bytes, path, weights));
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

Model parse_model(const Bytes& bytes) { return parse_or_explain(bytes, TensorReader(bytes)); }

Initializer parse_tensor(const Bytes& bytes) {
  try {
    return TensorReader(bytes).read(bytes.view);
  } catch (const Malformed& error) {
    fail("this is not an ONNX tensor: {}", error.what());
  }
}

}  // namespace tempra::onnx
