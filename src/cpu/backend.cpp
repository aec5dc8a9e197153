#include "cpu/backend.h"

#include <cstdlib>

#include "core/error.h"
#include "cpu/program.h"
#include "cpu/queue.h"
#include "cpu/select.h"

namespace tempra::cpu {
namespace {

class Backend final : public plan::Backend {
 public:
  explicit Backend(plan::BackendOptions options)
      : options_(std::move(options)), pool_(options_.threads > 0 ? options_.threads : available_threads()) {}

  Device device() const override { return {}; }

  std::string description() const override {
    return fmt::format("CPU ({}, {} thread{})", simd::machine().name, pool_.size(),
                       pool_.size() == 1 ? "" : "s");
  }

  passes::Target target() const override {
    return {.takes_attention = [](std::int64_t, std::int64_t, Precision) { return true; },
            .merges_thin_heads = true};
  }

  const plan::Abilities& abilities() const override { return kernel_abilities(); }

  std::unique_ptr<plan::Program> compile(plan::Schedule schedule, const std::vector<Sizes>& tuned) override {
    return std::make_unique<Program>(std::move(schedule), tuned.empty() ? Sizes() : tuned[0], pool_,
                                     options_);
  }

  std::unique_ptr<plan::Queue> make_queue() override { return std::make_unique<Queue>(pool_); }

 private:
  plan::BackendOptions options_;
  ThreadPool pool_;
};

/// Packed weights suit one instruction set, so the choice is made once for the process.
void apply_instruction_limit() {
  [[maybe_unused]] static const bool applied = [] {
    const char* limit = std::getenv("TEMPRA_CPU_ISA");
    if (limit != nullptr && *limit != '\0') simd::limit_to(limit);
    return true;
  }();
}

}  // namespace

std::unique_ptr<plan::Backend> make_backend(plan::BackendOptions options) {
  apply_instruction_limit();
  return std::make_unique<Backend>(std::move(options));
}

}  // namespace tempra::cpu
