// Classifies the squares of an attention mask, a block for each. Eight threads share a query.
#include "mask_survey.h"

using namespace tempra::cuda::survey;
static_assert(kThreads == kSide * 8 && kSide == 8 * 8);

extern "C" __global__ void __launch_bounds__(kThreads) tempra_survey(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  const Index across = ceil_div(keys(p), kSide), down = ceil_div(queries(p), kSide);
  const Index line = quotient(blockIdx.x, across);
  const Place square{modulo(blockIdx.x, across), modulo(line, down), quotient(line, down)};
  const Place at{square.column * kSide + Index(threadIdx.x % 8 * 8),
                 lesser(square.row * kSide + Index(threadIdx.x / 8), queries(p) - 1), square.batch};
  const int valid = valid_columns<8>(at.column, keys(p));
  await_inputs();
  const auto bias = fetch<Bias, 8>(p, at, valid);
  bool zero = true, masked = true, anchors = false;
  FOR_UNROLLED (int j = 0; j < 8; ++j) {
    if (j < valid) zero &= bias[j] == 0, masked &= bias[j] <= -1e30F, anchors |= bias[j] > -1e20F;
  }
  anchors = (__ballot_sync(~0U, anchors) >> threadIdx.x % 32 / 8 * 8 & 0xFF) != 0;
  zero = __syncthreads_and(zero), masked = __syncthreads_and(masked), anchors = __syncthreads_and(anchors);
  if (threadIdx.x == 0) store_one<Survey>(p, square, zero * kZero | masked * kMasked | anchors * kAnchors);
}
