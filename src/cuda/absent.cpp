// The back end of a build that found no CUDA headers.
#include "core/error.h"
#include "cuda/backend.h"

namespace tempra::cuda {
namespace {

constexpr const char* kReason =
    "this build of Tempra has no CUDA back end, since cuda.h and nvrtc.h were not found when it was made";

}  // namespace

std::optional<std::string> why_unavailable(int /*index*/) { return kReason; }
std::optional<std::string> why_cannot_compile() { return kReason; }
std::string driver_version() { unsupported("{}", kReason); }
std::string compiler_version() { unsupported("{}", kReason); }

std::unique_ptr<plan::Backend> make_backend(int /*index*/, plan::BackendOptions /*options*/) {
  unsupported("{}", kReason);
}

std::unique_ptr<plan::Backend> make_offline_backend(int /*architecture*/, plan::BackendOptions /*options*/) {
  unsupported("{}", kReason);
}

}  // namespace tempra::cuda
