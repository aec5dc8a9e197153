#include <algorithm>

#include "plan/block.h"
#include "plan/executor.h"
#include "plan/split.h"

namespace tempra::plan {
namespace {

using ir::ValueId;

std::vector<ir::Type> types_of(const ir::Graph& graph, const std::vector<ValueId>& values) {
  std::vector<ir::Type> types;
  for (const ValueId value : values) types.push_back(graph.type(value));
  return types;
}

std::vector<Binding> bindings_of(const std::vector<ir::Type>& types) {
  std::vector<Binding> bindings;
  for (int tensor = 0; tensor < std::ssize(types); ++tensor) {
    for (int axis = 0; axis < types[tensor].rank(); ++axis) {
      if (const auto symbol = types[tensor].shape[axis].as_symbol())
        bindings.push_back({*symbol, tensor, axis});
    }
  }
  return bindings;
}

void release_after_last_use(Block& block) {
  std::vector<bool> needed_later(block.slots);
  for (const int output : block.outputs) needed_later[output] = true;
  for (auto stage = block.stages.rbegin(); stage != block.stages.rend(); ++stage) {
    for (const auto* slots : {&stage->outputs, &stage->inputs}) {
      for (const int slot : *slots) {
        if (slot < 0 || needed_later[slot]) continue;
        needed_later[slot] = true;
        stage->released.push_back(slot);
      }
    }
  }
}

class Compiler {
 public:
  Compiler(Backend& backend, const std::vector<Sizes>& tuned) : backend_(backend), tuned_(tuned) {}

  std::unique_ptr<Block> compile(const ir::Graph& graph, bool outermost = false) {
    auto block = std::make_unique<Block>();
    block->bindings = bindings_of(types_of(graph, graph.inputs));
    std::vector<int> slots(graph.values.size(), -1);
    const auto slot_of = [&](ValueId value) {
      if (value >= 0 && slots[value] < 0) slots[value] = block->slots++;
      return value < 0 ? -1 : slots[value];
    };
    for (const ValueId input : graph.inputs) slot_of(input);
    for (const Piece& piece : split(graph, outermost)) {
      Stage& stage = block->stages.emplace_back();
      for (const ValueId input : piece.inputs) stage.inputs.push_back(slot_of(input));
      for (const ValueId output : piece.outputs) stage.outputs.push_back(slot_of(output));
      stage.results = types_of(graph, piece.outputs);
      if (piece.decision == nullptr) {
        stage.work = compile_kernels(piece.graph);
      } else if (piece.decision->is<ir::Call>()) {
        stage.work = PluginCall(graph, *piece.decision, backend_.device());
      } else {
        compile_decision(graph, *piece.decision, stage);
      }
    }
    for (const ValueId output : graph.outputs) block->outputs.push_back(slot_of(output));
    release_after_last_use(*block);
    return block;
  }

 private:
  Kernels compile_kernels(const ir::Graph& graph) {
    Kernels kernels{.number = count_++};
    if (!graph.outputs.empty()) {
      Schedule schedule = make_schedule(graph, backend_.abilities());
      kernels.symbols = kernels.program_symbols = symbols_of(schedule);
      kernels.program = backend_.compile(std::move(schedule), tuned_for(kernels.program_symbols));
    }
    const auto collect = [&](const Dim& dim) { dim.collect_symbols(kernels.symbols); };
    for (const ValueId output : graph.outputs) std::ranges::for_each(graph.type(output).shape, collect);
    for (const ir::Node& node : graph.nodes) {
      if (node.is<ir::Require>()) ir::for_each_dim(kernels.requirements.emplace_back(node).op, collect);
    }
    return kernels;
  }

  /// The sizes to tune for that give each of `symbols` a value, without their other symbols.
  std::vector<Sizes> tuned_for(const std::vector<Symbol>& symbols) const {
    std::vector<Sizes> result;
    for (const Sizes& all : tuned_) {
      Sizes own;
      for (const Symbol symbol : symbols) {
        if (all.contains(symbol)) own[symbol] = all.at(symbol);
      }
      const bool is_new = !std::ranges::contains(result, own);
      if (!own.empty() && own.size() == symbols.size() && is_new) result.push_back(std::move(own));
    }
    return result;
  }

  void compile_decision(const ir::Graph& graph, const ir::Node& node, Stage& stage) {
    stage.origin = node.origin;
    stage.bindings = bindings_of(stage.results);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      stage.known.push_back(stage.inputs[i] < 0 ? *known_scalar(graph, node.inputs[i]) : 0);
    }
    if (const auto* read = node.as<ir::ReadSizes>()) {
      stage.work = *read;
    } else if (const auto* branch = node.as<ir::If>()) {
      stage.work = Branch{compile(*branch->then_branch), compile(*branch->else_branch)};
    } else {
      ir::Graph body = *node.as<ir::Loop>()->body;
      const bool endless = known_scalar(body, body.outputs[0]) == Dim(1);
      if (endless) body.outputs.erase(body.outputs.begin());
      stage.work = Repeat{compile(body), node.as<ir::Loop>()->carried, endless};
    }
  }

  Backend& backend_;
  const std::vector<Sizes>& tuned_;
  int count_ = 0;
};

}  // namespace

Executable::Executable(const ir::Graph& graph, Backend& backend, const std::vector<Sizes>& tuned)
    : block_(Compiler(backend, tuned).compile(passes::optimize(graph, backend.target()), true)) {}

Executable::~Executable() = default;

}  // namespace tempra::plan
