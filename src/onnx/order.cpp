#include "onnx/order.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "core/error.h"

namespace tempra::onnx {
namespace {

constexpr int kGiven = -1;

/// The names of one graph, each with the position of the node that makes it.
struct Names {
  Names* outer = nullptr;
  std::unordered_map<std::string_view, int> producers;
  /// Takes the producers that the node being visited waits for, through its subgraphs too.
  std::vector<int>* needs = nullptr;

  bool use(const std::string& name) {
    const auto found = producers.find(name);
    if (found == producers.end()) return outer != nullptr && outer->use(name);
    if (found->second != kGiven && needs != nullptr) needs->push_back(found->second);
    return true;
  }
};

/// A depth-first order, on a stack of its own because a chain of nodes can be very long.
std::vector<int> producers_first(const std::vector<std::vector<int>>& needs, const std::vector<Node>& nodes) {
  enum class State : std::uint8_t { New, Open, Done };
  std::vector<State> states(needs.size(), State::New);
  std::vector<int> order;
  std::vector<std::pair<int, std::size_t>> stack;
  const auto visit = [&](int node) {
    if (states[node] == State::Open) {
      fail("node \"{}\" depends on its own result: the graph has a cycle", nodes[node].label());
    }
    if (states[node] == State::Done) return;
    states[node] = State::Open;
    stack.emplace_back(node, 0);
  };
  for (int root = 0; root < std::ssize(needs); ++root) {
    for (visit(root); !stack.empty();) {
      auto& [node, next] = stack.back();
      if (next < needs[node].size()) {
        visit(needs[node][next++]);
      } else {
        states[node] = State::Done;
        order.push_back(node);
        stack.pop_back();
      }
    }
  }
  return order;
}

void sort_graph(Graph& graph, Names* outer);

/// `names` holds the inputs and initializers.
void sort_nodes(std::vector<Node>& nodes, Names& names, const std::vector<std::string>& outputs) {
  for (int i = 0; i < std::ssize(nodes); ++i) {
    for (const std::string& name : nodes[i].outputs) {
      if (!name.empty() && !names.producers.emplace(name, i).second) {
        fail("node \"{}\" makes \"{}\", but another value has that name already", nodes[i].label(), name);
      }
    }
  }
  for (const std::string& name : outputs) {
    if (!names.use(name)) fail("nothing makes the output \"{}\"", name);
  }
  std::vector<std::vector<int>> needs(nodes.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    names.needs = &needs[i];
    for (const std::string& name : nodes[i].inputs) {
      if (!name.empty() && !names.use(name)) {
        fail("node \"{}\" reads \"{}\", which is no input, initializer or result", nodes[i].label(), name);
      }
    }
    for_each_subgraph(nodes[i], [&](Graph& graph) { sort_graph(graph, &names); });
  }
  names.needs = nullptr;

  const std::vector<int> order = producers_first(needs, nodes);
  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const int position : order) sorted.push_back(std::move(nodes[position]));
  nodes = std::move(sorted);
}

void sort_graph(Graph& graph, Names* outer) {
  Names names{outer};
  for (const ValueInfo& input : graph.inputs) {
    if (!names.producers.emplace(input.name, kGiven).second) fail("two inputs are named \"{}\"", input.name);
  }
  std::unordered_map<std::string_view, int> initializers;
  for (const Initializer& initializer : graph.initializers) {
    if (!initializers.emplace(initializer.name, kGiven).second) {
      fail("two initializers are named \"{}\"", initializer.name);
    }
  }
  names.producers.merge(initializers);
  std::vector<std::string> outputs;
  for (const ValueInfo& output : graph.outputs) outputs.push_back(output.name);
  sort_nodes(graph.nodes, names, outputs);
}

/// Measures what calls of the model's functions expand to, without expanding them.
class Expansion {
 public:
  struct Size {
    std::size_t nodes = 0;
    int depth = 0;
  };

  explicit Expansion(const std::vector<Function>& functions) {
    for (const Function& function : functions) {
      if (!functions_.emplace(Key{function.domain, function.name, function.overload}, &function).second) {
        fail("two functions are named \"{}\"", function.name);
      }
    }
  }

  Size measure(const std::vector<Node>& nodes, int depth) {
    constexpr std::size_t kMostNodes = 10'000'000;
    Size total;
    for (const Node& node : nodes) {
      const auto add = [&](Size part) {
        total = {total.nodes + part.nodes, std::max(total.depth, part.depth + 1)};
      };
      ++total.nodes;
      const Function* function = called_by(node);
      if (function != nullptr && depth <= kDeepestNesting && !sizes_.contains(function)) {
        const Size size = measure(function->nodes, depth + 1);
        sizes_[function] = size;
      }
      if (function != nullptr) add(sizes_[function]);
      for_each_subgraph(node, [&](const Graph& graph) { add(measure(graph.nodes, depth + 1)); });
      if (depth + total.depth > kDeepestNesting) {
        fail("at node \"{}\", functions call themselves or nest more than {} deep", node.label(),
             kDeepestNesting);
      }
      if (total.nodes > kMostNodes) fail("its functions expand to more than {} nodes", kMostNodes);
    }
    return total;
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  const Function* called_by(const Node& node) const {
    const auto found = functions_.find({node.domain, node.op_type, node.overload});
    return found == functions_.end() ? nullptr : found->second;
  }

  std::map<Key, const Function*> functions_;
  std::map<const Function*, Size> sizes_;
};

}  // namespace

void sort_and_check(Model& model) {
  sort_graph(model.graph, nullptr);
  for (Function& function : model.functions) {
    try {
      Names names;
      for (const std::string& input : function.inputs) names.producers.emplace(input, kGiven);
      sort_nodes(function.nodes, names, function.outputs);
    } catch (const Error& error) {
      fail("function \"{}\": {}", function.name, error.what());
    }
  }
  if (!model.functions.empty()) Expansion(model.functions).measure(model.graph.nodes, 0);
}

}  // namespace tempra::onnx
