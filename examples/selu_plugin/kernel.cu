// mySelu as a kernel. A C++ compiler gives the CPU function, and nvcc the CUDA launch too.
#include <tempra/plugin.h>

#include <cmath>

using namespace tempra::plugin;

namespace {

struct Selu {
  explicit Selu(const Call& call)
      : alpha(call.attribute("alpha", 1.67326319F)), gamma(call.attribute("gamma", 1.05070102F)) {}

#ifdef __CUDACC__
  __host__ __device__
#endif
      float operator()(float x) const {
    return gamma * (x > 0 ? x : alpha * expm1f(x));
  }

  float alpha, gamma;
};

void describe(Node& node) {
  if (node.input(0).type != TEMPRA_FLOAT32) throw std::invalid_argument("it takes only float32");
  node.add_output(node.input(0));
}

void run_on_cpu(const Call& call) {
  const float* x = call.input(0).values<float>();
  std::transform(x, x + call.input(0).size(), call.output(0).values<float>(), Selu(call));
}

#ifdef __CUDACC__
__global__ void apply(Selu selu, const float* x, float* y, std::int64_t count) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = selu(x[i]);
}

void run_on_cuda(const Call& call) {
  const std::int64_t count = call.input(0).size();
  apply<<<(count + 255) / 256, 256, 0, static_cast<cudaStream_t>(call.stream())>>>(
      Selu(call), call.input(0).values<float>(), call.output(0).values<float>(), count);
  if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}
#else
constexpr std::nullptr_t run_on_cuda = nullptr;
#endif

}  // namespace

TEMPRA_PLUGIN(library) { library.add_kernel("mySelu", describe, run_on_cpu, run_on_cuda); }
