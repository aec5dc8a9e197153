#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/dtype.h"
#include "ir/build_ops.h"
#include "lower/lower.h"

namespace tempra::lower {

using namespace ir;  // Lowerings are formulas over the primitives.

using Ints = std::vector<std::int64_t>;

/// An ONNX sequence: the rows of `stacked`, whose number may be open, and then `elements`.
struct Sequence {
  std::optional<Value> stacked;
  Values elements;
  /// Inside a loop's body the earlier elements are out of reach, and the sequence can only be appended to.
  /// This then tells it from the others.
  const void* continues = nullptr;
};

/// What a name stands for. An optional is its element. The monostate is an empty one, or an input left out.
using Item = std::variant<std::monostate, Value, Sequence>;
using Items = std::vector<Item>;

/// Throws unless the item is a tensor.
Value tensor_of(const Item& item);

/// An ONNX node as its lowering sees it. Asking for what the node lacks throws an Error that says so.
class Node {
 public:
  Node(const onnx::Node& source, Scope::State& scope, Items inputs)
      : source_(source), scope_(scope), inputs_(std::move(inputs)) {}

  Builder& builder() const;
  /// The version of the node's operator set.
  int opset() const;

  std::size_t input_count() const { return inputs_.size(); }
  std::size_t output_count() const { return source_.outputs.size(); }
  bool has_input(std::size_t i) const { return i < inputs_.size() && inputs_[i].index() != 0; }
  bool has_output(std::size_t i) const { return i < output_count() && !source_.outputs[i].empty(); }

  const Item& item(std::size_t i) const;
  /// The inputs from `first` on.
  Items items(std::size_t first = 0) const;
  Value input(std::size_t i) const { return tensor_of(item(i)); }
  /// An input that must have this rank.
  Value input(std::size_t i, int rank) const;
  /// All inputs. There is at least one.
  Values inputs() const;
  /// An input of one element, with rank 0.
  Value scalar(std::size_t i) const;

  /// The elements of an integer input. The host reads them if they depend on data.
  Dims dims(std::size_t i) const;
  Dim dim(std::size_t i) const;
  /// As `dims`, for elements that must not be negative.
  Dims lengths(std::size_t i) const;

  // What the structure of the graph depends on. These throw NeedsInputs unless it is known.
  Tensor constant(Value value) const;
  Ints integers(std::size_t i) const;
  std::int64_t integer(std::size_t i) const;
  std::int64_t fixed(const Dim& length) const;
  Shape fixed(const Dims& lengths) const;
  /// Asks for the graph's input lengths, and the elements of the inputs behind `value`.
  [[noreturn]] void needs(const std::string& reason, std::optional<Value> value = {}) const;

  bool has_attr(std::string_view name) const { return find(name) != nullptr; }
  /// A required attribute: an int64_t, a float, a string, a vector of one of these, or an Initializer.
  template <class T>
  const T& attr(std::string_view name) const {
    const auto* value = std::get_if<T>(&required(name).value);
    if (value == nullptr) wrong_type(name);
    return *value;
  }
  std::int64_t attr(std::string_view name, int fallback) const;
  float attr(std::string_view name, float fallback) const;
  Ints attr(std::string_view name, const Ints& fallback) const;
  bool flag(std::string_view name, bool fallback = false) const { return attr(name, fallback ? 1 : 0) != 0; }
  /// A string attribute that must be one of `choices`. The first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// An element type. The attribute is required unless there is a fallback.
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  /// An axis of a tensor of this rank, as a position from the front.
  int axis(int fallback, int rank) const { return normalize_axis(attr("axis", fallback), rank); }
  /// A list that was an attribute before the operator set `since`, and is input `i` from then on.
  std::optional<Ints> list(std::string_view name, std::size_t i, int since) const;

  const onnx::Graph& graph(std::string_view name) const;
  /// The side that an If takes, while the nodes after it are lowered once for each.
  std::optional<bool> decision() const;
  /// Lowers a graph attribute in place. A loop gives the number of its trip.
  Items call(std::string_view name, const Items& arguments, Value trip = {}) const;

  /// A U64 scalar that differs from call to call and from trip to trip. With a seed, it repeats in each
  /// context.
  Value random_key() const;

 private:
  const onnx::Attribute* find(std::string_view name) const;
  const onnx::Attribute& required(std::string_view name) const;
  [[noreturn]] static void wrong_type(std::string_view name);

  const onnx::Node& source_;
  Scope::State& scope_;
  Items inputs_;
};

}  // namespace tempra::lower
