#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lower/node.h"

namespace tempra::lower {

/// The newest version of the default operator set whose meaning Tempra knows.
constexpr int kNewestOpset = 29;

enum class Mode : std::uint8_t {
  Plain,
  /// The lowering sees 16-bit floats as float32, and its float32 results are narrowed to input 0's type.
  Widened,
  /// The lowering uses Node::random_key.
  Random,
};

struct Operator {
  /// Outside the default domain, the domain and a dot come first.
  std::string_view name;
  std::variant<Value (*)(Node&), Values (*)(Node&), Items (*)(Node&)> lowering;
  Mode mode = Mode::Plain;
  /// What users should know, for docs/operators.md.
  std::string_view note;
};

/// The operators of one file in ops/.
struct Family {
  std::string_view title;
  std::vector<Operator> operators;
};

// clang-format off
#define TEMPRA_FAMILIES(X)                                                                                 \
  X(arithmetic) X(logic) X(activations) X(casts) X(generators) X(random_numbers) X(shapes) X(slicing)      \
  X(indexing) X(selection) X(reductions) X(normalizations) X(products) X(convolutions) X(pooling)          \
  X(resizing) X(sampling) X(recurrences) X(transformers) X(signals) X(tokens) X(losses) X(quantization)    \
  X(packing) X(control_flow) X(sequences)
// clang-format on

#define TEMPRA_DECLARE(name) Family name();
TEMPRA_FAMILIES(TEMPRA_DECLARE)
#undef TEMPRA_DECLARE

/// Null unless the node's operator is built in.
const Operator* find_operator(const onnx::Node& node);
/// Why the node's operator cannot run, unless it is built in, a function of the model or a plugin's kernel.
std::optional<std::string> refusal(const onnx::Model& model, const onnx::Node& node);
/// The text of docs/operators.md.
std::string operator_manual();

}  // namespace tempra::lower
