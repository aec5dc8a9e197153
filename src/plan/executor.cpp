#include "plan/executor.h"

#include <algorithm>
#include <list>
#include <map>

#include "core/dtype.h"
#include "core/interrupt.h"
#include "plan/block.h"
#include "plan/layers.h"

namespace tempra::plan {
namespace {

using Tensors = std::vector<Tensor>;

/// How many plans each run of kernels keeps.
constexpr std::size_t kMostPlans = 16;

struct Planned {
  /// The values of Kernels::symbols.
  std::vector<std::int64_t> key;
  std::unique_ptr<Plan> plan;
  std::vector<Shape> shapes;
};

void check_output(const Tensor& given, DType type, const Shape& shape, std::size_t position) {
  if (given.dtype() == type && given.shape() == shape) return;
  fail("output {} is {}[{}], but the tensor given for it is {}[{}]", position, name_of(type),
       tempra::to_string(shape), name_of(given.dtype()), tempra::to_string(given.shape()));
}

}  // namespace

struct Executor::State {
  const Block& root;
  Queue& queue;

  /// By symbol.
  std::vector<std::int64_t> sizes;
  /// By Kernels::number, each with the latest plan first.
  std::vector<std::list<Planned>> plans;
  std::map<const PluginCall*, Tensors> constants;
  std::vector<void*> input_addresses, output_addresses;
  std::vector<Layer>* layers = nullptr;
  /// While layers are reported, the names of the tensors that pass between stages.
  std::map<const void*, std::string> names;

  void set(Symbol symbol, std::int64_t value) {
    if (symbol >= std::ssize(sizes)) sizes.resize(symbol + 1);
    sizes[symbol] = value;
  }

  void bind(const std::vector<Binding>& bindings, std::span<const Tensor> tensors) {
    for (const Binding& binding : bindings)
      set(binding.symbol, tensors[binding.tensor].shape()[binding.axis]);
  }

  Sizes sizes_of(const std::vector<Symbol>& symbols) const {
    Sizes result;
    for (const Symbol symbol : symbols) {
      ensure(symbol < std::ssize(sizes), "a symbol is used before it has a value");
      result[symbol] = sizes[symbol];
    }
    return result;
  }

  Planned make_plan(const Kernels& kernels, const std::vector<ir::Type>& results) const {
    const Sizes all = sizes_of(kernels.symbols);
    for (const ir::Node& node : kernels.requirements) ir::check(*node.as<ir::Require>(), all, node.origin);
    Planned planned;
    for (const Symbol symbol : kernels.symbols) planned.key.push_back(sizes[symbol]);
    for (const ir::Type& result : results)
      element_count(planned.shapes.emplace_back(evaluate(result.shape, all)));
    if (kernels.program) planned.plan = kernels.program->plan(sizes_of(kernels.program_symbols), queue);
    return planned;
  }

  const Planned& plan_for(const Kernels& kernels, const std::vector<ir::Type>& results) {
    if (kernels.number >= std::ssize(plans)) plans.resize(kernels.number + 1);
    std::list<Planned>& recent = plans[kernels.number];
    const auto found = std::ranges::find_if(recent, [&](const Planned& planned) {
      return std::ranges::equal(planned.key, kernels.symbols, {}, {},
                                [&](Symbol symbol) { return sizes[symbol]; });
    });
    if (found != recent.end()) {
      recent.splice(recent.begin(), recent, found);
      return recent.front();
    }
    if (recent.size() == kMostPlans) {
      queue.synchronize();  // its work may still be running
      recent.pop_back();
    }
    return recent.emplace_front(make_plan(kernels, results));
  }

  Tensors outputs_for(const Stage& stage, const std::vector<Shape>& shapes, std::span<const Tensor> given) {
    Tensors outputs;
    outputs.reserve(shapes.size());
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      const DType type = stage.results[i].dtype;
      if (!given.empty()) check_output(given[i], type, shapes[i], i);
      outputs.push_back(given.empty() ? queue.allocate(type, shapes[i]) : given[i]);
    }
    return outputs;
  }

  void report(std::vector<Layer> timed, const Stage& stage, std::span<const Tensor> slots,
              const Tensors& made) {
    const std::string prefix = fmt::format("tensor {}.", layers->size());
    std::map<std::string, std::string> renaming;
    for (std::size_t i = 0; i < stage.inputs.size(); ++i) {
      if (stage.inputs[i] < 0) continue;
      // What no layer has made is a loop's own.
      renaming[input_name(i)] = names.try_emplace(slots[stage.inputs[i]].data(), "loop value").first->second;
    }
    for (std::size_t i = 0; i < made.size(); ++i) {
      const bool is_last = &stage == &root.stages.back();
      renaming[output_name(i)] = names[made[i].data()] =
          is_last ? output_name(i) : fmt::format("{}out{}", prefix, i);
    }
    rename_tensors(timed, renaming, prefix);
    std::ranges::move(timed, std::back_inserter(*layers));
  }

  Tensors call(const Stage& stage, std::span<const Tensor> slots, std::span<const Tensor> given) {
    const auto& plugin = std::get<PluginCall>(stage.work);
    if (!constants.contains(&plugin)) constants[&plugin] = plugin.place_constants(queue);
    Tensors inputs = constants[&plugin];
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (stage.inputs[i] >= 0) inputs[i] = slots[stage.inputs[i]];
    }
    const Sizes own = sizes_of(plugin.symbols());
    Tensors outputs = outputs_for(stage, plugin.shapes(own), given);
    if (layers != nullptr) {
      report({plugin.profile(queue, own, inputs, outputs)}, stage, slots, outputs);
    } else {
      plugin.run(queue, own, inputs, outputs);
    }
    return outputs;
  }

  Tensors launch(const Stage& stage, std::span<const Tensor> slots, std::span<const Tensor> given) {
    if (std::holds_alternative<PluginCall>(stage.work)) return call(stage, slots, given);
    const Planned& planned = plan_for(std::get<Kernels>(stage.work), stage.results);
    Tensors outputs = outputs_for(stage, planned.shapes, given);
    input_addresses.clear();
    output_addresses.clear();
    for (const int slot : stage.inputs) input_addresses.push_back(slots[slot].data());
    for (const Tensor& output : outputs) output_addresses.push_back(output.data());
    if (planned.plan && layers != nullptr) {
      report(planned.plan->profile(input_addresses, output_addresses), stage, slots, outputs);
    } else if (planned.plan) {
      planned.plan->run(input_addresses, output_addresses);
    }
    return outputs;
  }

  std::vector<std::int64_t> read(const Tensor& tensor) {
    const Tensor host(tensor.dtype(), tensor.shape());
    queue.copy(tensor, host);
    return to_integers(host);
  }

  std::int64_t read_scalar(const Stage& stage, int input, const Tensors& slots) {
    if (stage.inputs[input] >= 0) return read(slots[stage.inputs[input]])[0];
    std::vector<Symbol> symbols;
    stage.known[input].collect_symbols(symbols);
    return stage.known[input].evaluate(sizes_of(symbols));
  }

  static Tensors gather(const std::vector<int>& positions, std::size_t first, const Tensors& slots) {
    Tensors tensors;
    for (std::size_t i = first; i < positions.size(); ++i) tensors.push_back(slots[positions[i]]);
    return tensors;
  }

  Tensor stack(const Tensors& slices, const ir::Type& type, const std::string& origin) {
    Shape shape;
    if (slices.empty()) {
      for (const Dim& length : type.shape) shape.push_back(length.is_constant() ? length.value() : 0);
      return queue.allocate(type.dtype, shape);
    }
    shape = slices[0].shape();
    shape.insert(shape.begin(), std::ssize(slices));
    Tensor stacked = queue.allocate(type.dtype, shape);
    auto* next = static_cast<std::byte*>(stacked.data());
    for (const Tensor& slice : slices) {
      if (slice.shape() != slices[0].shape()) {
        fail("node \"{}\": the loop cannot stack the shapes {} and {}", origin,
             tempra::to_string(slices[0].shape()), tempra::to_string(slice.shape()));
      }
      if (slice.size() > 0) queue.copy(slice, Tensor(type.dtype, slice.shape(), next, stacked.device()));
      next += slice.byte_size();
    }
    return stacked;
  }

  Tensors repeat(const Stage& stage, const Repeat& loop, const Tensors& slots) {
    const std::int64_t most_trips = read_scalar(stage, 0, slots);
    bool go_on = read_scalar(stage, 1, slots) != 0;
    Tensors arguments = gather(stage.inputs, 2, slots);
    arguments.emplace(arguments.begin());
    std::vector<Tensors> slices(stage.results.size() - loop.carried);
    for (std::int64_t trip = 0; go_on && trip < most_trips; ++trip) {
      check_interrupt();
      arguments[0] = queue.allocate(DType::I64, {});
      queue.copy(Tensor(DType::I64, {}, &trip), arguments[0]);
      const Tensors made = run(*loop.body, arguments);
      auto next = made.begin();
      if (!loop.endless) go_on = read(*next++)[0] != 0;
      for (int i = 0; i < loop.carried; ++i) arguments[i + 1] = *next++;
      for (Tensors& list : slices) list.push_back(*next++);
    }
    Tensors outputs(arguments.begin() + 1, arguments.begin() + 1 + loop.carried);
    for (const Tensors& list : slices)
      outputs.push_back(stack(list, stage.results[outputs.size()], stage.origin));
    return outputs;
  }

  Tensors run(const Stage& stage, const Tensors& slots) {
    const ir::Overloaded work{
        [&](const Kernels&) { return launch(stage, slots, {}); },
        [&](const PluginCall&) { return call(stage, slots, {}); },
        [&](const ir::ReadSizes& op) {
          const std::vector<std::int64_t> values = read(slots[stage.inputs[0]]);
          for (std::size_t i = 0; i < values.size(); ++i) set(op.symbols[i], values[i]);
          return Tensors();
        },
        [&](const Branch& branch) {
          const bool taken = read_scalar(stage, 0, slots) != 0;
          return run(taken ? *branch.then_block : *branch.else_block, gather(stage.inputs, 1, slots));
        },
        [&](const Repeat& loop) { return repeat(stage, loop, slots); },
    };
    return std::visit(work, stage.work);
  }

  /// Runs stages on slots that start with the block's inputs.
  void run(std::span<const Stage> stages, Tensors& slots) {
    for (const Stage& stage : stages) {
      Tensors made = run(stage, slots);
      bind(stage.bindings, made);
      for (std::size_t i = 0; i < made.size(); ++i) slots[stage.outputs[i]] = std::move(made[i]);
      for (const int slot : stage.released) slots[slot] = Tensor();
    }
  }

  Tensors run(const Block& block, Tensors slots) {
    bind(block.bindings, slots);
    slots.resize(block.slots);
    run(block.stages, slots);
    return gather(block.outputs, 0, slots);
  }

  void bind_inputs(std::span<const Tensor> inputs) {
    bind(root.bindings, inputs);
    for (const auto& [symbol, tensor, axis] : root.bindings) {
      if (inputs[tensor].shape()[axis] == sizes[symbol]) continue;
      fail("axis {} of input {} has the length {}, but the other inputs make it {}", axis, tensor,
           inputs[tensor].shape()[axis], sizes[symbol]);
    }
  }
};

Executor::Executor(const Executable& executable, Queue& queue)
    : state_(new State{*executable.block_, queue}) {}

Executor::~Executor() = default;

std::vector<Tensor> Executor::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                  std::vector<Layer>* layers) {
  const std::vector<Stage>& stages = state_->root.stages;
  if (!outputs.empty() && outputs.size() != stages.back().results.size()) {
    fail("the model has {} outputs, but {} tensors are given for them", stages.back().results.size(),
         outputs.size());
  }
  state_->layers = layers;
  if (layers != nullptr) {
    state_->names.clear();
    for (std::size_t i = 0; i < inputs.size(); ++i) state_->names[inputs[i].data()] = input_name(i);
  }
  state_->bind_inputs(inputs);
  if (stages.size() == 1) return state_->launch(stages[0], inputs, outputs);
  Tensors slots(inputs.begin(), inputs.end());
  slots.resize(state_->root.slots);
  state_->run(std::span(stages).first(stages.size() - 1), slots);
  return state_->launch(stages.back(), slots, outputs);
}

}  // namespace tempra::plan
