// Rearranges weights into the form that a kernel reads. All sizes are arguments, so one kernel serves a whole
// model. A thread writes one element, which is zero where it is padding or joins two groups.
#include "pack_request.h"
#include "permutation.cuh"
#include "prelude.cuh"
#include "thirds.cuh"

using tempra::cuda::PackRequest;

TEMPRA_INLINE float read(const PackRequest& p, u64 element) {
  i64 offset = 0;
  for (int axis = p.rank - 1; axis >= 0; element /= p.shape[axis--])
    offset += i64(element % p.shape[axis]) * p.strides[axis];
  if (p.from_type == PackRequest::kHalf) return widen(reinterpret_cast<const Half*>(p.from)[offset]);
  if (p.from_type == PackRequest::kBFloat) return widen(reinterpret_cast<const BFloat*>(p.from)[offset]);
  return reinterpret_cast<const float*>(p.from)[offset];
}

extern "C" __global__ void tempra_pack(const PackRequest p) {
  const u64 i = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= u64(p.padded_rows * p.padded_depth)) return;
  i64 row = i / p.padded_depth, k = i % p.padded_depth;
  if (p.layout == PackRequest::kByDepth) row = i % p.padded_rows, k = i / p.padded_rows;
  if (p.layout == PackRequest::kSwizzled) {
    const u32 line = p.to_type == PackRequest::kHalf || p.to_type == PackRequest::kBFloat ? 64 : 32,
              slot = i / line % p.padded_rows;
    row = column_in_slot(slot, p.run);
    k = i / line / p.padded_rows * line + (i % line ^ slot % 8 * (line / 8));
  }
  if (p.layout == PackRequest::kThirds) {
    row = column_in_slot(i / 768 * 8 % p.padded_rows + i / 32 % 8, p.run);
    k = i / 96 / p.padded_rows * 32 + depth_in_thirds(i % 32 ^ i / 64 % 4 * 8);
  }
  const i64 tap = k / p.padded_channels,
            channel = k % p.padded_channels - row / p.group_rows % p.merged_groups * p.channels;
  const bool exists = row < p.rows && tap < p.taps && channel >= 0 && channel < p.channels;
  float value = exists ? read(p, (row * p.taps + tap) * p.channels + channel) : 0;
  if (p.layout == PackRequest::kThirds) value = __uint_as_float(thirds_of(value, 0).words[i / 256 % 3] << 16);
#if __CUDA_ARCH__ >= 800
  if (p.to_type == PackRequest::kTF32)
    asm("{.reg .b32 t; cvt.rna.tf32.f32 t, %0; mov.b32 %0, t;}" : "+f"(value));
#endif
  if (p.to_type == PackRequest::kHalf) {
    reinterpret_cast<Half*>(p.to)[i] = narrow<Half>(value);
  } else if (p.to_type == PackRequest::kBFloat) {
    reinterpret_cast<BFloat*>(p.to)[i] = narrow<BFloat>(value);
  } else {
    reinterpret_cast<float*>(p.to)[i] = value;
  }
}
