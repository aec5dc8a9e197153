#include "cuda/runtime/modules.h"

#include <sched.h>

#include <atomic>
#include <future>

#include "cuda/runtime/nvrtc.h"

namespace tempra::cuda {
namespace {

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

std::string Modules::key_for(const Kernel& kernel) const {
  return plan::Cache::key_for(describe_compilation(gpu_.architecture) + kernel.source);
}

void Modules::compile(const std::vector<const Kernel*>& kernels) {
  std::map<std::string, const Kernel*> distinct;
  for (const Kernel* kernel : kernels) distinct.emplace(key_for(*kernel), kernel);
  std::vector<std::pair<std::string, const Kernel*>> missing;
  for (const auto& entry : distinct) {
    if (!options_.cache->find(entry.first)) missing.emplace_back(entry);
  }
  if (missing.empty()) return;
  open_nvrtc();

  std::atomic<std::size_t> next = 0, done = 0;
  const auto work = [&](bool reports) {
    try {
      for (std::size_t i = next++; i < missing.size(); i = next++, ++done) {
        if (reports && options_.progress) options_.progress("compiling kernels", done, missing.size());
        options_.cache->store(missing[i].first, cuda::compile(missing[i].second->source, gpu_.architecture));
      }
    } catch (...) {
      next = missing.size();
      throw;
    }
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min(usable_cores(), missing.size()))
    others.push_back(std::async(std::launch::async, work, false));
  work(true);
  for (std::future<void>& other : others) other.get();
  if (options_.progress) options_.progress("compiling kernels", missing.size(), missing.size());
}

void Modules::keep(const Kernel& kernel) {
  compile({&kernel});
  options_.cache->keep(key_for(kernel));
}

std::shared_ptr<const Module> Modules::load(const Kernel& kernel) {
  const std::string key = key_for(kernel);
  if (std::shared_ptr<const Module> module = loaded_[key].lock()) return module;
  compile({&kernel});
  const std::optional<std::string> cubin = options_.cache->find(key);
  CUmodule handle = nullptr;
  check(driver().cuModuleLoadData(&handle, cubin->data()), "loading a kernel");
  auto module = std::make_shared<Module>(Module{Owned<CUmodule>(handle)});
  check(driver().cuModuleGetFunction(&module->function, handle, kernel.entry.c_str()), "loading a kernel");
  const auto set = [&](CUfunction_attribute attribute, int value) {
    check(driver().cuFuncSetAttribute(module->function, attribute, value), "reserving shared memory");
  };
  set(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, kernel.shared_bytes);
  // Kernels overlap on a multiprocessor only if they divide its memory between cache and shared alike.
  if (gpu_.overlaps_launches) set(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100);
  loaded_[key] = module;
  return module;
}

}  // namespace tempra::cuda
