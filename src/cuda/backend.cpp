#include "cuda/backend.h"

#include <cstdlib>
#include <sstream>

#include "core/error.h"
#include "cuda/compiler.h"
#include "cuda/runtime/nvrtc.h"

namespace tempra::cuda {
namespace {

// Kernels are generated, so they take any view.
class Abilities final : public plan::Abilities {
 public:
  bool reads(const ir::Op&, int, const plan::View&) const override { return true; }
  bool widens_on_load() const override { return true; }

  bool takes_epilogue(const ir::Op& op) const override {
    return !ir::Node{op}.is<ir::Scatter, ir::Cumulate, ir::TopK, ir::Recurrent, ir::Suppress>();
  }

  // These may walk their result in another order, which needs its axes.
  bool epilogue_takes(const ir::Op& op, const ir::Type& result, const plan::View& view) const override {
    return !ir::Node{op}.is<ir::Normalize, ir::Softmax>() || view.reshaped(result.shape).has_value();
  }
};

void apply_switches(Gpu& gpu) {
  const char* text = std::getenv("TEMPRA_CUDA");
  std::istringstream list(text == nullptr ? "" : text);
  for (std::string word; std::getline(list, word, ',');) {
    if (word == "portable") {
      gpu.portable = true;
    } else if (word == "serial") {
      gpu.overlaps_launches = false;
    } else if (word == "log") {
      gpu.logs = true;
    } else if (word == "exhaustive") {
      gpu.exhaustive = true;
    } else if (!word.empty()) {
      fail(
          "TEMPRA_CUDA has the unknown switch \"{}\". The switches are portable, serial, log and exhaustive.",
          word);
    }
  }
}

class Backend final : public plan::Backend {
 public:
  Backend(std::optional<Context> context, Gpu gpu, plan::BackendOptions options)
      : context_(std::move(context)), gpu_(std::move(gpu)), options_(std::move(options)) {
    apply_switches(gpu_);
    if (context_) context_->gpu = gpu_;
  }

  Device device() const override { return Device::cuda(context_ ? context_->index : 0); }
  std::string description() const override { return fmt::format("{} (sm_{})", gpu_.name, gpu_.architecture); }
  const plan::Abilities& abilities() const override { return abilities_; }

  passes::Target target() const override {
    constexpr auto kTakes = [](std::int64_t key, std::int64_t value, Precision) {
      return std::min(key, value) > 8 && std::max(key, value) <= 128;
    };
    constexpr auto kTakesOnTuring = [](std::int64_t key, std::int64_t value, Precision precision) {
      return (precision == Precision::FP16 || precision == Precision::FP32) &&
             decltype(kTakes){}(key, value, precision);
    };
    return {gpu_.architecture >= 80 ? +kTakes : +kTakesOnTuring, true};
  }

  std::unique_ptr<plan::Program> compile(plan::Schedule schedule, const std::vector<Sizes>& tuned) override {
    return compile_program(schedule, tuned, gpu_, context_ ? &*context_ : nullptr, names_, options_);
  }

  std::unique_ptr<plan::Queue> make_queue() override {
    if (!context_) fail("this back end only compiles");
    return std::make_unique<Queue>(*context_, names_);
  }

 private:
  std::optional<Context> context_;
  Gpu gpu_;
  plan::BackendOptions options_;
  Abilities abilities_;
  FaultNames names_;
};

template <class Attempt>
std::optional<std::string> why_not(Attempt attempt) try {
  attempt();
  return std::nullopt;
} catch (const Error& error) {
  return error.what();
}

}  // namespace

std::optional<std::string> why_unavailable(int index) {
  return why_not([=] { describe_gpu(index); });
}

std::optional<std::string> why_cannot_compile() { return why_not(open_nvrtc); }

std::string driver_version() {
  return fmt::format("{}.{}", driver().version / 1000, driver().version % 1000 / 10);
}

std::unique_ptr<plan::Backend> make_backend(int index, plan::BackendOptions options) {
  const Context context(index);
  return std::make_unique<Backend>(context, context.gpu, std::move(options));
}

std::unique_ptr<plan::Backend> make_offline_backend(int architecture, plan::BackendOptions options) {
  Gpu gpu{"an absent GPU", architecture};
  if (architecture != 90 && architecture != 100) gpu.shared_bytes = (architecture == 75 ? 64 : 99) * 1024;
  return std::make_unique<Backend>(std::nullopt, std::move(gpu), std::move(options));
}

}  // namespace tempra::cuda
