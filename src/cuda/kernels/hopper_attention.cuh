// Attention on Hopper. A warpgroup takes 64 queries, and a block's kGroups of them share a ring of keys and
// values, so one's softmax hides behind the others' products. The last warp to leave a stage refills it.
#include "hopper.cuh"
#include "mask_survey.h"
#include "running_softmax.cuh"

namespace survey = tempra::cuda::survey;

constexpr int kGroups = kThreads / 128, kQueries = kGroups * 64;
constexpr int kKeyBlocks = ceil_div(kKeyLength, kRowElements),
              kValueBlocks = ceil_div(kValueLength, kRowElements);
constexpr int kValueTiles = ceil_div(kValueLength, 8);
constexpr int kQueryBytes = kQueries * kRowBytes, kTileBytes = kKeys * kRowBytes;
constexpr int kStagesAt = kKeyBlocks * kQueryBytes, kStageBytes = (kKeyBlocks + kValueBlocks) * kTileBytes;
constexpr int kBarriersAt = kStagesAt + kStages * kStageBytes, kCountersAt = kBarriersAt + (kStages + 1) * 8;
static_assert(kCountersAt + kStages * 4 <= kSharedBytes && survey::kSide == 64);

struct Task {
  Index first_query, batch;

  // Under a causal mask the last queries have the most work, so they start first. A section is few enough
  // heads for their keys to stay in the cache.
  TEMPRA_INLINE explicit Task(const Params& p) {
    constexpr int kSection = 32;
    const Index down = ceil_div(queries(p), kQueries), number = block_number(p);
    const Index first = quotient(number, kSection * down) * kSection,
                within = modulo(number, kSection * down);
    const Index heads = lesser<Index>(kSection, batches(p) - first);
    batch = first + modulo(within, heads);
    first_query = (down - 1 - quotient(within, heads)) * kQueries;
  }

  TEMPRA_INLINE u32 square(const Params& p, int group, Index column) const {
    const Index row = lesser<Index>(first_query / 64 + group, (queries(p) - 1) / 64);
    return load<Squares>(p, {lesser<Index>(column, (keys(p) - 1) / 64), row, batch});
  }

  // What holds for all of a warpgroup's squares in a step.
  TEMPRA_INLINE u32 squares_in(const Params& p, int group, int step) const {
    u32 bits = kSurveyed ? ~0U : 0;
    FOR_UNROLLED (int i = 0; kSurveyed && i < kKeys / 64; ++i)
      bits &= square(p, group, Index(step) * (kKeys / 64) + i);
    return bits;
  }
};

// A step's mask as bits, which are far fewer to load than its floats.
class MaskBits {
 public:
  TEMPRA_INLINE void fetch_from(const Params& p, int step, Index query, Index batch) {
    FOR_UNROLLED (int i = 0; i < kKeys / 32; ++i) {
      const Index square = lesser<Index>(Index(step) * (kKeys / 64) + i / 2, (keys(p) - 1) / 64);
      words_[i] = fetch<Unmasked, 2>(p, {square * 2, lesser(query + i % 2 * 8, queries(p) - 1), batch});
    }
  }

  TEMPRA_INLINE void apply(Scores& scores) const {
    FOR_UNROLLED (int i = 0; i < kKeys / 2; ++i) {
      const int tile = i / 4;
      const u32 word = u32(words_[tile / 8 * 2 + i % 4 / 2][tile / 4 % 2]) >> threadIdx.x % 4 * 2;
      scores[tile][i % 4] = (word >> (tile % 4 * 8 + i % 2) & 1) != 0 ? scores[tile][i % 4] : lowest<float>();
    }
  }

 private:
  Vec<Unmasked::Stored, 2> words_[ceil_div(kKeys, 64) * 2];
};

// The steps that are left once masked keys at both ends are dropped.
struct Steps {
  int first, end;
  // Whether each query has a key that is not masked.
  bool anchored = false;

  TEMPRA_INLINE Steps(const Params& p, const Task& task) : first(0), end(int(ceil_div(keys(p), kKeys))) {
    if (!kSurveyed) return;
    u32 low = ~0U, high = 0, groups = 0;
    for (u32 column = threadIdx.x % 32; column < ceil_div(keys(p), 64); column += 32) {
      FOR_UNROLLED (int group = 0; group < kGroups; ++group) {
        const u32 bits = task.square(p, group, column);
        if ((bits & survey::kMasked) == 0) low = lesser(low, column), high = column;
        if ((bits & survey::kAnchors) != 0) groups |= 1 << group;
      }
    }
    anchored = __reduce_or_sync(~0U, groups) == (1 << kGroups) - 1;
    if (!anchored) return;
    first = __reduce_min_sync(~0U, low) * 64 / kKeys;
    end = lesser<int>(end, ceil_div((__reduce_max_sync(~0U, high) + 1) * 64, kKeys));
  }
};

// Warpgroups that multiply at the same time also end together, and then leave the tensor cores idle. So they
// take turns.
TEMPRA_INLINE void await_turn(int group) {
  if (kGroups > 1) asm volatile("bar.sync %0, 256;" ::"r"(1 + group) : "memory");
}
TEMPRA_INLINE void pass_turn(int group) {
  if (kGroups > 1) asm volatile("bar.arrive %0, 256;" ::"r"(1 + (group + 1) % kGroups) : "memory");
}

// Copies the 128-byte blocks of some rows, each to a tile of its own.
template <class Operand, int kBlocks>
TEMPRA_INLINE void copy_blocks(const Params& p, u32 to, int pitch, Index row, Index batch, Barrier done) {
  const Pixel at{int(row), int(Operand::inner(p, batch)), int(Operand::outer(p, batch))};
  FOR_UNROLLED (int i = 0; i < kBlocks; ++i)
    copy_patch(to + i * pitch, Operand::map(p), i * kRowElements, at, done);
}

// Trades within each four lanes, so that a thread has all eight columns of one of four tiles.
TEMPRA_INLINE void transpose_quad(float (&values)[8]) {
  FOR_UNROLLED (int mask = 1; mask <= 2; ++mask) {
    const bool upper = (threadIdx.x & mask) != 0;
    FOR_UNROLLED (int j = 0; j < 8; ++j) {
      if ((j & 2 * mask) != 0) continue;
      const float other = shuffle_xor(upper ? values[j] : values[j + 2 * mask], mask);
      values[j] = upper ? other : values[j];
      values[j + 2 * mask] = upper ? values[j + 2 * mask] : other;
    }
  }
}

TEMPRA_INLINE void finish_queries(const Params& p, const Running<kValueTiles>& running, Index query,
                                  Index batch) {
  FOR_UNROLLED (int half = 0; half < 2; ++half) {
    const float share = keys(p) == 0 ? 0 : quick::reciprocal(across_quad(running.total[half], Sum{}));
    FOR_UNROLLED (int tile = 0; tile < kValueTiles; tile += 4) {
      const Place at{Index((tile + threadIdx.x % 4) * 8), batch * queries(p) + query + half * 8};
      const int valid = query + half * 8 < queries(p) ? valid_columns<8>(at.column, kValueLength) : 0;
      const auto extras = fetch_extras<8>(p, at, valid);
      float values[8];
      FOR_UNROLLED (int j = 0; j < 8; ++j)
        values[j] = running.sums[lesser(tile + j / 2, kValueTiles - 1)][2 * half + j % 2] * share;
      transpose_quad(values);
      finish(p, at, values, extras, valid);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, kResident)
    tempra_hopper_attention(const __grid_constant__ Params p) {
  extern __shared__ __align__(1024) char memory[];
  begin_kernel(p.eager);
  const u32 shared = shared_address(memory);
  const Barrier queries_ready{shared + kBarriersAt}, full = queries_ready[1];
  auto* leavers = reinterpret_cast<u32*>(memory + kCountersAt);
  const int warp = uniform_warp(), group = warp / 4;
  const Task task(p);
  if (threadIdx.x == 0) {
    prefetch_map(Queries::map(p));
    if (keys(p) > 0) prefetch_map(Keys::map(p)), prefetch_map(Values::map(p));
    for (int i = 0; i <= kStages; ++i) queries_ready[i].init(1);
    for (int i = 0; i < kStages; ++i) leavers[i] = 0;
    publish_barriers();
  }
  __syncthreads();
  await_inputs();
  if (threadIdx.x == 0) {
    queries_ready.arrive_expecting(kStagesAt);
    copy_blocks<Queries, kKeyBlocks>(p, shared, kQueryBytes, task.first_query, task.batch, queries_ready);
  }
  __syncwarp();
  const Steps steps(p, task);
  const auto request = [&](int step, int stage) {
    const u32 to = shared + kStagesAt + stage * kStageBytes;
    full[stage].arrive_expecting(kStageBytes);
    copy_blocks<Keys, kKeyBlocks>(p, to, kTileBytes, Index(step) * kKeys, task.batch, full[stage]);
    copy_blocks<Values, kValueBlocks>(p, to + kKeyBlocks * kTileBytes, kTileBytes, Index(step) * kKeys,
                                      task.batch, full[stage]);
  };
  for (int i = 0; threadIdx.x == 0 && i < kStages && steps.first + i < steps.end; ++i)
    request(steps.first + i, i);
  __syncwarp();

  const Index query = task.first_query + warp * 16 + threadIdx.x % 32 / 4;
  const u64 query_tile = describe(shared + group * 64 * kRowBytes);
  Running<kValueTiles> running;
  Slot<kStages> slot(0);
  queries_ready.await(0);
  if (group > 0 && steps.first < steps.end) await_turn(group);
#pragma unroll 1
  for (int step = steps.first; step < steps.end; ++step, slot.advance()) {
    const u32 squares = task.squares_in(p, group, step);
    const bool unmasked = (squares & survey::kZero) != 0,
               has_bits = !unmasked && steps.anchored && (squares & survey::kBinary) != 0;
    MaskBits bits;
    if (has_bits) bits.fetch_from(p, step, query, task.batch);
    const u32 stage = shared + kStagesAt + slot.stage * kStageBytes;
    Scores scores;
    full[slot.stage].await(slot.parity);
    begin_products();
    FOR_UNROLLED (int k = 0; k < ceil_div(kKeyLength, 16); ++k) {
      score(scores[0], moved(query_tile, k / 4 * kQueryBytes + k % 4 * 32),
            moved(describe(stage), k / 4 * kTileBytes + k % 4 * 32), k > 0);
    }
    commit_products();
    if (group + 1 < kGroups || step + 1 < steps.end) pass_turn(group);
    await_products<0>();
    settle(scores), settle(running.sums);

    // That wait also ended the last step's second product.
    if (step > steps.first && step - 1 + kStages < steps.end) {
      const int left = (slot.stage + kStages - 1) % kStages;
      if (threadIdx.x % 32 == 0 && atomicInc(leavers + left, kGroups * 4 - 1) == kGroups * 4 - 1)
        request(step - 1 + kStages, left);
      __syncwarp();
    }
    if (has_bits) {
      bits.apply(scores);
    } else if (kBiased && !unmasked) {
      FOR_UNROLLED (int i = 0; i < kKeys / 4; ++i) {
        const auto bias = fetch_bias(p, i, Index(step) * kKeys, query, task.batch);
        float* pair = scores[i / 2] + i % 2 * 2;
        FOR_UNROLLED (int j = 0; j < 2; ++j) pair[j] = pair[j] * scale() + bias[j];
      }
    }
    drop_absent_keys(p, scores, Index(step) * kKeys);

    const float factor = kBiased && (unmasked || has_bits) ? scale() : 1;
    Weights weights;
    if (keys(p) <= kKeys || !running.absorb_with_old_maximum(scores, factor, weights)) {
      FOR_UNROLLED (int i = 0; i < kKeys / 2; ++i) scores[i / 4][i % 4] *= factor;
      running.absorb(scores);
      FOR_UNROLLED (int k = 0; k < kKeys / 16; ++k) narrow_weights(weights[k], scores, k);
    }
    settle(weights), settle(running.sums);
    const u64 values = describe_transposed(stage + kKeyBlocks * kTileBytes, kTileBytes);
    if (step + 1 < steps.end) await_turn(group);
    begin_products();
    FOR_UNROLLED (int k = 0; k < kKeys / 16; ++k)
      weigh(running.sums[0], weights[k], moved(values, k * 16 * kRowBytes), 1);
    commit_products();
  }
  await_products<0>();
  settle(running.sums);
  finish_queries(p, running, query, task.batch);
}
