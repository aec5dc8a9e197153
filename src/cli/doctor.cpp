#include "cli/command.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "cuda/backend.h"
#include "engine/device.h"
#include "tempra/engine.h"

namespace tempra::cli {
namespace {

std::string describe_driver() {
  const std::optional<std::string> reason = cuda::why_unavailable(0);
  if (!reason) return "for CUDA " + cuda::driver_version();
  return *reason + ". A GPU needs NVIDIA's driver 525 or later, and a container needs --gpus all.";
}

std::string describe_cache() {
  const std::filesystem::path folder = engine::cache_folder();
  if (folder.empty()) return "off. Set TEMPRA_CACHE_DIR to a folder to keep kernels between builds.";
  std::uintmax_t entries = 0, bytes = 0;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::uintmax_t size = entry.file_size(error);
    if (error) continue;
    ++entries;
    bytes += size;
  }
  return fmt::format("{} ({} entries, {})", folder.string(), entries, quantity_text(bytes, "B"));
}

class Doctor : public Command {
  std::vector<Option> options() override { return {}; }

  int run() override {
    Table table = {{"tempra", std::string(version())}};
    for (Device device; device.is_cpu() || !cuda::why_unavailable(device.index);) {
      table.push_back({engine::device_text(device), engine::make_backend(device, {})->description()});
      device = Device::cuda(device.is_cpu() ? 0 : device.index + 1);
    }
    table.push_back({"driver", describe_driver()});
    const std::optional<std::string> no_compiler = cuda::why_cannot_compile();
    table.push_back({"nvrtc", no_compiler ? *no_compiler : cuda::compiler_version()});
    table.push_back({"cache", describe_cache()});
    print_table(table, "ll");
    return 0;
  }
};

}  // namespace

std::unique_ptr<Command> doctor_command() { return std::make_unique<Doctor>(); }

}  // namespace tempra::cli
