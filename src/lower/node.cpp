#include "lower/node.h"

#include <algorithm>
#include <bit>

#include "lower/scope.h"
#include "lower/support.h"

namespace tempra::lower {

Value tensor_of(const Item& item) {
  if (const auto* value = std::get_if<Value>(&item)) return *value;
  fail("expected a tensor, but got {}", std::holds_alternative<Sequence>(item) ? "a sequence" : "nothing");
}

Builder& Node::builder() const { return scope_.builder; }
int Node::opset() const { return scope_.opset(source_.domain); }

const Item& Node::item(std::size_t i) const {
  if (!has_input(i)) fail("input {} is missing", i);
  return inputs_[i];
}

Items Node::items(std::size_t first) const {
  return {inputs_.begin() + std::min(first, inputs_.size()), inputs_.end()};
}

Value Node::input(std::size_t i, int rank) const {
  const Value x = input(i);
  if (x.rank() != rank)
    fail("input {} must have rank {}, but its shape is {}", i, rank, to_string(x.shape()));
  return x;
}

Values Node::inputs() const {
  Values result{input(0)};
  for (std::size_t i = 1; i < input_count(); ++i) result.push_back(input(i));
  return result;
}

Value Node::scalar(std::size_t i) const {
  const Value x = input(i);
  builder().require_equal(product(x.shape()), 1,
                          fmt::format("input {} must have one element, but its shape is {{}}", i),
                          {x.shape()});
  return reshape(x, {});
}

Dims Node::dims(std::size_t i) const {
  const Value x = as_indices(input(i));
  fixed(x.shape());
  return builder().read_dims(x, true);
}

Dim Node::dim(std::size_t i) const { return builder().read_dims(as_indices(scalar(i)), true)[0]; }

Dims Node::lengths(std::size_t i) const {
  const Value x = as_indices(input(i));
  fixed(x.shape());
  const bool known = builder().known_dims(x).has_value();
  Dims values = builder().read_dims(x, true);
  const Dims given = values;
  for (Dim& value : values) {
    builder().require_at_least(value, 0, fmt::format("input {} must not be negative, but is {{}}", i),
                               {given});
    if (!known) value = max(value, 0);  // Tells later nodes the sign.
  }
  return values;
}

Tensor Node::constant(Value value) const {
  if (auto tensor = builder().constant_value(value)) return *tensor;
  needs("an input that decides its structure is not a constant", value);
}

Ints Node::integers(std::size_t i) const { return to_integers(constant(as_indices(input(i)))); }
std::int64_t Node::integer(std::size_t i) const { return to_integers(constant(as_indices(scalar(i))))[0]; }

std::int64_t Node::fixed(const Dim& length) const {
  if (!length.is_constant()) needs("a length that decides its structure is open", builder().dim(length));
  return length.value();
}

Shape Node::fixed(const Dims& lengths) const {
  Shape shape;
  for (const Dim& length : lengths) shape.push_back(fixed(length));
  return shape;
}

void Node::needs(const std::string& reason, std::optional<Value> value) const {
  scope_.context->needs(reason, value);
}

std::optional<bool> Node::decision() const {
  return scope_.decision.first == &source_ ? std::optional(scope_.decision.second) : std::nullopt;
}

const onnx::Attribute* Node::find(std::string_view name) const { return scope_.resolve(source_.find(name)); }

const onnx::Attribute& Node::required(std::string_view name) const {
  const onnx::Attribute* attribute = find(name);
  if (attribute == nullptr) fail("the attribute {} is missing", name);
  return *attribute;
}

void Node::wrong_type(std::string_view name) { fail("the attribute {} has the wrong type", name); }

std::int64_t Node::attr(std::string_view name, int fallback) const {
  return has_attr(name) ? attr<std::int64_t>(name) : fallback;
}

float Node::attr(std::string_view name, float fallback) const {
  return has_attr(name) ? attr<float>(name) : fallback;
}

Ints Node::attr(std::string_view name, const Ints& fallback) const {
  return has_attr(name) && !attr<Ints>(name).empty() ? attr<Ints>(name) : fallback;
}

std::string_view Node::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has_attr(name) || attr<std::string>(name).empty()) return *choices.begin();
  const auto& given = attr<std::string>(name);
  if (const auto* found = std::find(choices.begin(), choices.end(), given); found != choices.end())
    return *found;
  std::string all;
  for (const std::string_view choice : choices) all.append(all.empty() ? "" : ", ").append(choice);
  fail("the attribute {} is \"{}\", which is none of {}", name, given, all);
}

DType Node::dtype(std::string_view name, std::optional<DType> fallback) const {
  if (fallback && attr(name, 0) == 0) return *fallback;
  constexpr std::int64_t kString = 8;
  const std::int64_t code = attr<std::int64_t>(name);
  if (const auto type = onnx::dtype_from_code(code)) return *type;
  if (code == kString) unsupported("strings are not supported");
  unsupported("the attribute {} names the element type {}, which is not supported", name, code);
}

std::optional<Ints> Node::list(std::string_view name, std::size_t i, int since) const {
  if (opset() < since) return has_attr(name) ? std::optional(attr<Ints>(name)) : std::nullopt;
  return has_input(i) ? std::optional(integers(i)) : std::nullopt;
}

const onnx::Graph& Node::graph(std::string_view name) const {
  const auto& graphs = attr<std::vector<onnx::Graph>>(name);
  if (graphs.size() != 1) wrong_type(name);
  return graphs[0];
}

Items Node::call(std::string_view name, const Items& arguments, Value trip) const {
  return scope_.call(graph(name), arguments, trip);
}

Value Node::random_key() const {
  const Context& context = *scope_.context;
  if (!context.entropy) unsupported("it draws random numbers, so it has no one right result");
  const bool seeded = has_attr("seed");
  Values parts = scope_.trips;
  parts.push_back(take(context.entropy, 0, seeded ? 0 : 1));
  Value key = cast(builder().dim(seeded ? std::bit_cast<std::int32_t>(attr<float>("seed")) : context.keys++),
                   DType::U64);
  for (const Value& part : parts) key = hashed(key) + cast(part, DType::U64);
  return hashed(key);
}

}  // namespace tempra::lower
