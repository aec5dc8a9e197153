#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>

#include "passes/list.h"
#include "passes/rewriter.h"

namespace tempra::passes {
namespace {

/// Spells out all that decides a node's results, so that equal nodes get equal keys.
class Key {
 public:
  template <class... Fields>
  void add(const Fields&... fields) {
    (add_one(fields), ...);
  }

  /// False for the operations that are never merged.
  bool add_operation(const ir::Op& op) {
    add(op.index());
    const ir::Overloaded fields{
        [&](const ir::Constant& x) { add(x.value); },
        [&](const ir::DimValue& x) { add(x.values); },
        [&](const ir::Map& x) { add(x.expr.code, x.expr.results); },
        [&](const ir::Transpose& x) { add(x.order); },
        [&](const ir::Slice& x) { add(x.starts, x.steps); },
        [&](const ir::Concat& x) { add(x.axis); },
        [&](const ir::Gather& x) { add(x.axis); },
        [&](const ir::Reduce& x) { add(x.combine, x.axes); },
        [&](const ir::ArgReduce& x) { add(x.axis, x.largest); },
        [&](const ir::Cumulate& x) { add(x.combine, x.axis); },
        [&](const ir::TopK& x) { add(x.largest); },
        [&](const ir::Window& x) { add(x.combine, x.sliding); },
        [&](const ir::Conv& x) { add(x.sliding, x.groups); },
        [&](const ir::Softmax& x) { add(x.log); },
        [&](const ir::Normalize& x) { add(x.axes, x.epsilon, x.center); },
        [&](const ir::Resample& x) { add(x.axes); },
        [&](const ir::Require& x) { add(x.value, x.at_least); },
        [&]<class Other>(const Other&) { mergeable_ = std::is_empty_v<Other>; },
    };
    mergeable_ = true;
    std::visit(fields, op);
    return mergeable_;
  }

  std::string take() { return std::exchange(text_, {}); }

 private:
  template <class T>
    requires std::is_scalar_v<T>
  void add_one(const T& number) {
    text_.append(reinterpret_cast<const char*>(&number), sizeof(T));  // NOLINT(bugprone-sizeof-expression)
  }
  template <class T>
  void add_one(const std::vector<T>& list) {
    add(list.size());
    for (const T& element : list) add(element);
  }
  void add_one(const Dim& dim) { add(dim_numbers_.emplace(dim, dim_numbers_.size()).first->second); }
  void add_one(const ir::Sliding& x) { add(x.taps, x.strides, x.dilations, x.pads); }
  void add_one(const ir::Instruction& x) {
    add(x.opcode, x.type, x.args[0], x.args[1], x.args[2], x.real, x.integer);
  }
  /// Weights are told apart by address, which leaves their pages untouched.
  void add_one(const Tensor& tensor) {
    constexpr std::size_t kMostBytes = 4096;
    if (tensor.byte_size() > kMostBytes) return add(tensor.data());
    text_.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }

  struct Before {
    bool operator()(const Dim& a, const Dim& b) const { return Dim::compare(a, b) < 0; }
  };
  std::string text_;
  std::map<Dim, std::size_t, Before> dim_numbers_;
  bool mergeable_ = true;
};

}  // namespace

ir::Graph merge_duplicates(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  Key key;
  std::unordered_map<std::string, Values> seen;
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    for (const ir::ValueId output : node.outputs) key.add(graph.type(output).dtype, graph.type(output).shape);
    key.add(node.is<ir::MatMul, ir::Conv>() ? node.precision : Precision::FP32, inputs.size());
    for (const Value& input : inputs) key.add(input.id());
    const bool mergeable = key.add_operation(node.op);
    std::string text = key.take();
    if (!mergeable) return rewriter.copy(node, inputs);
    const auto [entry, is_new] = seen.try_emplace(std::move(text));
    if (is_new) entry->second = rewriter.copy(node, inputs);
    return entry->second;
  });
}

}  // namespace tempra::passes
