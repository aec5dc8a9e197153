// halo.cuh's patches where a pixel is a multiple of 32 bytes and the stride is 1. They are copied as they
// are.
#pragma once

constexpr int kPixelChunks = kChannels / kChunk, kWeightChunks = kTapsY * kTapsX * kPixelChunks;
// Odd multiples of 16, so that eight rows never share a bank.
constexpr int kPixelPitch = kPixelChunks * 16 + 16, kWeightPitch = kWeightChunks * 16 + 16;
constexpr int kLineBytes = kHaloWidth * kPixelPitch;
static_assert(kPixelChunks % 2 == 0 && kStrideX == 1);

struct Delivery {
  TEMPRA_INLINE void start(const Params& p, char* to, const Patch& patch) {
#pragma unroll 4
    for (u32 i = threadIdx.x; i < kHaloHeight * kHaloWidth * kPixelChunks; i += kThreads) {
      const u32 pixel = i / kPixelChunks, chunk = i % kPixelChunks;
      Place from{Index(chunk * kChunk)};
      const bool inside = patch.locate(p, pixel % kHaloWidth, pixel / kHaloWidth, from.shift);
      copy_chunk<A, Element>(p, to + pixel * kPixelPitch + chunk * 16, from, inside ? kChunk : 0);
    }
  }
  TEMPRA_INLINE void finish(char*) const {}
};

TEMPRA_INLINE void multiply(const char* halo, const char* weights, Sums& sums) {
#pragma unroll 1
  for (int y = 0; y < kTapsY; ++y) {
    FOR_UNROLLED (int i = 0; i < kTapsX * kPixelChunks; i += 2) {
      const char* a = halo + y * kDilationY * kLineBytes + i / kPixelChunks * kDilationX * kPixelPitch +
                      i % kPixelChunks * 16;
      multiply_tiles<Element, kPixelPitch, kLineBytes, kWeightPitch>(
          a, weights + (y * kTapsX * kPixelChunks + i) * 16, sums);
    }
  }
}
