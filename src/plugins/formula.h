#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onnx/graph.h"
#include "tempra/plugin_abi.h"

namespace tempra::plugins {

/// Records a formula as an ONNX function. Values are numbers that count from 0.
class Recorder {
 public:
  using Literal = decltype(onnx::Attribute::value);
  using Settings = std::vector<std::pair<std::string, int>>;

  /// The version of the operator set that formulas are written in.
  static constexpr int kOpset = 21;

  int input();
  /// A number, a list of numbers, or a string.
  int constant(Literal literal);
  /// A constant that the calling node's attribute gives, or else `fallback`.
  int attribute(const std::string& name, int fallback);
  /// Returns the first output, which the others follow. An input of -1 is left out. Settings are constants.
  int apply(const std::string& op_type, const std::vector<int>& inputs, const Settings& settings,
            std::size_t output_count);
  void add_output(int value);

  onnx::Function finish() const;

 private:
  struct Value {
    /// Empty for a constant, until a node reads it.
    std::string name;
    std::optional<onnx::Attribute> constant;
    /// A number, or arithmetic on numbers, which takes the type of the tensors beside it.
    enum class Kind : std::uint8_t { Tensor, Integer, Real } kind = Kind::Tensor;
  };

  int add(Value value);
  Value& at(int value);
  onnx::Attribute setting(const std::string& name, int value);
  std::string name_of(int value);
  std::string fresh_name() { return "t" + std::to_string(names_++); }
  std::string emit(const char* op_type, std::vector<std::string> inputs,
                   std::vector<onnx::Attribute> attributes);

  onnx::Function function_;
  std::vector<Value> values_;
  int names_ = 0;
};

/// Records the formula of a library's operator.
onnx::Function record_formula(const TempraOperator& op);

}  // namespace tempra::plugins
