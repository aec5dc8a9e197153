#pragma once

#include <memory>
#include <optional>
#include <string>

#include "plan/backend.h"

namespace tempra::cuda {

/// Why GPU number `index` cannot be used, or nothing if it can.
std::optional<std::string> why_unavailable(int index);
/// Why kernels cannot be compiled and how to mend that, or nothing if they can. An engine with a full cache
/// runs without.
std::optional<std::string> why_cannot_compile();

/// The CUDA release that the driver supports, and that of NVRTC, as in "12.6". Each throws if it is missing.
std::string driver_version();
std::string compiler_version();

std::unique_ptr<plan::Backend> make_backend(int index, plan::BackendOptions options);

/// A back end that only compiles, for a GPU of this architecture (90 is sm_90) that need not be there. Its
/// programs cannot run.
std::unique_ptr<plan::Backend> make_offline_backend(int architecture, plan::BackendOptions options);

}  // namespace tempra::cuda
