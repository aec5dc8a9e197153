#include "plugins/formula.h"

#include <algorithm>
#include <span>

#include "onnx/schema.h"
#include "plugins/callbacks.h"

namespace tempra::plugins {
namespace {

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;

/// Operators whose operands share a type. Elsewhere an integer is an index, an axis or a length.
constexpr std::string_view kArithmetic[] = {
    "Add",   "Sub",        "Mul",       "Div",        "Mod",   "Pow",      "Min",           "Max",
    "Sum",   "Mean",       "Clip",      "PRelu",      "Where", "Less",     "LessOrEqual",   "Greater",
    "Equal", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Range", "BitShift", "GreaterOrEqual"};

/// How a literal stands in a Constant node, and its AttributeType.
std::pair<const char*, int> form_of(const Recorder::Literal& literal) {
  namespace kind = onnx::schema::kind;
  if (std::holds_alternative<std::int64_t>(literal)) return {"value_int", kind::Int};
  if (std::holds_alternative<float>(literal)) return {"value_float", kind::Float};
  if (std::holds_alternative<Ints>(literal)) return {"value_ints", kind::Ints};
  if (std::holds_alternative<Floats>(literal)) return {"value_floats", kind::Floats};
  return {"value_string", kind::String};
}

template <class T>
Recorder::Literal numbers_of(const TempraTensor& tensor) {
  const auto* first = static_cast<const T*>(tensor.data);
  if (tensor.rank == 0) return *first;
  return std::vector<T>(first, first + tensor.shape[0]);
}

Recorder::Literal literal_of(const TempraTensor& tensor) {
  if (tensor.rank == 0 && tensor.type == TEMPRA_STRING) {
    const auto* text = static_cast<const TempraString*>(tensor.data);
    return std::string(text->data, text->size);
  }
  if (tensor.rank == 0 || (tensor.rank == 1 && tensor.shape[0] >= 0)) {
    if (tensor.type == TEMPRA_FLOAT32) return numbers_of<float>(tensor);
    if (tensor.type == TEMPRA_INT64) return numbers_of<std::int64_t>(tensor);
  }
  fail("a constant must be a float32 or int64 number or list, or a string");
}

/// A Recorder behind the C ABI.
struct Session : TempraFormula, Callbacks {
  Session() : TempraFormula{} {
    input = [](TempraFormula* self) { return with(self, [](Recorder& it) { return it.input(); }); };
    constant = [](TempraFormula* self, const TempraTensor* value) {
      return with(self, [&](Recorder& it) { return it.constant(literal_of(*value)); });
    };
    attribute = [](TempraFormula* self, const char* name, TempraValue fallback) {
      return with(self, [&](Recorder& it) { return it.attribute(name, fallback); });
    };
    apply = [](TempraFormula* self, const char* op_type, const TempraValue* inputs, std::size_t input_count,
               const TempraSetting* settings, std::size_t setting_count, std::size_t output_count) {
      return with(self, [&](Recorder& it) {
        Recorder::Settings named;
        for (const auto& [name, value] : std::span(settings, setting_count)) named.emplace_back(name, value);
        return it.apply(op_type, {inputs, inputs + input_count}, named, output_count);
      });
    };
    add_output = [](TempraFormula* self, TempraValue value) {
      with(self, [&](Recorder& it) { it.add_output(value); });
    };
  }

  template <class Work>
  static std::invoke_result_t<Work, Recorder&> with(TempraFormula* self, Work work) {
    auto& session = static_cast<Session&>(*self);
    return session.guard([&] { return work(session.recorder); });
  }

  Recorder recorder;
};

}  // namespace

int Recorder::add(Value value) {
  values_.push_back(std::move(value));
  return static_cast<int>(values_.size()) - 1;
}

Recorder::Value& Recorder::at(int value) {
  if (value < 0 || value >= std::ssize(values_)) fail("a value does not belong to the formula");
  return values_[value];
}

int Recorder::input() { return add({function_.inputs.emplace_back(fresh_name())}); }

int Recorder::constant(Literal literal) {
  const Value::Kind kind = std::holds_alternative<std::int64_t>(literal) ? Value::Kind::Integer
                           : std::holds_alternative<float>(literal)      ? Value::Kind::Real
                                                                         : Value::Kind::Tensor;
  const auto [name, type] = form_of(literal);
  return add({"", onnx::Attribute{.name = name, .value = std::move(literal), .kind = type}, kind});
}

int Recorder::attribute(const std::string& name, int fallback) {
  const onnx::Attribute given = setting(name, fallback);
  if (name.empty() || !given.reference.empty()) fail("an attribute needs a name and a constant default");
  if (std::ranges::contains(function_.attributes, name, &onnx::Attribute::name))
    fail("the attribute {} is declared twice", name);
  function_.attributes.push_back(given);
  const Value& like = at(fallback);
  return add(
      {"", onnx::Attribute{.name = like.constant->name, .reference = name, .kind = given.kind}, like.kind});
}

onnx::Attribute Recorder::setting(const std::string& name, int value) {
  std::optional<onnx::Attribute> attribute = at(value).constant;
  if (!attribute) fail("the attribute {} must be a constant or an attribute, not a computed value", name);
  attribute->name = name;
  return *attribute;
}

std::string Recorder::emit(const char* op_type, std::vector<std::string> inputs,
                           std::vector<onnx::Attribute> attributes) {
  function_.nodes.push_back({op_type, "", "", "", std::move(inputs), {fresh_name()}, std::move(attributes)});
  return function_.nodes.back().outputs[0];
}

std::string Recorder::name_of(int value) {
  if (value == -1) return "";
  if (at(value).name.empty()) at(value).name = emit("Constant", {}, {*at(value).constant});
  return at(value).name;
}

int Recorder::apply(const std::string& op_type, const std::vector<int>& inputs, const Settings& settings,
                    std::size_t output_count) {
  constexpr std::size_t kMostOutputs = 1 << 16;
  if (op_type.empty()) fail("an operator in the formula has no name");
  if (output_count == 0 || output_count > kMostOutputs)
    fail("{} cannot have {} outputs", op_type, output_count);
  const bool is_arithmetic = std::ranges::contains(kArithmetic, op_type);
  const auto kind_of = [&](int input) { return input == -1 ? Value::Kind::Integer : at(input).kind; };
  const std::span<const int> operands =
      std::span(inputs).subspan(op_type == "Where" && !inputs.empty() ? 1 : 0);
  const auto tensor = std::ranges::find(operands, Value::Kind::Tensor, kind_of);

  onnx::Node node{op_type};
  for (const int input : inputs) {
    std::string name = name_of(input);
    const bool adapts = input != -1 && (kind_of(input) == Value::Kind::Real ||
                                        (kind_of(input) == Value::Kind::Integer && is_arithmetic));
    // An exponent keeps its own type, or the square root of an integer would be its power of zero.
    const bool is_exponent = op_type == "Pow" && !node.inputs.empty();
    const bool is_condition = op_type == "Where" && node.inputs.empty();
    const bool is_cast = adapts && !is_exponent && !is_condition;
    if (is_cast && tensor != operands.end()) {
      name = emit("CastLike", {name, name_of(*tensor)}, {});
    } else if (is_cast) {
      name = emit("Cast", {name}, {{"to", onnx::code_of(DType::F32)}});
    }
    node.inputs.push_back(std::move(name));
  }
  for (const auto& [name, value] : settings) node.attributes.push_back(setting(name, value));

  const bool compares = op_type.starts_with("Less") || op_type.starts_with("Greater") || op_type == "Equal";
  const bool stays_number = tensor == operands.end() && !compares && (is_arithmetic || op_type == "Neg");
  const auto first = static_cast<int>(values_.size());
  for (std::size_t i = 0; i < output_count; ++i) {
    add({node.outputs.emplace_back(fresh_name()),
         {},
         stays_number ? Value::Kind::Real : Value::Kind::Tensor});
  }
  function_.nodes.push_back(std::move(node));
  return first;
}

// An output must be a node's own, even if it is an input or another output.
void Recorder::add_output(int value) {
  at(value);
  function_.outputs.push_back(emit("Identity", {name_of(value)}, {}));
}

onnx::Function Recorder::finish() const {
  if (function_.outputs.empty()) fail("the formula has no output");
  onnx::Function function = function_;
  function.opsets[""] = kOpset;
  return function;
}

onnx::Function record_formula(const TempraOperator& op) {
  Session session;
  session.finish(op.formula(op.state, &session));
  return session.recorder.finish();
}

}  // namespace tempra::plugins
