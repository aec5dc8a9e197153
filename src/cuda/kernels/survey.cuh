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
  u32 present = 0, zeros = 0, unmasked = 0, anchors = 0;
  FOR_UNROLLED (int j = 0; j < 8; ++j) {
    const u32 bit = j < valid ? 1 << (threadIdx.x % 4 * 8 + j) : 0;
    present |= bit, zeros |= bias[j] == 0 ? bit : 0, unmasked |= bias[j] <= -1e30F ? 0 : bit;
    anchors |= bias[j] > -1e20F ? bit : 0;
  }
  const bool is_anchored = (__ballot_sync(~0U, anchors != 0) >> threadIdx.x % 32 / 8 * 8 & 0xFF) != 0;
  u32 bits = __syncthreads_and(zeros == present) ? kZero : 0;
  bits |= __syncthreads_and(unmasked == 0) ? kMasked : 0;
  bits |= __syncthreads_and(is_anchored) ? kAnchors : 0;
  bits |= __syncthreads_and(zeros == unmasked) ? kBinary : 0;
  if (threadIdx.x == 0) store_one<Squares>(p, square, bits);
  FOR_UNROLLED (int mask = 1; mask <= 2; ++mask) unmasked |= shuffle_xor(unmasked, mask);
  if (threadIdx.x % 4 == 0 && square.row * kSide + Index(threadIdx.x / 8) < queries(p))
    store_one<Unmasked>(p, {at.column / 32, at.row, at.batch}, unmasked);
}
