#include "cuda/runtime/nvrtc.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "core/error.h"
#include "cuda/backend.h"
#include "plan/cache.h"

namespace tempra::cuda {
namespace {

namespace fs = std::filesystem;

// clang-format off
#define TEMPRA_NVRTC_FUNCTIONS(X) \
  X(nvrtcVersion) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetProgramLogSize) \
  X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
// clang-format on

struct Nvrtc {
#define TEMPRA_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TEMPRA_NVRTC_FUNCTIONS(TEMPRA_DECLARE)
#undef TEMPRA_DECLARE
  int major, minor;
};

fs::path file_with(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

// The empty path stands for the loader's own search.
std::vector<fs::path> folders() {
  if (const char* chosen = std::getenv("TEMPRA_NVRTC_DIR")) return {chosen};
  // In a wheel this library is in site-packages/tempra/lib, beside NVIDIA's wheels.
  const fs::path packages = file_with(reinterpret_cast<const void*>(&folders)).parent_path() / "../..";
  std::vector<fs::path> list{packages / "nvidia/cu13/lib", packages / "nvidia/cuda_nvrtc/lib", {}};
  if (const char* home = std::getenv("CUDA_HOME")) list.push_back(fs::path(home) / "lib64");
  list.emplace_back("/usr/local/cuda/lib64");
  return list;
}

// A driver runs the code of its own major version and of earlier ones.
bool driver_takes(int major) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  const auto ask =
      library == nullptr ? nullptr : reinterpret_cast<int (*)(int*)>(dlsym(library, "cuDriverGetVersion"));
  int version = 0;
  return ask == nullptr || ask(&version) != 0 || version >= major * 1000;
}

Nvrtc bind(void* library) {
  Nvrtc api{};
#define TEMPRA_RESOLVE(name)                                              \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(library, #name)); \
  if (api.name == nullptr) fail("the NVRTC library lacks {}", #name);
  TEMPRA_NVRTC_FUNCTIONS(TEMPRA_RESOLVE)
#undef TEMPRA_RESOLVE
  api.nvrtcVersion(&api.major, &api.minor);
  // NVRTC asks for its builtins by name alone, and a wheel's folder is on no search path.
  const fs::path folder = file_with(reinterpret_cast<const void*>(api.nvrtcVersion)).parent_path();
  dlopen((folder / fmt::format("libnvrtc-builtins.so.{}.{}", api.major, api.minor)).c_str(), RTLD_NOW);
  return api;
}

const Nvrtc& nvrtc() {
  static const Nvrtc api = [] {
    for (const fs::path& folder : folders()) {
      for (const int major : {13, 12}) {
        if (!driver_takes(major)) continue;
        if (void* library = dlopen((folder / fmt::format("libnvrtc.so.{}", major)).c_str(), RTLD_NOW))
          return bind(library);
      }
    }
    fail(
        "GPU kernels must be compiled, but no NVRTC that suits the driver was found. Install it with "
        "`pip install {}` or with the CUDA toolkit, or name its folder in TEMPRA_NVRTC_DIR.",
        driver_takes(13) ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12");
  }();
  return api;
}

std::vector<std::string> flags_for(int architecture) {
  return {fmt::format("-arch=sm_{}{}", architecture, architecture == 90 ? "a" : ""), "-std=c++17",
          "-default-device", "-w"};
}

}  // namespace

void open_nvrtc() { nvrtc(); }

std::string compiler_version() { return fmt::format("{}.{}", nvrtc().major, nvrtc().minor); }

std::string describe_compilation(int architecture) {
  static const std::string digest = [] {
    std::string all;
    for (const Header& header : kernel_headers()) all += header.text;
    return plan::Cache::key_for(all);
  }();
  std::string text = digest;
  for (const std::string& flag : flags_for(architecture)) text += " " + flag;
  return text;
}

std::string compile(const std::string& source, int architecture) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> names, texts, options;
  for (const Header& header : kernel_headers()) names.push_back(header.name), texts.push_back(header.text);
  const std::vector<std::string> flags = flags_for(architecture);
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  if (api.major * 100 + api.minor >= 1204) options.push_back("--minimal");  // only saves time

  nvrtcProgram program = nullptr;
  ensure(api.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                texts.data(), names.data()) == NVRTC_SUCCESS,
         "NVRTC did not start");
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> cleanup(&program,
                                                                                 api.nvrtcDestroyProgram);
  const bool compiled =
      api.nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data()) == NVRTC_SUCCESS;
  std::size_t size = 0;
  (compiled ? api.nvrtcGetCUBINSize : api.nvrtcGetProgramLogSize)(program, &size);
  std::string result(size, '\0');
  (compiled ? api.nvrtcGetCUBIN : api.nvrtcGetProgramLog)(program, result.data());
  if (!compiled)
    fail("NVRTC {}.{} could not compile a kernel for sm_{}:\n{}", api.major, api.minor, architecture,
         result.c_str());
  return result;
}

}  // namespace tempra::cuda
