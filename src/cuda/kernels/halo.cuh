// Thin convolutions of stride 1 with mma.sync. The weights stay in shared memory, and each patch of the input
// is loaded once with its halo: a tap is only another address in it. A patch is 16 pixels wide, and each warp
// takes kTilesDown of its rows. With two stages the next patch arrives meanwhile.
#include "fragments.cuh"
#include "mma.cuh"
#include "permutation.cuh"

constexpr int kChunk = 16 / sizeof(Element), kPixelChunks = kChannels / kChunk,
              kWeightChunks = kTapsY * kTapsX * kPixelChunks;
constexpr int kPatchHeight = kWarpsDown * kTilesDown,
              kTileColumns = kThreads / 32 / kWarpsDown * kTilesAcross * 8;
constexpr int kHaloWidth = 16 + (kTapsX - 1) * kDilationX,
              kHaloHeight = kPatchHeight + (kTapsY - 1) * kDilationY;
// Odd multiples of 16, so that eight rows never share a bank.
constexpr int kPixelPitch = kPixelChunks * 16 + 16, kWeightPitch = kWeightChunks * 16 + 16;
constexpr int kLineBytes = kHaloWidth * kPixelPitch, kStagesAt = kTileColumns * kWeightPitch;
static_assert(kPixelChunks % 2 == 0 && kStagesAt + kStages * kHaloHeight * kLineBytes <= kSharedBytes);

struct Patch {
  int x, y;
  Index image;
};

TEMPRA_INLINE void load_patch(const Params& p, char* to, const Patch& patch) {
  const Axis down = axis(p, 0), across = axis(p, 1);
#pragma unroll 4
  for (u32 i = threadIdx.x; i < kHaloHeight * kHaloWidth * kPixelChunks; i += kThreads) {
    const u32 pixel = i / kPixelChunks, chunk = i % kPixelChunks;
    const int x = patch.x - across.pad + pixel % kHaloWidth, y = patch.y - down.pad + pixel / kHaloWidth;
    const Place from{Index(chunk * kChunk), 0, 0,
                     patch.image * image_pitch(p) + y * down.pitch + x * across.pitch};
    copy_chunk<A, Element>(p, to + pixel * kPixelPitch + chunk * 16, from,
                           u32(x) < u32(across.in) && u32(y) < u32(down.in) ? kChunk : 0);
  }
}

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

extern "C" __global__ void __launch_bounds__(kThreads) tempra_halo(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char shared[];
  begin_kernel(p.eager);
  constexpr int kAcross = ceil_div(kColumns, kTileColumns);
  const int first_column = blockIdx.x % kAcross * kTileColumns, warp = threadIdx.x / 32;
  const int warp_row = warp % kWarpsDown * kTilesDown, warp_column = warp / kWarpsDown * kTilesAcross * 8;
  for (u32 i = threadIdx.x; i < kTileColumns * kWeightChunks; i += kThreads) {
    const Place from{Index(i % kWeightChunks * kChunk),
                     first_column + column_in_slot(i / kWeightChunks, kRun)};
    copy_chunk<B, Element>(p, shared + i / kWeightChunks * kWeightPitch + i % kWeightChunks * 16, from,
                           from.row < kColumns ? kChunk : 0);
  }

  const int height = axis(p, 0).out, width = axis(p, 1).out;
  const u32 wide = ceil_div(width, 16), high = ceil_div(height, kPatchHeight),
            patches = images(p) * wide * high, stride = gridDim.x / kAcross;
  const auto patch_at = [&](u32 number) {
    return Patch{int(number % wide * 16), int(number / wide % high * kPatchHeight),
                 Index(number / wide / high)};
  };
  const auto stage = [&](u32 count) {
    return shared + kStagesAt + count % kStages * kHaloHeight * kLineBytes;
  };
  const auto request = [&](u32 number, u32 count) {
    if (number < patches) load_patch(p, stage(count), patch_at(number));
    commit_copies();
  };
  await_inputs();
  request(blockIdx.x / kAcross, 0);

  for (u32 number = blockIdx.x / kAcross, count = 0; number < patches; number += stride, ++count) {
    const Patch patch = patch_at(number);
    auto epilogue = start_epilogue<kFragments, 160>(p, [&](int f) {
      const Fragment fragment{f};
      const int x = patch.x + fragment.row(), y = patch.y + warp_row + fragment.tile(),
                column = first_column + warp_column + fragment.column();
      return Target{{column, (patch.image * height + lesser(y, height - 1)) * width + lesser(x, width - 1)},
                    kColumns % kTileColumns == 0 ? kRun : valid_columns<kRun>(column, kColumns),
                    x < width && y < height};
    });
    await_copies<0>();
    __syncthreads();
    if (kStages > 1) request(number + stride, count + 1);
    Sums sums = {};
    multiply(stage(count) + warp_row * kLineBytes, shared + warp_column * kWeightPitch, sums);
    if (kStages == 1) __syncthreads(), request(number + stride, 0);
    epilogue.run(p, [&](int f, float(&values)[kRun]) { Fragment{f}.read(sums, values); });
  }
}
