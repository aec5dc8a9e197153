#include "cpu/stages.h"

#include "cpu/chain.h"
#include "plan/arena.h"

namespace tempra::cpu {
namespace {

bool is_temporary(int buffer, const plan::Schedule& schedule) {
  return schedule.buffers[buffer].kind == plan::Buffer::Kind::Temporary;
}

bool covers(const plan::Access& access, const plan::Schedule& schedule) {
  return access.view.is_dense() && access.view.offset == 0 &&
         product(access.view.shape) == schedule.buffers[access.buffer].count;
}

/// Turns steps into stages, one after another, and lengthens the last stage's chain while that pays.
class Stager {
 public:
  Stager(const plan::Schedule& schedule, int threads)
      : schedule_(schedule), readers_(count_readers(schedule)), threads_(threads) {}

  void add(const plan::Step& step, const Recipe& recipe) {
    const std::shared_ptr<const Kernel> kernel = recipe.make(step);
    // Weights that are packed at each run would be packed for each band.
    const bool may_chain = step.operands.size() == 1 || recipe.first_packed;
    const auto rows = may_chain ? std::dynamic_pointer_cast<const RowKernel>(kernel) : nullptr;
    if (!rows || links_.empty() || !feeds(*stages_.back().steps.back(), step)) links_.clear();
    if (rows) links_.push_back({rows, step.stores[0].buffer});
    if (links_.size() > 1) {
      auto chain = std::make_shared<Chain>(links_, schedule_.buffers.size(), threads_);
      if (chain->gain() > gain_) {
        gain_ = chain->gain();
        stages_.back().kernel = std::move(chain);
        stages_.back().steps.push_back(&step);
        return;
      }
      links_.erase(links_.begin(), links_.end() - 1);
    }
    gain_ = 0;
    stages_.push_back({kernel, {&step}});
  }

  std::vector<Stage> finish() { return std::move(stages_); }

 private:
  /// Whether all that one step stores is the other's first operand, row for row, and nothing else's.
  bool feeds(const plan::Step& from, const plan::Step& to) const {
    const plan::Access &store = from.stores[0], &operand = to.operands[0];
    return from.stores.size() == 1 && store.buffer == operand.buffer && readers_[store.buffer] == 1 &&
           is_temporary(store.buffer, schedule_) && covers(store, schedule_) && covers(operand, schedule_) &&
           from.results[0].shape.back() == operand.type.shape.back();
  }

  const plan::Schedule& schedule_;
  std::vector<int> readers_;
  int threads_;
  std::vector<Stage> stages_;
  std::vector<Chain::Link> links_;
  double gain_ = 0;
};

/// The buffer of each access that a stage makes. What passes between the steps of a chain is not among them.
std::vector<int> buffers_of(const Stage& stage) {
  std::vector<int> buffers;
  for (const plan::Step* step : stage.steps) {
    for (const plan::Access& access : std::span(step->operands).subspan(step == stage.steps[0] ? 0 : 1)) {
      buffers.push_back(access.buffer);
    }
    for (const plan::Access& access : step->extras) buffers.push_back(access.buffer);
  }
  for (const plan::Access& access : stage.steps.back()->stores) buffers.push_back(access.buffer);
  return buffers;
}

}  // namespace

void skip_copies(plan::Schedule& schedule) {
  const std::vector<int> readers = count_readers(schedule);
  std::vector<plan::Step*> copies(schedule.buffers.size());
  for (plan::Step& step : schedule.steps) {
    if (step.op) continue;
    for (plan::Access& extra : step.extras) {
      plan::Step* copy = copies[extra.buffer];
      if (copy == nullptr || !covers(extra, schedule)) continue;
      extra.buffer = copy->extras[0].buffer;
      extra.view = copy->extras[0].view;
      *copy = {};
    }
    const int buffer = step.stores[0].buffer;
    if (step.epilogue.is_identity() && step.stores.size() == 1 && readers[buffer] == 1 &&
        is_temporary(buffer, schedule) && covers(step.stores[0], schedule))
      copies[buffer] = &step;
  }
}

std::vector<Stage> make_stages(const plan::Schedule& schedule, const std::vector<Recipe>& recipes,
                               int threads) {
  Stager stager(schedule, threads);
  const auto has_elements = [](const plan::Access& store) { return product(store.type.shape) != 0; };
  for (std::size_t i = 0; i < recipes.size(); ++i) {
    if (std::ranges::any_of(schedule.steps[i].stores, has_elements))
      stager.add(schedule.steps[i], recipes[i]);
  }
  return stager.finish();
}

Layout lay_out(const plan::Schedule& schedule, const std::vector<Stage>& stages) {
  std::vector<int> last_uses(schedule.buffers.size());
  for (int now = 0; now < std::ssize(stages); ++now) {
    for (const int buffer : buffers_of(stages[now])) last_uses[buffer] = now;
  }

  std::vector<plan::Lifetime> blocks;
  std::vector<int> block_of(schedule.buffers.size(), -1);
  for (int now = 0; now < std::ssize(stages); ++now) {
    const std::vector<int> buffers = buffers_of(stages[now]);
    // A result that takes the place of its residual finds its lines in the cache.
    const std::optional<int> old = stages[now].kernel->reusable_buffer();
    if (old && block_of[*old] >= 0 && last_uses[*old] == now && std::ranges::count(buffers, *old) == 1 &&
        is_temporary(buffers.back(), schedule) && block_of[buffers.back()] < 0 &&
        covers(stages[now].steps.back()->stores[0], schedule)) {
      block_of[buffers.back()] = block_of[*old];
    }
    for (const int buffer : buffers) {
      if (!is_temporary(buffer, schedule)) continue;
      if (block_of[buffer] < 0) {
        block_of[buffer] = static_cast<int>(blocks.size());
        const auto count = static_cast<std::size_t>(schedule.buffers[buffer].count.value());
        blocks.push_back({count * size_of(schedule.buffers[buffer].dtype), now, now});
      }
      blocks[block_of[buffer]].last = now;
    }
  }

  const plan::Arena arena = plan::plan_arena(blocks);
  Layout layout{.bytes = arena.bytes};
  for (int buffer = 0; buffer < std::ssize(block_of); ++buffer) {
    if (block_of[buffer] >= 0) layout.offsets.emplace_back(buffer, arena.offsets[block_of[buffer]]);
  }
  return layout;
}

std::vector<int> count_readers(const plan::Schedule& schedule) {
  std::vector<int> readers(schedule.buffers.size());
  for (const plan::Step& step : schedule.steps) {
    for (const plan::Access& access : step.operands) ++readers[access.buffer];
    for (const plan::Access& access : step.extras) ++readers[access.buffer];
  }
  return readers;
}

}  // namespace tempra::cpu
