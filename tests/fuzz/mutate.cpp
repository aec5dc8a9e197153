// Changes to a model that keep it readable. Nearly all changes to its bytes would end in the reader.
#include <algorithm>
#include <cmath>
#include <random>

#include "core/dtype.h"
#include "fuzz/support.h"
#include "onnx/io.h"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace tempra::fuzz {
namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t below(std::size_t count) { return random_() % count; }

  void change(onnx::Graph& graph) {
    const std::size_t choice = below(4);
    if (choice == 0 && !graph.inputs.empty()) return change(pick(graph.inputs));
    if (choice == 1 && !graph.initializers.empty()) return change(pick(graph.initializers));
    if (graph.nodes.empty()) return;
    onnx::Node& node = pick(graph.nodes);
    if (!node.attributes.empty() && below(4) > 0) {
      return std::visit([&](auto& value) { change(value); }, pick(node.attributes).value);
    }
    if (below(2) == 0) return change(below(4) == 0 ? node.outputs : node.inputs);
    if (!node.inputs.empty()) pick(node.inputs) = any_name(graph);
  }

  /// Feeds the outputs of `first` to the nodes of `second`, as far as they go.
  static void append(onnx::Graph& first, onnx::Graph second) {
    const auto rename = [&](std::string& name) {
      const auto is_named = [&](const onnx::ValueInfo& info) { return info.name == name; };
      const std::size_t i = std::ranges::find_if(second.inputs, is_named) - second.inputs.begin();
      if (i < std::min(second.inputs.size(), first.outputs.size())) {
        name = first.outputs[i].name;
      } else if (!name.empty()) {
        name += fmt::format("'{}", first.nodes.size());
      }
    };
    for (onnx::Node& node : second.nodes) {
      std::ranges::for_each(node.inputs, rename);
      std::ranges::for_each(node.outputs, rename);
    }
    for (onnx::Initializer& weights : second.initializers) rename(weights.name);
    for (onnx::ValueInfo& output : second.outputs) rename(output.name);
    for (std::size_t i = first.outputs.size(); i < second.inputs.size(); ++i)
      rename(first.inputs.emplace_back(second.inputs[i]).name);
    first.nodes.append_range(second.nodes);
    std::ranges::move(second.initializers, std::back_inserter(first.initializers));
    first.outputs = second.outputs;
  }

 private:
  template <class T>
  T& pick(std::vector<T>& items) {
    return items[below(items.size())];
  }

  std::string any_name(onnx::Graph& graph) {
    if (!graph.initializers.empty() && below(2) == 0) return pick(graph.initializers).name;
    return graph.inputs.empty() || below(4) == 0 ? "" : pick(graph.inputs).name;
  }

  DType any_type() { return static_cast<DType>(below(static_cast<int>(DType::U2) + 1)); }

  void change(std::monostate& /*none*/) {}
  void change(std::string& text) { text.resize(below(text.size() + 1)); }

  void change(std::int64_t& number) {
    constexpr std::int64_t kEdges[] = {INT64_MIN, INT32_MIN, 1 << 16,  INT32_MAX,
                                       1LL << 32, 1LL << 62, INT64_MAX};
    number = below(5) == 0 ? kEdges[below(std::size(kEdges))] : static_cast<std::int64_t>(below(12)) - 3;
  }

  void change(float& number) {
    constexpr float kEdges[] = {0, -1, 0.5F, 3, 1e-30F, 1e10F, -1e30F, INFINITY, NAN};
    number = kEdges[below(std::size(kEdges))];
  }

  void change(onnx::Axis& axis) {
    change(axis.length.emplace());
    if (*axis.length < 0) axis = {.name = below(2) == 0 ? "n" : ""};
  }

  void change(onnx::ValueInfo& info) {
    if (below(5) == 0 || !info.shape) return void(info.dtype = any_type());
    change(*info.shape);
  }

  void change(onnx::Initializer& weights) {
    const Tensor old = weights.value;
    if (old.dtype() == DType::I64 && old.size() > 0 && below(4) > 0) {
      std::vector<std::int64_t> values = to_integers(old);
      change(values);
      weights.value =
          Tensor::from(values, std::ssize(values) == old.size() ? old.shape() : Shape{std::ssize(values)});
    } else if (old.dtype() == DType::F32 && old.size() > 0 && below(2) == 0) {
      std::vector<float> values(old.values<float>().begin(), old.values<float>().end());
      change(pick(values));
      weights.value = Tensor::from(values, old.shape());
    } else {
      Shape shape = old.shape();
      change(shape);
      weights.value = Tensor(below(4) == 0 ? any_type() : old.dtype(), shape);
      const std::string_view bytes(static_cast<const char*>(old.data()), old.byte_size());
      for (std::size_t i = 0; i < weights.value.byte_size(); ++i)
        static_cast<char*>(weights.value.data())[i] = bytes.empty() ? '\1' : bytes[i % bytes.size()];
    }
  }

  template <class T>
  void change(std::vector<T>& items) {
    const std::size_t choice = below(8);
    if (items.empty()) return void(items.emplace_back());
    if (choice == 0) return items.push_back(T(pick(items)));
    if (choice == 1) return void(items.erase(items.begin() + below(items.size())));
    if (choice == 2) return std::swap(pick(items), pick(items));
    change(pick(items));
  }

  std::minstd_rand random_;
};

/// Writes the model that `make` gives into `data`, and returns its size, or 0 if it fails or is too long.
std::size_t encode(const std::function<onnx::Model()>& make, std::uint8_t* data, std::size_t most) {
  std::string bytes;
  const bool made =
      attempt([&] { onnx::encode_model(make(), [&](std::string_view part) { bytes += part; }); });
  return made && bytes.size() <= most ? bytes.copy(reinterpret_cast<char*>(data), bytes.size()) : 0;
}

}  // namespace
}  // namespace tempra::fuzz

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                               unsigned seed) {
  using namespace tempra;
  fuzz::Mutator mutator(seed);
  const auto changed = [&] {
    onnx::Model model = onnx::parse_model({fuzz::text_of(data, size)});
    mutator.change(model.graph);
    if (mutator.below(16) == 0) model.opsets[""] = static_cast<int>(mutator.below(25));
    return model;
  };
  const std::size_t length = mutator.below(5) == 0 ? 0 : fuzz::encode(changed, data, most);
  return length > 0 ? length : LLVMFuzzerMutate(data, size, most);
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* first, std::size_t first_size,
                                                 const std::uint8_t* second, std::size_t second_size,
                                                 std::uint8_t* data, std::size_t most, unsigned /*seed*/) {
  using namespace tempra;
  const auto joined = [&] {
    onnx::Model model = onnx::parse_model({fuzz::text_of(first, first_size)});
    fuzz::Mutator::append(model.graph, onnx::parse_model({fuzz::text_of(second, second_size)}).graph);
    return model;
  };
  return fuzz::encode(joined, data, most);
}
