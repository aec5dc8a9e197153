#include "engine/device.h"

#include <charconv>
#include <cstdlib>

#include "core/error.h"
#include "cpu/backend.h"
#include "cuda/backend.h"

namespace tempra::engine {
namespace {

// Whether the kernel has NVIDIA's driver, and the user has not hidden its GPUs.
bool has_visible_gpu() {
  std::error_code error;
  return std::filesystem::exists("/dev/nvidiactl", error) && std::getenv("CUDA_VISIBLE_DEVICES") == nullptr;
}

Device best_device(std::optional<Device::Kind> built_for, std::vector<std::string>& notes) {
  if (built_for == Device::Kind::Cpu) return {};
  const std::optional<std::string> unusable = cuda::why_unavailable(0);
  // A saved engine brings its kernels, so only a build needs the compiler.
  const std::optional<std::string> reason = unusable || built_for ? unusable : cuda::why_cannot_compile();
  if (!reason) return Device::cuda();
  if (built_for) {
    notes.push_back("the engine was built for a GPU, but runs on the CPU: " + *reason);
  } else if (!unusable || has_visible_gpu()) {
    notes.push_back("there is a GPU, but the engine runs on the CPU: " + *reason);
  }
  return {};
}

}  // namespace

Device parse_device(std::string_view text) {
  if (text == "cpu") return {};
  if (text == "cuda") return Device::cuda();
  if (constexpr std::string_view kPrefix = "cuda:"; text.starts_with(kPrefix)) {
    int index = -1;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data() + kPrefix.size(), end, index).ptr == end && index >= 0) {
      return Device::cuda(index);
    }
  }
  fail("\"{}\" is not a device. Use auto, cpu, cuda or cuda:N.", text);
}

Device choose_device(const std::string& request, std::optional<Device::Kind> built_for,
                     std::vector<std::string>& notes) {
  if (request == "auto") return best_device(built_for, notes);
  const Device device = parse_device(request);
  if (device.is_cpu()) return device;
  if (const std::optional<std::string> reason = cuda::why_unavailable(device.index)) {
    unsupported("cannot use the device {}: {}", request, *reason);
  }
  return device;
}

std::unique_ptr<plan::Backend> make_backend(Device device, plan::BackendOptions options) {
  constexpr int kMostThreads = 1024;
  if (options.threads < 0 || options.threads > kMostThreads) {
    fail("the number of threads cannot be {}. It goes from 0, for all, to {}.", options.threads,
         kMostThreads);
  }
  return device.is_cpu() ? cpu::make_backend(std::move(options))
                         : cuda::make_backend(device.index, std::move(options));
}

std::filesystem::path cache_folder() {
  using std::filesystem::path;
  if (const char* chosen = std::getenv("TEMPRA_CACHE_DIR")) return chosen;
  if (const char* xdg = std::getenv("XDG_CACHE_HOME"); xdg && *xdg == '/') return path(xdg) / "tempra";
  if (const char* home = std::getenv("HOME"); home && *home == '/') return path(home) / ".cache" / "tempra";
  return {};
}

std::string device_text(Device device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.index);
}

}  // namespace tempra::engine
