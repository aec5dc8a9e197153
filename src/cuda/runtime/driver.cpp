#include "cuda/runtime/driver.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>

#include "core/error.h"

namespace tempra::cuda {
namespace {

constexpr int kOldestDriver = 12000, kOldestArchitecture = 75;
std::atomic<bool> forked = false;

Driver open_driver() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) fail("no NVIDIA driver is installed (libcuda.so.1 was not found)");
  using Find = CUresult (*)(const char*, void**, int, cuuint64_t, CUdriverProcAddressQueryResult*);
  const auto find = reinterpret_cast<Find>(dlsym(library, "cuGetProcAddress_v2"));
  const auto resolve = [&](auto& function, const char* name) {
    void* address = nullptr;
    if (find == nullptr || find(name, &address, kOldestDriver, 0, nullptr) != CUDA_SUCCESS ||
        address == nullptr) {
      fail("the NVIDIA driver is too old: Tempra needs one for CUDA 12.0 or later");
    }
    function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(address);
  };
  Driver api{};
#define TEMPRA_RESOLVE(name) resolve(api.name, #name);
  TEMPRA_DRIVER_FUNCTIONS(TEMPRA_RESOLVE)
#undef TEMPRA_RESOLVE
  resolve(api.get_capture_info, "cuStreamGetCaptureInfo");
  resolve(api.set_capture_dependencies, "cuStreamUpdateCaptureDependencies");
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    const char* reason = "unknown error";
    api.cuGetErrorString(result, &reason);
    fail("the NVIDIA driver did not start: {}", reason);
  }
  api.cuDriverGetVersion(&api.version);
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return api;
}

// Errors are ignored: the context may have been destroyed by its owner, or the process may be ending.
template <class Destroy>
void release_in(CUcontext context, Destroy destroy) {
  if (forked || context == nullptr || driver().cuCtxPushCurrent(context) != CUDA_SUCCESS) return;
  destroy(driver());
  driver().cuCtxPopCurrent(&context);
}

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

const Driver& driver() {
  static const Driver api = open_driver();
  if (forked) fail("CUDA cannot be used after a fork. Start worker processes by spawning them.");
  return api;
}

void check(CUresult result, const char* doing) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = "unknown error";
  driver().cuGetErrorString(result, &reason);
  fail("the GPU failed while {}: {}", doing, reason);
}

Gpu describe_gpu(int index) {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "being counted");
  if (index < 0 || index >= count) fail("there is no GPU {}: this machine has {}", index, count);
  CUdevice device = 0;
  check(driver().cuDeviceGet(&device, index), "being opened");
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, which, device), "being described");
    return value;
  };
  char name[256] = {};
  check(driver().cuDeviceGetName(name, sizeof name - 1, device), "being described");
  Gpu gpu{name,
          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
          attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
          attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  if (gpu.architecture < kOldestArchitecture) {
    fail("the {} is sm_{}, and Tempra needs sm_{} or later", gpu.name, gpu.architecture, kOldestArchitecture);
  }
  gpu.overlaps_launches =
      gpu.architecture >= 90 && driver().version >= 12030;  // graphs have such edges from 12.3 on
  return gpu;
}

Context::Context(int index) : index(index), gpu(describe_gpu(index)) {
  CUdevice wanted = 0, current = 0;
  check(driver().cuDeviceGet(&wanted, index), "being opened");
  check(driver().cuCtxGetCurrent(&handle), "being opened");
  if (handle == nullptr || driver().cuCtxGetDevice(&current) != CUDA_SUCCESS || current != wanted) {
    // Never released: tensors may outlive every engine, and starting the context again takes long.
    check(driver().cuDevicePrimaryCtxRetain(&handle, wanted), "being opened");
  }
}

Current::Current(CUcontext context) {
  CUcontext current = nullptr;
  driver().cuCtxGetCurrent(&current);
  if (current == context) return;
  check(driver().cuCtxPushCurrent(context), "switching contexts");
  pushed_ = true;
}

Current::~Current() {  // NOLINT(bugprone-exception-escape): the driver is open
  CUcontext ours = nullptr;
  if (pushed_) driver().cuCtxPopCurrent(&ours);
}

Release::Release() { driver().cuCtxGetCurrent(&context); }

// clang-format off
void Release::operator()(CUstream stream) const { release_in(context, [&](auto& api) { api.cuStreamDestroy(stream); }); }
void Release::operator()(CUevent event) const { release_in(context, [&](auto& api) { api.cuEventDestroy(event); }); }
void Release::operator()(CUmodule module) const { release_in(context, [&](auto& api) { api.cuModuleUnload(module); }); }
void Release::operator()(CUgraph graph) const { release_in(context, [&](auto& api) { api.cuGraphDestroy(graph); }); }
void Release::operator()(CUgraphExec graph) const { release_in(context, [&](auto& api) { api.cuGraphExecDestroy(graph); }); }
void Release::operator()(std::byte* memory) const { release_in(context, [&](auto& api) { api.cuMemFree(address_of(memory)); }); }
void Release::operator()(char* memory) const { release_in(context, [&](auto& api) { api.cuMemFreeHost(memory); }); }
// clang-format on

Owned<CUstream> make_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "making a stream");
  return Owned<CUstream>(stream);
}

Owned<CUevent> make_event(bool timed) {
  CUevent event = nullptr;
  check(driver().cuEventCreate(&event, timed ? CU_EVENT_DEFAULT : CU_EVENT_DISABLE_TIMING),
        "making an event");
  return Owned<CUevent>(event);
}

DeviceMemory allocate_device(std::size_t bytes) {
  CUdeviceptr address = 0;
  const CUresult result = driver().cuMemAlloc(&address, std::max<std::size_t>(bytes, 1));
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    fail("the GPU is out of memory: {} MiB more are needed", (bytes >> 20) + 1);
  check(result, "allocating memory");
  return DeviceMemory(reinterpret_cast<std::byte*>(address));
}

PinnedMemory allocate_pinned(std::size_t bytes) {
  void* memory = nullptr;
  check(driver().cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), "pinning host memory");
  return PinnedMemory(static_cast<char*>(memory));
}

void copy_async(void* to, const void* from, std::size_t bytes, CUstream stream) {
  if (bytes > 0) check(driver().cuMemcpyAsync(address_of(to), address_of(from), bytes, stream), "copying");
}

void synchronize(CUstream stream) { check(driver().cuStreamSynchronize(stream), "running the model"); }

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check(driver().cuStreamIsCapturing(stream, &status), "examining a stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace tempra::cuda
