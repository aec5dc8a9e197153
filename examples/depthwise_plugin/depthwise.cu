// DepthwiseConv: filters each channel of x [N, C, H, W] with its own weights [C, 1, KH, KW], in fp16 with
// sums in fp32. Its attributes are `stride` and `padding`. A C++ compiler gives the CPU function, and nvcc
// the CUDA launch too.
#include <tempra/plugin.h>

#include "half.h"

#ifdef __CUDACC__
#define ON_BOTH __host__ __device__
#else
#define ON_BOTH
#endif

using namespace tempra::plugin;
using std::int64_t;

namespace {

void describe(Node& node) {
  const Type x = node.input(0), weights = node.input(1);
  for (const Type& input : {x, weights}) {
    if (input.type != TEMPRA_FLOAT16 || input.shape.size() != 4)
      throw std::invalid_argument("it takes float16 tensors of rank 4");
  }
  node.require_equal(weights.shape[0], x.shape[1], "there must be one filter for each channel");
  node.require_equal(weights.shape[1], 1, "each filter must read one channel");
  const auto stride = node.attribute<int64_t>("stride", 1), padding = node.attribute<int64_t>("padding", 0);
  if (stride < 1 || padding < 0) throw std::invalid_argument("the stride or the padding is too small");
  const auto length = [&](int axis) {
    return (x.shape[axis] + Dim(padding) * 2 - weights.shape[axis]) / stride + 1;
  };
  node.add_output({TEMPRA_FLOAT16, {x.shape[0], x.shape[1], length(2), length(3)}});
}

struct Convolution {
  explicit Convolution(const Call& call)
      : x(static_cast<const Half*>(call.input(0).data)),
        weights(static_cast<const Half*>(call.input(1).data)),
        y(static_cast<Half*>(call.output(0).data)),
        count(call.output(0).size()),
        channels(call.input(0).dim(1)),
        in{call.input(0).dim(2), call.input(0).dim(3)},
        taps{call.input(1).dim(2), call.input(1).dim(3)},
        out{call.output(0).dim(2), call.output(0).dim(3)},
        stride(call.attribute<int64_t>("stride", 1)),
        padding(call.attribute<int64_t>("padding", 0)) {}

  /// Writes element `i` of the output.
  ON_BOTH void operator()(int64_t i) const {
    const int64_t plane = i / (out.rows * out.columns);
    const int64_t top = i / out.columns % out.rows * stride - padding,
                  left = i % out.columns * stride - padding;
    const Half* filter = weights + plane % channels * taps.rows * taps.columns;
    float sum = 0;
    for (int64_t row = top; row < top + taps.rows; ++row) {
      for (int64_t column = left; column < left + taps.columns; ++column, ++filter) {
        if (row < 0 || row >= in.rows || column < 0 || column >= in.columns) continue;
        sum += static_cast<float>(*filter) *
               static_cast<float>(x[(plane * in.rows + row) * in.columns + column]);
      }
    }
    y[i] = Half(sum);
  }

  struct Extent {
    int64_t rows, columns;
  };
  const Half *x, *weights;
  Half* y;
  int64_t count, channels;
  Extent in, taps, out;
  int64_t stride, padding;
};

void run_on_cpu(const Call& call) {
  const Convolution convolution(call);
  for (int64_t i = 0; i < convolution.count; ++i) convolution(i);
}

#ifdef __CUDACC__
__global__ void convolve(Convolution convolution) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < convolution.count) convolution(i);
}

void run_on_cuda(const Call& call) {
  const Convolution convolution(call);
  convolve<<<(convolution.count + 255) / 256, 256, 0, static_cast<cudaStream_t>(call.stream())>>>(
      convolution);
  if (const cudaError_t error = cudaGetLastError()) throw std::runtime_error(cudaGetErrorString(error));
}
#else
constexpr std::nullptr_t run_on_cuda = nullptr;
#endif

}  // namespace

TEMPRA_PLUGIN(library) { library.add_kernel("DepthwiseConv", describe, run_on_cpu, run_on_cuda); }
