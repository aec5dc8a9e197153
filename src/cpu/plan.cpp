#include "cpu/plan.h"

#include "core/error.h"
#include "cpu/chain.h"
#include "plan/arena.h"

namespace tempra::cpu {
namespace {

using Kind = plan::Buffer::Kind;

/// A kernel, and the steps that it does.
struct Stage {
  std::shared_ptr<const Kernel> kernel;
  std::vector<const plan::Step*> steps;
};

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
           schedule_.buffers[store.buffer].kind == Kind::Temporary && covers(store, schedule_) &&
           covers(operand, schedule_) && from.results[0].shape.back() == operand.type.shape.back();
  }

  const plan::Schedule& schedule_;
  std::vector<int> readers_;
  int threads_;
  std::vector<Stage> stages_;
  std::vector<Chain::Link> links_;
  double gain_ = 0;
};

class Plan final : public plan::Plan {
 public:
  Plan(plan::Schedule schedule, const std::vector<Recipe>& recipes, Queue& queue)
      : schedule_(std::move(schedule)), queue_(queue), addresses_(constant_addresses(schedule_)) {
    Stager stager(schedule_, queue.team().size());
    const auto has_elements = [](const plan::Access& store) { return product(store.type.shape) != 0; };
    for (std::size_t i = 0; i < recipes.size(); ++i) {
      const plan::Step& step = schedule_.steps[i];
      if (std::ranges::any_of(step.stores, has_elements)) stager.add(step, recipes[i]);
    }
    stages_ = stager.finish();
    place_buffers();
  }

  void run(std::span<void* const> inputs, std::span<void* const> outputs) override {
    const Call call = bind(inputs, outputs);
    for (const Stage& stage : stages_) run_stage(stage, call);
  }

  std::vector<plan::Layer> profile(std::span<void* const> inputs, std::span<void* const> outputs) override {
    const Call call = bind(inputs, outputs);
    // Describing comes first, so that the workers are as awake as in a real run.
    std::vector<plan::Layer> layers;
    for (const Stage& stage : stages_) layers.push_back(describe(stage));
    for (std::size_t i = 0; i < stages_.size(); ++i) {
      layers[i].milliseconds = queue_.time([&] { run_stage(stages_[i], call); });
    }
    return layers;
  }

 private:
  void place_buffers() {
    std::vector<plan::Lifetime> lifetimes;
    std::vector<int> numbers(schedule_.buffers.size(), -1);
    const auto touch = [&](const plan::Access& access, int now) {
      const plan::Buffer& buffer = schedule_.buffers[access.buffer];
      int& number = numbers[access.buffer];
      if (buffer.kind != Kind::Temporary) return;
      if (number < 0) {
        number = static_cast<int>(lifetimes.size());
        lifetimes.push_back(
            {static_cast<std::size_t>(buffer.count.value()) * size_of(buffer.dtype), now, now});
        temporaries_.push_back(access.buffer);
      }
      lifetimes[number].last = now;
    };
    for (int now = 0; now < std::ssize(stages_); ++now) {
      const std::vector<const plan::Step*>& steps = stages_[now].steps;
      for (const plan::Step* step : steps) {
        // What passes between the steps of a chain has no place here.
        for (const plan::Access& access : std::span(step->operands).subspan(step == steps[0] ? 0 : 1))
          touch(access, now);
        for (const plan::Access& access : step->extras) touch(access, now);
      }
      for (const plan::Access& access : steps.back()->stores) touch(access, now);
    }
    arena_ = plan::plan_arena(lifetimes);
    for (int i = 0; i < std::ssize(schedule_.buffers); ++i) {
      if (schedule_.buffers[i].kind == Kind::Input || schedule_.buffers[i].kind == Kind::Output)
        ends_.push_back(i);
    }
  }

  Call bind(std::span<void* const> inputs, std::span<void* const> outputs) {
    // Another plan may have moved the arena.
    if (auto* base = queue_.arena().reserve<std::byte>(static_cast<Index>(arena_.bytes)); base != base_) {
      base_ = base;
      for (std::size_t i = 0; i < temporaries_.size(); ++i)
        addresses_[temporaries_[i]] = base + arena_.offsets[i];
    }
    for (const int end : ends_) {
      const plan::Buffer& buffer = schedule_.buffers[end];
      addresses_[end] = (buffer.kind == Kind::Input ? inputs : outputs)[buffer.position];
    }
    return {addresses_.data(), queue_.team()};
  }

  static void run_stage(const Stage& stage, const Call& call) {
    try {
      stage.kernel->run(call);
    } catch (const Error& error) {
      const std::vector<std::string>& origins = stage.steps[0]->origins;
      if (origins.empty()) throw;
      fail("node \"{}\": {}", origins[0], error.what());
    }
  }

  plan::Layer describe(const Stage& stage) const {
    plan::Layer layer{.kernel = stage.kernel->name()};
    for (const plan::Step* step : stage.steps) {
      layer.name += (layer.name.empty() ? "" : " + ") + plan::name_of(*step);
      layer.flops += plan::flops_of(*step, {});
      layer.bytes += plan::bytes_of(*step, schedule_, {});
    }
    return layer;
  }

  plan::Schedule schedule_;
  Queue& queue_;
  std::vector<Stage> stages_;
  std::vector<void*> addresses_;
  std::vector<int> temporaries_, ends_;
  plan::Arena arena_;
  std::byte* base_ = nullptr;
};

}  // namespace

std::unique_ptr<plan::Plan> make_plan(plan::Schedule schedule, const std::vector<Recipe>& recipes,
                                      Queue& queue) {
  return std::make_unique<Plan>(std::move(schedule), recipes, queue);
}

std::vector<void*> constant_addresses(const plan::Schedule& schedule) {
  std::vector<void*> addresses;
  for (const plan::Buffer& buffer : schedule.buffers) {
    addresses.push_back(buffer.kind == Kind::Constant ? buffer.constant.data() : nullptr);
  }
  return addresses;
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
