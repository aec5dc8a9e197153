#include "core/trace.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace tempra {
namespace {

nvtxDomainHandle_t domain() {
  static const nvtxDomainHandle_t handle = nvtxDomainCreateA("Tempra");
  return handle;
}

}  // namespace

TraceRange::TraceRange(const char* name) {
  nvtxEventAttributes_t event{.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  nvtxDomainRangePushEx(domain(), &event);
}

TraceRange::~TraceRange() { nvtxDomainRangePop(domain()); }

}  // namespace tempra

#else

tempra::TraceRange::TraceRange(const char* /*name*/) {}
tempra::TraceRange::~TraceRange() = default;

#endif
