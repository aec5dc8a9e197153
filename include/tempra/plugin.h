#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "tempra/plugin_abi.h"

// For writing a plugin library in C++17 or CUDA. It needs nothing linked. See docs/plugins.md.
// A plugin's function reports a failure by throwing.
namespace tempra::plugin {
inline namespace abi1 {

/// The element type of a C++ type.
template <class T>
constexpr std::int32_t type_of() {
  static_assert(std::is_arithmetic_v<T>);
  if (std::is_same_v<T, bool>) return TEMPRA_BOOL;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? TEMPRA_FLOAT32 : TEMPRA_FLOAT64;
  constexpr std::int32_t kSigned[] = {TEMPRA_INT8, TEMPRA_INT16, TEMPRA_INT32, TEMPRA_INT64};
  constexpr std::int32_t kUnsigned[] = {TEMPRA_UINT8, TEMPRA_UINT16, TEMPRA_UINT32, TEMPRA_UINT64};
  return (std::is_signed_v<T> ? kSigned : kUnsigned)[sizeof(T) == 8 ? 3 : sizeof(T) / 2];
}

struct Tensor : TempraTensor {
  /// A negative axis counts from the end.
  std::int64_t dim(int axis) const {
    if (axis < -rank || axis >= rank) throw std::out_of_range("a tensor has no axis " + std::to_string(axis));
    return shape[axis < 0 ? axis + rank : axis];
  }
  std::int64_t size() const {
    std::int64_t count = type == TEMPRA_ABSENT ? 0 : 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }
  /// Throws unless the elements are of type T. For 16-bit floats, cast `data`.
  template <class T>
  T* values() const {
    if (type != type_of<std::remove_const_t<T>>()) throw std::invalid_argument("a tensor has another type");
    return static_cast<T*>(data);
  }
};

/// A node's attributes.
class Attributes {
 public:
  Attributes(const TempraAttribute* first, std::size_t count) : first_(first), count_(count) {}

  bool has_attribute(const std::string& name) const { return find(name) != nullptr; }

  /// T is a number, a std::string, a std::vector of either, or a Tensor. Throws if the node lacks it.
  template <class T>
  T attribute(const std::string& name) const {
    const TempraAttribute* found = find(name);
    if (found == nullptr) throw std::invalid_argument("the attribute " + name + " is missing");
    T result{};
    if (!read(Tensor{found->value}, result))
      throw std::invalid_argument("the attribute " + name + " has the wrong type");
    return result;
  }
  template <class T>
  T attribute(const std::string& name, T fallback) const {
    return has_attribute(name) ? attribute<T>(name) : fallback;
  }

 private:
  const TempraAttribute* find(const std::string& name) const {
    const auto* found = std::find_if(first_, first_ + count_, [&](auto& one) { return name == one.name; });
    return found == first_ + count_ ? nullptr : found;
  }

  template <class T>
  static bool read(const Tensor& from, T& to) {
    if constexpr (std::is_same_v<T, Tensor>) {
      to = from;
      return true;
    } else {
      return from.size() == 1 && read_element(from, 0, to);
    }
  }
  template <class T>
  static bool read(const Tensor& from, std::vector<T>& to) {
    for (std::int64_t i = 0; i < from.size(); ++i) {
      if (!read_element(from, i, to.emplace_back())) return false;
    }
    return true;
  }

  static bool read_element(const Tensor& from, std::int64_t i, std::string& to) {
    if (from.type != TEMPRA_STRING) return false;
    const TempraString& text = static_cast<const TempraString*>(from.data)[i];
    to.assign(text.data, text.size);
    return true;
  }
  template <class T>
  static bool read_element(const Tensor& from, std::int64_t i, T& to) {
    const bool is_real = from.type == TEMPRA_FLOAT32 && std::is_floating_point_v<T>;
    if (!is_real && from.type != TEMPRA_INT64) return false;
    to = is_real ? static_cast<T>(from.values<float>()[i]) : static_cast<T>(from.values<std::int64_t>()[i]);
    return true;
  }

  const TempraAttribute* first_;
  std::size_t count_;
};

/// A length, which may depend on the model's open axes. Division rounds down.
class Dim {
 public:
  Dim(std::int64_t number) : number_(number) {}
  Dim(TempraNode* node, TempraDim handle) : node_(node), number_(handle) {}

  /// Absent if it is open.
  std::optional<std::int64_t> value() const {
    std::int64_t known = number_;
    if (node_ != nullptr && node_->is_constant(node_, handle(node_), &known) == 0) return std::nullopt;
    return known;
  }
  TempraDim handle(TempraNode* node) const {
    return node_ != nullptr ? static_cast<TempraDim>(number_) : node->constant(node, number_);
  }

  friend Dim operator+(Dim a, Dim b) { return combine(TEMPRA_ADD, a, b); }
  friend Dim operator-(Dim a, Dim b) { return combine(TEMPRA_SUBTRACT, a, b); }
  friend Dim operator*(Dim a, Dim b) { return combine(TEMPRA_MULTIPLY, a, b); }
  friend Dim operator/(Dim a, Dim b) { return combine(TEMPRA_FLOOR_DIVIDE, a, b); }
  friend Dim min(Dim a, Dim b) { return combine(TEMPRA_MIN, a, b); }
  friend Dim max(Dim a, Dim b) { return combine(TEMPRA_MAX, a, b); }

 private:
  friend class Node;

  static Dim combine(std::int32_t operation, Dim a, Dim b) {
    return {describing,
            describing->combine(describing, operation, a.handle(describing), b.handle(describing))};
  }

  /// The node that this thread describes, through which plain numbers are combined too.
  static inline thread_local TempraNode* describing = nullptr;
  TempraNode* node_ = nullptr;
  std::int64_t number_;
};

struct Type {
  std::int32_t type = TEMPRA_ABSENT;
  std::vector<Dim> shape;
};

/// A node whose outputs a kernel describes.
class Node : public Attributes {
 public:
  explicit Node(TempraNode* node) : Attributes(node->attributes, node->attribute_count), node_(node) {
    Dim::describing = node;
  }

  std::size_t input_count() const { return node_->input_count; }
  std::size_t output_count() const { return node_->output_count; }
  bool has_input(std::size_t i) const { return i < input_count() && node_->inputs[i].type != TEMPRA_ABSENT; }

  Type input(std::size_t i) const {
    if (!has_input(i)) throw std::invalid_argument("input " + std::to_string(i) + " is missing");
    return {node_->inputs[i].type, dims(node_->inputs[i].shape, node_->inputs[i].rank)};
  }
  /// The elements of a small integer input, such as a shape. They may depend on data.
  std::vector<Dim> elements(std::size_t i) const {
    std::size_t count = 0;
    const TempraDim* handles = node_->elements(node_, i, &count);
    return dims(handles, count);
  }

  /// Checked at once if that is possible, and otherwise before each run.
  void require_equal(Dim a, Dim b, const std::string& message) {
    node_->require_equal(node_, a.handle(node_), b.handle(node_), message.c_str());
  }
  void add_output(const Type& type) {
    std::vector<TempraDim> shape;
    for (const Dim& length : type.shape) shape.push_back(length.handle(node_));
    const TempraType plain{type.type, static_cast<std::int32_t>(shape.size()), shape.data()};
    node_->add_output(node_, &plain);
  }
  void set_scratch(Dim bytes) { node_->set_scratch(node_, bytes.handle(node_)); }

 private:
  std::vector<Dim> dims(const TempraDim* handles, std::size_t count) const {
    std::vector<Dim> result;
    for (std::size_t i = 0; i < count; ++i) result.emplace_back(node_, handles[i]);
    return result;
  }

  TempraNode* node_;
};

/// One run of a kernel.
class Call : public Attributes {
 public:
  explicit Call(const TempraCall* call) : Attributes(call->attributes, call->attribute_count), call_(call) {}

  std::size_t input_count() const { return call_->input_count; }
  bool has_input(std::size_t i) const { return input(i).type != TEMPRA_ABSENT; }
  Tensor input(std::size_t i) const { return i < input_count() ? Tensor{call_->inputs[i]} : Tensor{}; }
  Tensor output(std::size_t i) const {
    return i < call_->output_count ? Tensor{call_->outputs[i]} : Tensor{};
  }
  void* scratch() const { return call_->scratch; }
  /// The cudaStream_t to launch on.
  void* stream() const { return call_->stream; }

 private:
  const TempraCall* call_;
};

/// A tensor or a constant in a formula. A number takes the type of the tensors beside it.
class Value {
 public:
  using Settings = std::vector<std::pair<const char*, Value>>;

  /// An optional input that is left out.
  Value() = default;
  template <class T, class = std::enable_if_t<std::is_arithmetic_v<T>>>
  Value(T number) {
    const std::conditional_t<std::is_integral_v<T>, std::int64_t, float> element = number;
    set(&element, type_of<std::remove_const_t<decltype(element)>>(), std::nullopt);
  }
  Value(const std::vector<std::int64_t>& list) { set(list.data(), TEMPRA_INT64, list.size()); }
  Value(const std::vector<float>& list) { set(list.data(), TEMPRA_FLOAT32, list.size()); }
  Value(const char* text) {
    const TempraString element{text, std::char_traits<char>::length(text)};
    set(&element, TEMPRA_STRING, std::nullopt);
  }

  /// The outputs of an ONNX operator of set 21, or of another plugin.
  static std::vector<Value> apply(const char* op_type, const std::vector<Value>& inputs,
                                  const Settings& attributes, std::size_t output_count) {
    std::vector<TempraValue> handles;
    std::vector<TempraSetting> settings;
    for (const Value& input : inputs) handles.push_back(input.handle_);
    for (const auto& [name, value] : attributes) settings.push_back({name, value.handle_});
    TempraValue next = tracing->apply(tracing, op_type, handles.data(), handles.size(), settings.data(),
                                      settings.size(), output_count);
    std::vector<Value> outputs(output_count);
    for (Value& output : outputs) output.handle_ = next++;
    return outputs;
  }

 private:
  friend class Formula;

  void set(const void* data, std::int32_t type, std::optional<std::int64_t> length) {
    const TempraTensor tensor{const_cast<void*>(data), type, length ? 1 : 0, length ? &*length : nullptr};
    handle_ = tracing->constant(tracing, &tensor);
  }

  /// The formula that this thread records.
  static inline thread_local TempraFormula* tracing = nullptr;
  TempraValue handle_ = -1;
};

/// A list of axes or lengths, as an input or an attribute.
using Ints = std::vector<std::int64_t>;

/// The output of an ONNX operator of set 21, or of another plugin: `op("Softmax", {x}, {{"axis", 1}})`.
inline Value op(const char* op_type, std::initializer_list<Value> inputs,
                const Value::Settings& attributes = {}) {
  return Value::apply(op_type, inputs, attributes, 1)[0];
}

inline Value operator-(Value x) { return op("Neg", {x}); }
inline Value operator+(Value a, Value b) { return op("Add", {a, b}); }
inline Value operator-(Value a, Value b) { return op("Sub", {a, b}); }
inline Value operator*(Value a, Value b) { return op("Mul", {a, b}); }
inline Value operator/(Value a, Value b) { return op("Div", {a, b}); }
inline Value operator<(Value a, Value b) { return op("Less", {a, b}); }
inline Value operator<=(Value a, Value b) { return op("LessOrEqual", {a, b}); }
inline Value operator>(Value a, Value b) { return op("Greater", {a, b}); }
inline Value operator>=(Value a, Value b) { return op("GreaterOrEqual", {a, b}); }

/// An operator's inputs, attributes and outputs, while its formula is recorded.
class Formula {
 public:
  explicit Formula(TempraFormula* formula) : formula_(formula) { Value::tracing = formula; }

  /// The node's next input.
  Value input() { return wrap(formula_->input(formula_)); }
  /// The node's attribute, which has the type of `fallback`.
  Value attribute(const char* name, Value fallback) {
    return wrap(formula_->attribute(formula_, name, fallback.handle_));
  }
  void add_output(Value value) { formula_->add_output(formula_, value.handle_); }

 private:
  static Value wrap(TempraValue handle) {
    Value value;
    value.handle_ = handle;
    return value;
  }

  TempraFormula* formula_;
};

/// What a node is matched by: its op type, and its attributes plugin_version and plugin_namespace.
struct Key {
  Key(const char* op_type, const char* version = "1", const char* name_space = "")
      : op_type(op_type), version(version), name_space(name_space) {}
  std::string op_type, version, name_space;
};

/// The operators of one library.
class Library {
 public:
  using Run = std::function<void(const Call&)>;

  explicit Library(void (*fill)(Library&)) {
    if (const char* message = guarded([&] { fill(*this); })) error_ = message;
    plugin_ = {TEMPRA_PLUGIN_ABI, error_ ? error_->c_str() : nullptr, operators_.data(), operators_.size()};
  }
  const TempraPlugin* plugin() const { return &plugin_; }

  void add_formula(Key key, std::function<void(Formula&)> formula) {
    add({std::move(key), std::move(formula), {}, {}, {}}).formula = call<&Entry::formula, Formula>;
  }
  /// Either `cpu` or `cuda` may be null.
  void add_kernel(Key key, std::function<void(Node&)> describe, Run cpu, Run cuda = nullptr) {
    TempraOperator& added = add({std::move(key), {}, std::move(describe), cpu, cuda});
    added.describe = call<&Entry::describe, Node>;
    if (cpu) added.run_cpu = call<&Entry::cpu, Call>;
    if (cuda) added.run_cuda = call<&Entry::cuda, Call>;
  }

 private:
  struct Entry {
    Key key;
    std::function<void(Formula&)> formula;
    std::function<void(Node&)> describe;
    Run cpu, cuda;
  };

  TempraOperator& add(Entry entry) {
    Entry& kept = entries_.emplace_back(std::move(entry));
    const Key& key = kept.key;
    return operators_.emplace_back(TempraOperator{
        key.op_type.c_str(), key.version.c_str(), key.name_space.c_str(), &kept, {}, {}, {}, {}});
  }

  /// No exception may cross the C ABI.
  template <class Work>
  static const char* guarded(Work work) noexcept {
    static thread_local std::string message;
    try {
      work();
      return nullptr;
    } catch (const std::exception& error) {
      message = error.what();
      return message.c_str();
    } catch (...) {
      return "it threw something other than a std::exception";
    }
  }

  template <auto kFunction, class Wrapper, class Plain>
  static const char* call(void* entry, Plain* plain) noexcept {
    return guarded([&] {
      Wrapper wrapper(plain);
      (static_cast<Entry*>(entry)->*kFunction)(wrapper);
    });
  }

  std::deque<Entry> entries_;
  std::vector<TempraOperator> operators_;
  std::optional<std::string> error_;
  TempraPlugin plugin_{};
};

}  // namespace abi1
}  // namespace tempra::plugin

/// Starts the one function of a library that adds its operators to `library`.
// NOLINTBEGIN(bugprone-macro-parentheses): it names a parameter
#define TEMPRA_PLUGIN(library)                                                      \
  static void tempra_fill_library(::tempra::plugin::Library&);                      \
  extern "C" const TempraPlugin* tempra_plugin() {                                  \
    static const auto* filled = new ::tempra::plugin::Library(tempra_fill_library); \
    return filled->plugin();                                                        \
  }                                                                                 \
  static void tempra_fill_library(::tempra::plugin::Library& library)
// NOLINTEND(bugprone-macro-parentheses)
