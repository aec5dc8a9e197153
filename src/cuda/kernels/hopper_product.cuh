// Conv and MatMul with packed weights as an implicit product on Hopper. One warp feeds a ring of stages by
// TMA. A team of kGroups warpgroups multiplies a tile; two teams take turns, so that one's epilogue hides
// behind the other's products. The depth is that of the Term First and then, if it has any blocks, of Second.
// With two kResults, Second instead has other weights for the same input, and gives the second. A cluster
// either splits the depth kSplit ways, or is a pair of tiles that share their loads of weights.
#include "hopper_tile.cuh"
#if TEMPRA_THIRDS
#include "hopper_thirds.cuh"
#endif

constexpr int kTileRows = kGroups * kTilesDown * 64, kTeamWarps = kGroups * 4,
              kMathWarps = kTeams * kTeamWarps;
constexpr int kInputBytes = kTileRows * kRowBytes, kStageBytes = kInputBytes + kResults * kWeightBytes;
constexpr int kBlocks = (First::kBlocks + Second::kBlocks) / kResults,
              kAcross = ceil_div(kColumns, kTileColumns);
constexpr int kCluster = kSplit * kPair;
// When the depth is split, one warp's fragment is a parcel, and the parcels are dealt out among the blocks.
constexpr int kParcels = kFragments * kTeamWarps, kParcelBytes = 32 * kValues * 4,
              kOwnParcels = ceil_div(kParcels, kSplit);
constexpr int kParcelsAt = kStages * kStageBytes,
              kBarriersAt = kParcelsAt + (kSplit > 1 ? kOwnParcels * kSplit * kParcelBytes : 0);
static_assert(kBarriersAt + (2 * kStages + 3) * 8 <= kSharedBytes && (kSplit == 1 || kTeams * kPair == 1));

struct Block {
  u32 shared;
  int rank, first_step, steps;
  int first_tile, tile_stride, tiles;
  int first_row, row_step;

  TEMPRA_INLINE Barrier full() const { return {shared + kBarriersAt}; }
  TEMPRA_INLINE Barrier empty() const { return full()[kStages]; }
  TEMPRA_INLINE Barrier turn() const { return full()[2 * kStages]; }
  TEMPRA_INLINE Barrier delivered() const { return full()[2 * kStages + 2]; }
  TEMPRA_INLINE int row_of(int tile) const { return first_row + int(u32(tile) / kAcross) * row_step; }
  TEMPRA_INLINE int column_of(int tile) const { return u32(tile) % kAcross * kTileColumns; }
};

template <class Term>
TEMPRA_INLINE Pixel corner_of(const Params& p, u32 row) {
  const u32 width = Term::width(p), height = Term::height(p);
  return {int(row % width) * Term::kStrideX - Term::kPadX,
          int(row / width % height) * Term::kStrideY - Term::kPadY, int(row / width / height)};
}

template <class Term>
TEMPRA_INLINE void load_input(const Params& p, u32 to, u32 block, int row, int column, Pixel corner,
                              Barrier done) {
  const u32 tap = block / Term::kBlocksPerTap;
  const int channel =
      column / Term::kGroupColumns * Term::kGroupChannels + block % Term::kBlocksPerTap * kRowElements;
  if constexpr (Term::kSlides) {
    copy_tap(to, Term::map(p), channel, corner, tap % Term::kTapsX * Term::kDilationX,
             tap / Term::kTapsX * Term::kDilationY, done);
  } else {
    copy_rows(to, Term::map(p), channel, row, done);
  }
}

TEMPRA_INLINE bool is_of_first(int step) { return kBlocks == First::kBlocks || step < First::kBlocks; }

TEMPRA_INLINE void load_weights(const Params& p, const Block& block, int stage, int step, int column) {
  const i64 offset =
      (i64(is_of_first(step) ? step : step - First::kBlocks) * kPaddedColumns + column) * kColumnBytes;
  block.full()[stage].arrive_expecting(kStageBytes);
  FOR_UNROLLED (int result = 0; result < kResults; ++result) {
    const char* from = (result == 0 && is_of_first(step) ? First::weights(p) : Second::weights(p)) + offset;
    const u32 to = block.shared + stage * kStageBytes + kInputBytes + result * kWeightBytes;
    if (kPair == 1) {
      copy_bytes(to, from, kWeightBytes, block.full()[stage]);
    } else {
      const int half = block.rank * kWeightBytes / 2;
      copy_bytes_to_pair(to + half, from + half, kWeightBytes / 2, block.full()[stage]);
    }
  }
}

TEMPRA_INLINE void produce(const Params& p, const Block& block) {
  const int early = lesser(block.steps, kStages);
  for (int step = 0; step < early; ++step)
    load_weights(p, block, step, block.first_step + step, block.column_of(block.first_tile));
  Slot<kStages> slot(0);
  for (int tile = block.first_tile; tile < block.tiles; tile += block.tile_stride) {
    const int row = block.row_of(tile), column = block.column_of(tile);
    const Pixel first = corner_of<First>(p, row), second = corner_of<Second>(p, row);
    if (tile == block.first_tile) await_inputs();
#pragma unroll 2
    for (int i = 0; i < block.steps; ++i, slot.advance()) {
      const int step = block.first_step + i;
      if (tile != block.first_tile || i >= early) {
        block.empty()[slot.stage].await(slot.parity ^ 1);
        load_weights(p, block, slot.stage, step, column);
      }
      const u32 to = block.shared + slot.stage * kStageBytes;
      if (is_of_first(step)) {
        load_input<First>(p, to, step, row, column, first, block.full()[slot.stage]);
      } else {
        load_input<Second>(p, to, step - First::kBlocks, row, column, second, block.full()[slot.stage]);
      }
    }
    if (!kPersistent) break;
  }
}

TEMPRA_INLINE void release(const Block& block, int stage) {
  const int lane = threadIdx.x % 32;
  if (kPair > 1 && lane < kPair) block.empty()[stage].arrive_in(lane);
  if (kPair == 1 && lane == 0 && (kPersistent || block.steps > kStages)) block.empty()[stage].arrive();
}

// The block's tile number `count`.
#if TEMPRA_THIRDS
TEMPRA_INLINE void multiply(const Block& block, const char* shared, int count, int warp, Sums& sums) {
  static_assert(kTeams == 1 && kTilesDown == 1);
  Slot<kStages> slot(count * block.steps);
  const auto load = [&](Thirds& input) {
    block.full()[slot.stage].await(slot.parity);
    input.load_from(shared + slot.stage * kStageBytes + warp * 16 * kRowBytes);
  };
  // The next step's input is cut meanwhile. Copying it would let the compiler use registers that are in
  // flight.
  const auto take_step = [&](Thirds& input, Thirds& next, bool is_last) {
    const int stage = slot.stage;
    Sums more;
    input.start_products(block.shared + stage * kStageBytes + kInputBytes, more[0]);
    slot.advance();
    if (!is_last) load(next);
    input.end_products();
    settle(more);
    release(block, stage);
    FOR_UNROLLED (int i = 0; i < sizeof(Sums) / 4; ++i) sums[0][i] += more[0][i];
  };
  Thirds even, odd;
  load(even);
  FOR_UNROLLED (float& sum : sums[0]) sum = 0;
#pragma unroll 1
  for (int step = 2; step <= block.steps; step += 2) {
    take_step(even, odd, false);
    take_step(odd, even, step == block.steps);
  }
  if (block.steps % 2 != 0) take_step(even, odd, true);
}
#else
TEMPRA_INLINE void multiply(const Block& block, const char*, int count, int warp, Sums& sums) {
  const int team = count % kTeams;
  if (kTeams > 1 && count > 0) block.turn()[team].await((count - 1) / 2 & 1);
  const u64 input = describe(block.shared + warp / 4 * kTilesDown * 64 * kRowBytes),
            weights = describe(block.shared + kInputBytes);
  Slot<kStages> slot(count * block.steps);
  int previous = 0;
#pragma unroll 1
  for (int step = 0; step < block.steps; ++step, slot.advance()) {
    const u64 a = moved(input, slot.stage * kStageBytes), b = moved(weights, slot.stage * kStageBytes);
    block.full()[slot.stage].await(slot.parity);
    begin_products();
    FOR_UNROLLED (int k = 0; k < kSlices; ++k) {
      FOR_UNROLLED (int m = 0; m < kTilesDown; ++m)
        wgmma(sums[m], moved(a, m * 64 * kRowBytes + 32 * k), moved(b, 32 * k), step > 0 || k > 0);
    }
    commit_products();
    await_products<1>();
    if (step > 0) release(block, previous);
    previous = slot.stage;
  }
  if (kTeams > 1 && threadIdx.x % 32 == 0) block.turn()[team ^ 1].arrive();
  await_products<0>();
  settle(sums);
  release(block, previous);
}
#endif

// Sends each fragment to the block that finishes it.
TEMPRA_INLINE void deliver(const Block& block, int warp, const Sums& sums) {
  FOR_UNROLLED (int f = 0; f < kFragments; ++f) {
    const u32 parcel = f * kTeamWarps + warp, owner = parcel % kSplit;
    const u32 to =
        in_block(block.shared + kParcelsAt + (parcel / kSplit * kSplit + block.rank) * kParcelBytes +
                     threadIdx.x % 32 * 16,
                 owner);
    float values[kValues];
    Fragment{f}.read(sums, values);
    FOR_UNROLLED (int j = 0; j + 3 < kValues; j += 4) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::
              "r"(to + j * 128),
          "f"(values[j]), "f"(values[j + 1]), "f"(values[j + 2]), "f"(values[j + 3]),
          "r"(in_block(block.delivered().address, owner))
          : "memory");
    }
  }
}

TEMPRA_INLINE void consume(const Params& p, const Block& block, const char* shared, int team, int warp) {
  // Whether the products leave no registers for loading the extras meanwhile.
  constexpr bool kCrowded = TEMPRA_THIRDS && sizeof(Sums) > 128;
  await_inputs();
  for (int count = team, tile = block.first_tile + team * block.tile_stride; tile < block.tiles;
       count += kTeams, tile += kTeams * block.tile_stride) {
    const auto target = [&](Fragment fragment, int of_warp, bool wanted) {
      const Index row = block.row_of(tile) + (of_warp / 4 * kTilesDown + fragment.tile()) * 64 +
                        of_warp % 4 * 16 + fragment.row();
      const Index column = block.column_of(tile) + fragment.column();
      return Target{{column, lesser(row, rows(p) - 1)}, valid_in_tile(column), wanted && row < rows(p)};
    };
    Sums sums;
    if constexpr (kSplit == 1) {
      if (kCrowded) multiply(block, shared, count, warp, sums);
      auto epilogue = start_epilogue<kFragments>(p, [&](int f) { return target({f}, warp, true); });
      if (!kCrowded) multiply(block, shared, count, warp, sums);
      epilogue.run(p, [&](int f, float (&values)[kValues]) { Fragment{f}.read(sums, values); });
    } else {
      if (kCrowded) multiply(block, shared, count, warp, sums);
      auto epilogue = start_epilogue<ceil_div(kOwnParcels, kTeamWarps)>(p, [&](int i) {
        const int parcel = (i * kTeamWarps + warp) * kSplit + block.rank;
        return target({lesser(parcel / kTeamWarps, kFragments - 1)}, parcel % kTeamWarps, parcel < kParcels);
      });
      if (!kCrowded) multiply(block, shared, count, warp, sums);
      deliver(block, warp, sums);
      block.delivered().await(0);
      epilogue.run(p, [&](int i, float (&values)[kValues]) {
        const char* parcels = shared + kParcelsAt +
                              lesser(i * kTeamWarps + warp, kOwnParcels - 1) * kSplit * kParcelBytes +
                              threadIdx.x % 32 * 16;
        FOR_UNROLLED (int j = 0; j + 3 < kValues; j += 4) {
          FOR_UNROLLED (int from = 0; from < kSplit; ++from) {
            const auto part =
                *reinterpret_cast<const Vec<float, 4>*>(parcels + from * kParcelBytes + j * 128);
            FOR_UNROLLED (int e = 0; e < 4; ++e)
              values[j + e] = from == 0 ? part[e] : values[j + e] + part[e];
          }
        }
      });
    }
    if (!kPersistent) break;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) TEMPRA_CLUSTER
    tempra_hopper_product(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) char shared[];
  begin_kernel(p.eager);
  const int warp = uniform_warp(), rank = blockIdx.x % kCluster, part = rank % kSplit;
  const int first_step = part * kBlocks / kSplit,
            steps = kBlocks % kSplit == 0 ? kBlocks / kSplit : (part + 1) * kBlocks / kSplit - first_step;
  const int down = int(ceil_div(rows(p), kTileRows * kPair));
  const Block block{shared_address(shared),
                    rank,
                    first_step,
                    steps,
                    int(blockIdx.x / kCluster),
                    int(gridDim.x / kCluster),
                    down * kAcross,
                    (int(in_order(p, 0, down)) * kPair + rank % kPair) * kTileRows,
                    (p.backwards ? -kPair : kPair) * kTileRows};
  if (threadIdx.x == kMathWarps * 32) {
    prefetch_map(First::map(p));
    if (kBlocks > First::kBlocks) prefetch_map(Second::map(p));
    for (int stage = 0; stage < kStages; ++stage)
      block.full()[stage].init(1), block.empty()[stage].init(kTeamWarps * kPair);
    if (kTeams > 1) block.turn()[0].init(kTeamWarps), block.turn()[1].init(kTeamWarps);
    if (kSplit > 1)
      block.delivered().init(1),
          block.delivered().arrive_expecting(ceil_div(kParcels - rank, kSplit) * kSplit * kParcelBytes);
    publish_barriers();
  }
  __syncwarp();
  kCluster > 1 ? sync_cluster() : __syncthreads();

  // Large tiles need more registers than an even share, and get those of a whole producing warpgroup.
  constexpr bool kMovesRegisters = kThreads == kMathWarps * 32 + 128;
  if (warp >= kMathWarps) {
    if (kMovesRegisters) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x == kMathWarps * 32) produce(p, block);
    __syncwarp();
    if (kPair > 1) sync_cluster();
  } else {
    if (kMovesRegisters) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume(p, block, shared, warp / kTeamWarps, warp % kTeamWarps);
    if (kPair > 1) sync_cluster();  // the other block may still arrive on this one's barriers
  }
}
