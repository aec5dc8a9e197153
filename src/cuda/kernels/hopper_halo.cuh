// Thin convolutions of stride 1 on Hopper. The weights stay in shared memory, and each patch of the input is
// loaded once with its halo: a tap is only another address in it. Each warpgroup works alone on patches 8
// pixels wide and kTilesDown times 8 high, with kStages of them in flight, so one's epilogue hides behind the
// others' products.
#include "hopper_tile.cuh"

constexpr int kGroups = kThreads / 128, kPatchHeight = kTilesDown * 8,
              kAcross = ceil_div(kColumns, kTileColumns);
constexpr int kTaps = First::kBlocks / First::kBlocksPerTap, kTapsY = kTaps / First::kTapsX;
constexpr int kHaloWidth = 8 + (First::kTapsX - 1) * First::kDilationX,
              kHaloHeight = kPatchHeight + (kTapsY - 1) * First::kDilationY;
constexpr int kHaloBytes = kHaloWidth * kHaloHeight * kRowBytes,
              kHaloPitch = ceil_div(kHaloBytes, 1024) * 1024;
constexpr int kStageBytes = First::kBlocksPerTap * kHaloPitch, kStagesAt = First::kBlocks * kWeightBytes;
constexpr int kBarriersAt = kStagesAt + kGroups * kStages * kStageBytes;
static_assert(kBarriersAt + (kGroups * kStages + 1) * 8 <= kSharedBytes);

TEMPRA_INLINE void multiply(u32 halo, u32 weights, Sums& sums) {
  begin_products();
#pragma unroll(First::kBlocks <= 18 ? kTapsY : 1)
  for (int y = 0; y < kTapsY; ++y) {
    const u64 a =
        moved(describe(halo, kHaloWidth * kRowBytes), y * First::kDilationY * kHaloWidth * kRowBytes);
    const u64 b = moved(describe(weights), y * First::kTapsX * First::kBlocksPerTap * kWeightBytes);
    FOR_UNROLLED (int i = 0; i < First::kTapsX * First::kBlocksPerTap; ++i) {
      const int shift =
          i / First::kBlocksPerTap * First::kDilationX * kRowBytes + i % First::kBlocksPerTap * kHaloPitch;
      FOR_UNROLLED (int k = 0; k < kSlices; ++k) {
        FOR_UNROLLED (int m = 0; m < kTilesDown; ++m) {
          wgmma(sums[m], moved(a, shift + m * 8 * kHaloWidth * kRowBytes + 32 * k),
                moved(b, i * kWeightBytes + 32 * k), y + i + k > 0);
        }
      }
    }
  }
  commit_products();
  await_products<0>();
  settle(sums);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    tempra_hopper_halo(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) char memory[];
  begin_kernel(p.eager);
  const u32 shared = shared_address(memory);
  const int warp = uniform_warp(), group = warp / 4, first_column = blockIdx.x % kAcross * kTileColumns;
  const Barrier weights_ready{shared + kBarriersAt}, full = weights_ready[1 + group * kStages];
  if (threadIdx.x == 0) {
    prefetch_map(First::map(p));
    for (int i = 0; i <= kGroups * kStages; ++i) weights_ready[i].init(1);
    publish_barriers();
    weights_ready.arrive_expecting(kStagesAt);
    for (int i = 0; i < First::kBlocks; ++i) {
      copy_bytes(shared + i * kWeightBytes,
                 First::weights(p) + (i * kPaddedColumns + first_column) * kRowBytes, kWeightBytes,
                 weights_ready);
    }
  }
  __syncthreads();

  const u32 width = First::width(p), height = First::height(p), wide = ceil_div(width, 8),
            high = ceil_div(height, kPatchHeight);
  const int patches = int(quotient(rows(p), Index(width) * height)) * wide * high;
  const int blocks = gridDim.x / kAcross, stride = blocks * kGroups,
            first = group * blocks + blockIdx.x / kAcross;
  const auto corner_of = [&](u32 place) {
    const u32 patch = in_order(p, place, patches);
    return Pixel{int(patch % wide * 8), int(patch / wide % high * kPatchHeight), int(patch / wide / high)};
  };
  const auto halo = [&](int stage) { return shared + kStagesAt + (group * kStages + stage) * kStageBytes; };
  const auto request = [&](int patch, int stage) {
    if (threadIdx.x % 128 != 0 || patch >= patches) return;
    const Pixel at = corner_of(patch);
    full[stage].arrive_expecting(First::kBlocksPerTap * kHaloBytes);
    FOR_UNROLLED (int i = 0; i < First::kBlocksPerTap; ++i) {
      const int channel = first_column / First::kGroupColumns * First::kGroupChannels + i * kRowElements;
      copy_patch(halo(stage) + i * kHaloPitch, First::map(p), channel,
                 {at.x - First::kPadX, at.y - First::kPadY, at.image}, full[stage]);
    }
  };
  await_inputs();
  FOR_UNROLLED (int stage = 0; stage < kStages; ++stage) request(first + stage * stride, stage);
  __syncwarp();
  weights_ready.await(0);

  u32 count = 0;
  for (int patch = first; patch < patches; patch += stride, ++count) {
    const Pixel at = corner_of(patch);
    auto epilogue = start_epilogue<kFragments>(p, [&](int f) {
      const Fragment fragment{f};
      const u32 x = at.x + fragment.row() % 8,
                y = at.y + fragment.tile() * 8 + warp % 4 * 2 + fragment.half();
      const Index column = first_column + fragment.column();
      return Target{
          {column, Index((at.image * height + lesser(y, height - 1)) * width + lesser(x, width - 1))},
          valid_in_tile(column),
          x < width && y < height};
    });
    const int stage = count % kStages;
    Sums sums;
    full[stage].await(count / kStages & 1);
    multiply(halo(stage), shared, sums);
    if (patch + kStages * stride < patches) {
      asm volatile("bar.sync %0, 128;" ::"r"(1 + group) : "memory");
      request(patch + kStages * stride, stage);
      __syncwarp();
    }
    epilogue.run(p, [&](int f, float (&values)[kRun]) { Fragment{f}.read(sums, values); });
  }
}
