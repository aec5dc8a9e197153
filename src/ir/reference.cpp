#include "ir/reference.h"

#include <cstring>
#include <numeric>

#include "core/interrupt.h"
#include "ir/external.h"
#include "ir/reference/kernels.h"

namespace tempra::ir {
namespace {

using reference::Tensors;

bool is_true(const Tensor& scalar) { return scalar.values<bool>()[0]; }

/// What a loop stacks after no trips. Lengths that only a trip would have decided are 0.
Tensor empty_stack(const Type& type, const Sizes& sizes) {
  Shape shape;
  for (const Dim& length : substitute(type.shape, sizes))
    shape.push_back(length.is_constant() ? length.value() : 0);
  shape[0] = 0;
  return {type.dtype, shape};
}

Tensor stack(const Tensors& slices) {
  Shape shape = slices[0].shape();
  for (const Tensor& slice : slices) {
    if (slice.shape() == shape) continue;
    fail("the loop cannot stack the shapes {} and {}", tempra::to_string(shape),
         tempra::to_string(slice.shape()));
  }
  shape.insert(shape.begin(), std::ssize(slices));
  return reference::run(Concat{0}, slices, shape);
}

Tensors run_loop(const Loop& loop, const Tensors& inputs, const std::vector<Type>& results,
                 const Sizes& sizes) {
  const std::int64_t most_trips = inputs[0].values<std::int64_t>()[0];
  bool go_on = is_true(inputs[1]);
  Tensors arguments(inputs.begin() + 1, inputs.end());
  std::vector<Tensors> slices(results.size() - loop.carried);
  for (std::int64_t trip = 0; go_on && trip < most_trips; ++trip) {
    arguments[0] = Tensor::from<std::int64_t>({trip}, {});
    const Tensors made = evaluate(*loop.body, arguments, sizes);
    go_on = is_true(made[0]);
    std::copy_n(made.begin() + 1, loop.carried, arguments.begin() + 1);
    for (std::size_t i = 0; i < slices.size(); ++i) slices[i].push_back(made[1 + loop.carried + i]);
  }
  Tensors outputs(arguments.begin() + 1, arguments.begin() + 1 + loop.carried);
  for (const Tensors& list : slices) {
    outputs.push_back(list.empty() ? empty_stack(results[outputs.size()], sizes) : stack(list));
  }
  return outputs;
}

/// Evaluates whichever primitive it is called with.
struct Evaluator {
  const Tensors& inputs;
  const std::vector<Type>& results;
  Sizes& sizes;

  Shape shape() const { return tempra::evaluate(results[0].shape, sizes); }

  Tensors bound(Tensors outputs) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) bind_symbols(results[i], outputs[i].shape(), sizes);
    return outputs;
  }

  Tensors operator()(const Constant& op) const { return {aligned(op.value)}; }
  Tensors operator()(const DimValue& op) const {
    return {Tensor::from(tempra::evaluate(op.values, sizes), shape())};
  }
  Tensors operator()(const Reshape& /*op*/) const { return {inputs[0].reshaped(shape())}; }
  Tensors operator()(const Map& op) const { return reference::map(op.expr, inputs, shape()); }

  Tensors operator()(const Iota& /*op*/) const {
    const Tensor result(DType::I64, shape());
    const std::span<std::int64_t> values = result.values<std::int64_t>();
    std::ranges::iota(values, std::int64_t{0});
    return {result};
  }

  Tensors operator()(const ReadSizes& op) const {
    const std::span<std::int64_t> values = inputs[0].values<std::int64_t>();
    for (std::size_t i = 0; i < op.symbols.size(); ++i) sizes[op.symbols[i]] = values[i];
    return {};
  }

  Tensors operator()(const Require& op) const {
    check(op, sizes, "");
    return {};
  }

  Tensors operator()(const If& op) const {
    const Graph& branch = is_true(inputs[0]) ? *op.then_branch : *op.else_branch;
    return bound(evaluate(branch, {inputs.begin() + 1, inputs.end()}, sizes));
  }

  Tensors operator()(const Loop& op) const { return bound(run_loop(op, inputs, results, sizes)); }

  Tensors operator()(const Call& op) const {
    if (!op.kernel->runs_on(Device::Kind::Cpu)) fail("the plugin {} has no CPU function", op.kernel->name());
    Tensors outputs;
    for (const Type& type : results) outputs.emplace_back(type.dtype, tempra::evaluate(type.shape, sizes));
    op.kernel->run_on_cpu({inputs, outputs, Tensor(DType::U8, {op.scratch.evaluate(sizes)})});
    return outputs;
  }

  template <class T>
  Tensors operator()(const T& op) const {
    if constexpr (requires { reference::run(op, inputs, shape(), sizes); }) {
      return {reference::run(op, inputs, shape(), sizes)};
    } else {
      return {reference::run(op, inputs, shape())};
    }
  }
};

/// For each value, the position of the last node that reads it. Outputs outlive all nodes.
std::vector<std::size_t> last_uses(const Graph& graph) {
  std::vector<std::size_t> last(graph.values.size());
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId input : graph.nodes[i].inputs) last[input] = i;
  }
  for (const ValueId output : graph.outputs) last[output] = graph.nodes.size();
  return last;
}

Tensors run_node(const Graph& graph, const Node& node, const Tensors& values, Sizes& sizes) {
  if (const auto* requirement = node.as<Require>()) {
    check(*requirement, sizes, node.origin);
    return {};
  }
  Tensors inputs;
  std::vector<Type> results;
  for (const ValueId input : node.inputs) inputs.push_back(values[input]);
  for (const ValueId output : node.outputs) results.push_back(graph.type(output));
  try {
    return evaluate(node.op, inputs, results, sizes);
  } catch (const Error& error) {
    if (node.origin.empty() || node.is<If, Loop>()) throw;
    fail("node \"{}\": {}", node.origin, error.what());
  }
}

}  // namespace

Tensors evaluate(const Op& op, const Tensors& inputs, const std::vector<Type>& results, Sizes& sizes) {
  check_interrupt();
  return std::visit(Evaluator{inputs, results, sizes}, op);
}

Tensors evaluate(const Graph& graph, const Tensors& inputs, Sizes sizes) {
  ensure(inputs.size() == graph.inputs.size(), "a graph was given the wrong number of inputs");
  Tensors values(graph.values.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    bind_symbols(graph.type(graph.inputs[i]), inputs[i].shape(), sizes);
    values[graph.inputs[i]] = inputs[i];
  }
  const std::vector<std::size_t> last = last_uses(graph);
  for (std::size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const Tensors made = run_node(graph, node, values, sizes);
    for (std::size_t j = 0; j < made.size(); ++j) values[node.outputs[j]] = made[j];
    for (const ValueId input : node.inputs) {
      if (last[input] == i) values[input] = Tensor();
    }
  }
  Tensors outputs;
  for (const ValueId output : graph.outputs) outputs.push_back(values[output]);
  return outputs;
}

Tensor aligned(const Tensor& tensor) {
  if (reinterpret_cast<std::uintptr_t>(tensor.data()) % size_of(tensor.dtype()) == 0) return tensor;
  Tensor copy(tensor.dtype(), tensor.shape());
  std::memcpy(copy.data(), tensor.data(), tensor.byte_size());
  return copy;
}

}  // namespace tempra::ir
