#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cuda/generate/kernel.h"
#include "cuda/runtime/driver.h"
#include "plan/backend.h"

namespace tempra::cuda {

struct Module {
  Owned<CUmodule> handle;
  CUfunction function = nullptr;
};

/// Turns sources into loaded kernels, through the cache.
class Modules {
 public:
  Modules(const Gpu& gpu, const plan::BackendOptions& options) : gpu_(gpu), options_(options) {}

  /// Compiles, in parallel, those that the cache lacks. It needs no GPU.
  void compile(const std::vector<const Kernel*>& kernels);
  /// Marks a kernel as one that the engine file needs.
  void keep(const Kernel& kernel);
  /// Needs a current context. Equal sources share a module.
  std::shared_ptr<const Module> load(const Kernel& kernel);

 private:
  std::string key_for(const Kernel& kernel) const;

  const Gpu& gpu_;
  const plan::BackendOptions& options_;
  std::map<std::string, std::weak_ptr<const Module>> loaded_;
};

}  // namespace tempra::cuda
