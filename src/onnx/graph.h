#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tempra/tensor.h"

// An ONNX model as plain data. Each `unknown` holds the encoded fields that Tempra does not interpret, which
// are written back as they came.
namespace tempra::onnx {

struct Graph;

/// One declared axis: a length, a name, or neither.
struct Axis {
  std::optional<std::int64_t> length;
  std::string name;
  std::string unknown;
};

struct ValueInfo {
  std::string name;
  /// Absent if undeclared, or if it is not a tensor of a type that DType has; `other_type` then describes it.
  std::optional<DType> dtype;
  /// Absent if even the rank is undeclared.
  std::optional<std::vector<Axis>> shape;
  /// "string", "sequence", "optional", "map" and the like, or empty.
  std::string other_type;
  std::string unknown;
  /// The same for its TypeProto, which is kept whole if there is an `other_type`.
  std::string type_unknown;
};

/// A TensorProto.
struct Initializer {
  std::string name;
  Tensor value;
  /// "string" or the like if DType lacks the type. `value` is then empty.
  std::string other_type;
  std::string unknown;
};

struct Attribute {
  std::string name;
  /// A graph attribute is a vector of one graph. The monostate is a reference, or a kind kept in `unknown`.
  std::variant<std::monostate, std::int64_t, float, std::string, Initializer, std::vector<std::int64_t>,
               std::vector<float>, std::vector<std::string>, std::vector<Graph>>
      value;
  /// Inside a function, the caller's attribute that this one stands for.
  std::string reference;
  std::string unknown;
  /// The AttributeType code where `value` does not tell it: for the monostate and for a list of graphs.
  int kind = 0;
};

struct Node {
  std::string op_type;
  /// Empty for the default domain, however the file spells it.
  std::string domain;
  std::string overload;
  std::string name;
  /// An empty name is an optional input or output that is left out.
  std::vector<std::string> inputs, outputs;
  std::vector<Attribute> attributes;
  std::string unknown;

  const Attribute* find(std::string_view attribute) const;
  /// The node's name, or failing that its first output's, for messages and profiles.
  const std::string& label() const;
};

struct Graph {
  std::string name;
  /// Producers come before consumers: the reader sorts them.
  std::vector<Node> nodes;
  std::vector<Initializer> initializers;
  /// As in the file, so `inputs` may list initializers.
  std::vector<ValueInfo> inputs, outputs, value_infos;
  std::string unknown;
};

/// Operator set versions by domain.
using Opsets = std::map<std::string, int, std::less<>>;

struct Function {
  std::string name, domain, overload;
  std::vector<std::string> inputs, outputs;
  /// An attribute with no default holds the monostate.
  std::vector<Attribute> attributes;
  std::vector<Node> nodes;
  Opsets opsets;
  std::string unknown;
};

struct Model {
  std::int64_t ir_version = 0;
  std::string producer_name, producer_version;
  Opsets opsets;
  Graph graph;
  std::vector<Function> functions;
  std::string unknown;
};

/// The inputs that a caller must give: those that no initializer fills.
std::vector<const ValueInfo*> required_inputs(const Graph& graph);

/// Between DType and TensorProto.DataType.
std::optional<DType> dtype_from_code(std::int64_t code);
std::int64_t code_of(DType type);

}  // namespace tempra::onnx
