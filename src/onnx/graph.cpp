#include "onnx/graph.h"

#include <algorithm>
#include <array>
#include <unordered_set>

namespace tempra::onnx {
namespace {

// In the order of DType.
constexpr std::array<std::int64_t, 23> kCodes{9,  3,  5,  6,  7,  2,  4,  12, 13, 10, 16, 1,
                                              11, 17, 18, 19, 20, 24, 23, 22, 21, 26, 25};

}  // namespace

const Attribute* Node::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

const std::string& Node::label() const {
  if (!name.empty()) return name;
  const auto output = std::ranges::find_if_not(outputs, &std::string::empty);
  return output == outputs.end() ? op_type : *output;
}

std::vector<const ValueInfo*> required_inputs(const Graph& graph) {
  std::unordered_set<std::string_view> filled;
  for (const Initializer& initializer : graph.initializers) filled.insert(initializer.name);
  std::vector<const ValueInfo*> inputs;
  for (const ValueInfo& input : graph.inputs) {
    if (!filled.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

std::optional<DType> dtype_from_code(std::int64_t code) {
  const auto* found = std::ranges::find(kCodes, code);
  if (found == kCodes.end()) return std::nullopt;
  return static_cast<DType>(found - kCodes.begin());
}

std::int64_t code_of(DType type) { return kCodes[static_cast<std::size_t>(type)]; }

}  // namespace tempra::onnx
