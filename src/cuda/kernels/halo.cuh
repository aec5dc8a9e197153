// Thin convolutions with mma.sync. The weights stay in shared memory, and each patch of the input is loaded
// once with its halo: a tap is only another address in it. A patch is 16 pixels wide, and each warp takes
// kTilesDown of its rows. With two stages the next patch arrives meanwhile. If a pool follows, patches
// overlap as its windows do. Otherwise the pool's constants are those of a window of one tap.
#include "fragments.cuh"
#include "mma.cuh"
#include "permutation.cuh"

constexpr int kChunk = 16 / sizeof(Element), kPatchHeight = kWarpsDown * kTilesDown;
constexpr int kTileColumns = kThreads / 32 / kWarpsDown * kTilesAcross * 8;
constexpr int kHaloWidth = 15 * kStrideX + (kTapsX - 1) * kDilationX + 1;
constexpr int kHaloHeight = (kPatchHeight - 1) * kStrideY + (kTapsY - 1) * kDilationY + 1;

// The pixels of the final result that a patch makes.
constexpr int kMadeAcross = (16 - kPoolTapsX) / kPoolStrideX + 1,
              kMadeDown = (kPatchHeight - kPoolTapsY) / kPoolStrideY + 1;

struct Patch {
  int x, y;
  Index image;

  // Gives the offset of a pixel of the halo, and whether the input has that pixel.
  TEMPRA_INLINE bool locate(const Params& p, int right, int below, Index& offset) const {
    const Axis down = axis(p, 0), across = axis(p, 1);
    const int in_x = x * kStrideX - across.pad + right, in_y = y * kStrideY - down.pad + below;
    offset = image * image_pitch(p) + in_y * down.pitch + in_x * across.pitch;
    return u32(in_x) < u32(across.in) && u32(in_y) < u32(down.in);
  }
};

#if TEMPRA_NARROW
#include "halo_narrow.cuh"
#else
#include "halo_wide.cuh"
#endif

#if TEMPRA_POOLS
#include "halo_pool.cuh"
#else
constexpr int kKeptBytes = 0;
#endif

constexpr int kStagesAt = kTileColumns * kWeightPitch,
              kKeptAt = kStagesAt + kStages * kHaloHeight * kLineBytes;
static_assert(kKeptAt + kKeptBytes <= kSharedBytes);

extern "C" __global__ void __launch_bounds__(kThreads, kResident)
    tempra_halo(const __grid_constant__ Params p) {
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

  const u32 height = axis(p, 0).out, width = axis(p, 1).out;
  const u32 wide = ceil_div(made_width(p), kMadeAcross), high = ceil_div(made_height(p), kMadeDown),
            patches = images(p) * wide * high, stride = gridDim.x / kAcross;
  const auto patch_at = [&](u32 place) {
    const u32 number = in_order(p, place, patches);
    return Patch{int(number % wide * kMadeAcross * kPoolStrideX) - kPoolPadX,
                 int(number / wide % high * kMadeDown * kPoolStrideY) - kPoolPadY,
                 Index(number / wide / high)};
  };
  const auto stage = [&](u32 count) {
    return shared + kStagesAt + count % kStages * kHaloHeight * kLineBytes;
  };
  Delivery delivery;
  const auto request = [&](u32 number, u32 count) {
    if (number < patches) delivery.start(p, stage(count), patch_at(number));
    commit_copies();
  };
  await_inputs();
  request(blockIdx.x / kAcross, 0);

  for (u32 number = blockIdx.x / kAcross, count = 0; number < patches; number += stride, ++count) {
    const Patch patch = patch_at(number);
    auto epilogue = start_epilogue<kFragments, 160>(p, [&](int f) {
      const Fragment fragment{f};
      const u32 x = patch.x + fragment.row(), y = patch.y + warp_row + fragment.tile();
      const int column = first_column + warp_column + fragment.column();
      return Target{{column, (patch.image * int(height) + int(lesser(y, height - 1))) * int(width) +
                                 int(lesser(x, width - 1))},
                    kColumns % kTileColumns == 0 ? kRun : valid_columns<kRun>(column, kColumns),
                    !TEMPRA_POOLS && x < width && y < height};
    });
    delivery.finish(stage(count));
    await_copies<0>();
    __syncthreads();
    if (kStages > 1) request(number + stride, count + 1);
    Sums sums = {};
    multiply(stage(count) + warp_row * kStrideY * kLineBytes, shared + warp_column * kWeightPitch, sums);
    if (kStages == 1) __syncthreads(), request(number + stride, 0);
    const auto read = [&](int f, float (&values)[kRun]) { Fragment{f}.read(sums, values); };
#if TEMPRA_POOLS
    epilogue.run(p, read, [&](int f, const Kept<kRun>& results) {
      const Fragment fragment{f};
      const int x = fragment.row(), y = warp_row + fragment.tile();
      kept_at<kRun>(shared + kKeptAt, x, y, warp_column + fragment.column()) =
          u32(patch.x + x) < width && u32(patch.y + y) < height ? results : pool_padding<kRun>();
    });
    __syncthreads();
    pool_patch(p, shared + kKeptAt, patch, first_column);
#else
    epilogue.run(p, read);
#endif
  }
}
