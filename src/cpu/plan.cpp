#include "cpu/plan.h"

#include "core/error.h"
#include "core/trace.h"
#include "cpu/stages.h"
#include "plan/layers.h"

namespace tempra::cpu {
namespace {

using Kind = plan::Buffer::Kind;

class Plan final : public plan::Plan {
 public:
  Plan(plan::Schedule schedule, const std::vector<Recipe>& recipes, Queue& queue)
      : schedule_(std::move(schedule)),
        queue_(queue),
        stages_(make_stages(schedule_, recipes, queue.team().size())),
        layout_(lay_out(schedule_, stages_)),
        addresses_(constant_addresses(schedule_)) {
    for (int i = 0; i < std::ssize(schedule_.buffers); ++i) {
      if (schedule_.buffers[i].kind == Kind::Input || schedule_.buffers[i].kind == Kind::Output)
        ends_.push_back(i);
    }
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
      const TraceRange range(layers[i].name);
      layers[i].milliseconds = queue_.time([&] { run_stage(stages_[i], call); });
    }
    return layers;
  }

 private:
  Call bind(std::span<void* const> inputs, std::span<void* const> outputs) {
    // Another plan may have moved the arena.
    if (auto* base = queue_.arena().reserve<std::byte>(static_cast<Index>(layout_.bytes)); base != base_) {
      base_ = base;
      for (const auto& [buffer, offset] : layout_.offsets) addresses_[buffer] = base + offset;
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
      plan::add_tensors(layer, *step, schedule_.buffers, {});
    }
    return layer;
  }

  plan::Schedule schedule_;
  Queue& queue_;
  std::vector<Stage> stages_;
  Layout layout_;
  std::vector<void*> addresses_;
  std::vector<int> ends_;
  std::byte* base_ = nullptr;
};

}  // namespace

std::unique_ptr<plan::Plan> make_plan(plan::Schedule schedule, const std::vector<Recipe>& recipes,
                                      Queue& queue) {
  skip_copies(schedule);
  return std::make_unique<Plan>(std::move(schedule), recipes, queue);
}

std::vector<void*> constant_addresses(const plan::Schedule& schedule) {
  std::vector<void*> addresses;
  for (const plan::Buffer& buffer : schedule.buffers) {
    addresses.push_back(buffer.kind == Kind::Constant ? buffer.constant.data() : nullptr);
  }
  return addresses;
}

}  // namespace tempra::cpu
