#pragma once

#include <cuda.h>

#include <cstddef>
#include <memory>
#include <string>

#include "cuda/gpu.h"

namespace tempra::cuda {

// clang-format off
#define TEMPRA_DRIVER_FUNCTIONS(X) \
  X(cuInit) X(cuDriverGetVersion) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
  X(cuDeviceGetAttribute) X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxGetDevice) X(cuCtxPushCurrent) \
  X(cuCtxPopCurrent) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemcpyAsync) \
  X(cuMemsetD8Async) X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent) \
  X(cuStreamIsCapturing) X(cuStreamBeginCapture) X(cuStreamEndCapture) X(cuEventCreate) X(cuEventDestroy) \
  X(cuEventRecord) X(cuEventSynchronize) X(cuEventElapsedTime) X(cuModuleLoadData) X(cuModuleUnload) \
  X(cuModuleGetFunction) X(cuFuncSetAttribute) X(cuLaunchKernelEx) X(cuGraphInstantiateWithFlags) \
  X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams) \
  X(cuTensorMapEncodeTiled) X(cuTensorMapEncodeIm2col)
// clang-format on

/// The driver's functions as CUDA 12.0 had them, found at run time.
struct Driver {
#define TEMPRA_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TEMPRA_DRIVER_FUNCTIONS(TEMPRA_DECLARE)
#undef TEMPRA_DECLARE
  // Later headers declare these two with more arguments.
  CUresult (*get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*, const CUgraphNode**,
                               std::size_t*);
  CUresult (*set_capture_dependencies)(CUstream, CUgraphNode*, std::size_t, unsigned);
  int version;
};

/// Throws, saying why, if there is no usable driver.
const Driver& driver();

void check(CUresult result, const char* doing);

/// A GPU, and the context in which Tempra uses it: the calling thread's if that is on this GPU, and otherwise
/// the primary one.
struct Context {
  explicit Context(int index);

  int index;
  Gpu gpu;
  CUcontext handle = nullptr;
};

/// Describes a GPU without making a context on it. Throws if Tempra cannot use it.
Gpu describe_gpu(int index);

/// Makes a context current while it lives.
class Current {
 public:
  explicit Current(CUcontext context);
  Current(const Current&) = delete;
  ~Current();

 private:
  bool pushed_ = false;
};

/// Releases what the driver made, in the context that was current when this was.
struct Release {
  Release();
  void operator()(CUstream stream) const;
  void operator()(CUevent event) const;
  void operator()(CUmodule module) const;
  void operator()(CUgraph graph) const;
  void operator()(CUgraphExec graph) const;
  void operator()(std::byte* device_memory) const;
  void operator()(char* pinned_memory) const;

  CUcontext context = nullptr;
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;
using DeviceMemory = Owned<std::byte*>;
using PinnedMemory = Owned<char*>;

// These need a current context.
Owned<CUstream> make_stream();
Owned<CUevent> make_event(bool timed = false);
DeviceMemory allocate_device(std::size_t bytes);
/// Kernels can use it too, at the same address.
PinnedMemory allocate_pinned(std::size_t bytes);
void copy_async(void* to, const void* from, std::size_t bytes, CUstream stream);
void synchronize(CUstream stream);
bool is_capturing(CUstream stream);

}  // namespace tempra::cuda
