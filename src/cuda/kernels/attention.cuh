// Attention without the matrix of scores in memory. A warp takes 16 queries and goes through keys kKeys at a
// time, with a running maximum and sum; kShares warps divide the keys among them. Scores and softmax are in
// fp32.
#include "mma.cuh"
#include "running_softmax.cuh"

constexpr int kChunk = 16 / sizeof(Element);
constexpr int kKeySlices = ceil_div(kKeyLength, 2 * kChunk), kValueTiles = ceil_div(kValueLength, 16) * 2;
constexpr int kKeyPitch = kKeySlices * 32 + 16, kValuePitch = kValueTiles * 8 * sizeof(Element) + 16;
constexpr int kQueries = kThreads / 32 / kShares * 16, kStageKeys = kKeys * kShares;
constexpr int kStageBytes = kStageKeys * (kKeyPitch + kValuePitch);

#include "attention_products.cuh"

// One share's result for one query.
struct alignas(16) Partial {
  float sums[kValueTiles * 8];
  float highest, total, padding[6];
};
static_assert(kQueries * kKeyPitch + kStages * kStageBytes <= kSharedBytes &&
              kShares * kQueries * sizeof(Partial) <= kSharedBytes);

// kRows rows from `first` on, padded with zeros below and to the right.
template <class A, int kRows, int kLength, int kPitch>
TEMPRA_INLINE void load_tile(const Params& p, char* tile, Index first, Index rows, Index batch) {
  constexpr int kChunks = kPitch / 16 - 1;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < kRows * kChunks; i += kThreads) {
    const Place at{Index(i % kChunks * kChunk), first + Index(i / kChunks), batch};
    const int valid = at.row < rows ? valid_columns<kChunk>(at.column, kLength) : 0;
    copy_chunk<A, Element>(p, tile + i / kChunks * kPitch + i % kChunks * 16, at, valid);
  }
}

// Joins the shares, and runs the epilogue on whole vectors.
TEMPRA_INLINE void finish_queries(const Params& p, const Partial* partials, Index first_query, Index batch) {
#pragma unroll 2
  for (u32 i = threadIdx.x; i < kQueries * kValueTiles; i += kThreads) {
    const int row = i / kValueTiles, column = i % kValueTiles * 8;
    const Place at{column, batch * queries(p) + first_query + row};
    const int valid = first_query + row < queries(p) ? valid_columns<8>(column, kValueLength) : 0;
    const auto extras = fetch_extras<8>(p, at, valid);
    float highest = lowest<float>(), total = 0, values[8] = {};
    FOR_UNROLLED (int share = 0; share < kShares; ++share)
      highest = fmaxf(highest, partials[share * kQueries + row].highest);
    FOR_UNROLLED (int share = 0; share < kShares; ++share) {
      const Partial& partial = partials[share * kQueries + row];
      const auto sums = reinterpret_cast<const Vec<float, 8>&>(partial.sums[column]);
      const float weight = kShares == 1 ? 1 : Running<kValueTiles>::weight_of(partial.highest - highest);
      total += weight * partial.total;
      FOR_UNROLLED (int j = 0; j < 8; ++j) values[j] += weight * sums[j];
    }
    FOR_UNROLLED (float& value : values) value = keys(p) == 0 ? 0 : value * quick::reciprocal(total);
    finish(p, at, values, extras, valid);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) tempra_attention(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char shared[];
  begin_kernel(p.eager);
  const Index down = ceil_div(queries(p), kQueries), batch = quotient(block_number(p), down),
              first_query = modulo(block_number(p), down) * kQueries;
  const int steps = int(ceil_div(keys(p), kStageKeys));
  const int warp = threadIdx.x / 32 / kShares, share = threadIdx.x / 32 % kShares;
  const Index query = first_query + warp * 16 + threadIdx.x % 32 / 4;
  const auto stage = [&](int step) {
    return shared + kQueries * kKeyPitch + u32(step) % kStages * kStageBytes;
  };
  const auto request = [&](int step) {
    if (step < steps) {
      load_tile<Keys, kStageKeys, kKeyLength, kKeyPitch>(p, stage(step), Index(step) * kStageKeys, keys(p),
                                                         batch);
      load_tile<Values, kStageKeys, kValueLength, kValuePitch>(p, stage(step) + kStageKeys * kKeyPitch,
                                                               Index(step) * kStageKeys, keys(p), batch);
    }
    commit_copies();
  };
  await_inputs();
  load_tile<Queries, kQueries, kKeyLength, kKeyPitch>(p, shared, first_query, queries(p), batch);
  for (int step = 0; step < kStages; ++step) request(step);

  Running<kValueTiles> running;
  for (int step = 0; step < steps; ++step) {
    const Index first_key = Index(step) * kStageKeys + share * kKeys;
    const char* key_tile = stage(step) + share * kKeys * kKeyPitch;
    const char* value_tile = stage(step) + kStageKeys * kKeyPitch + share * kKeys * kValuePitch;
    Vec<Bias::Stored, 2> bias[kKeys / 4];
    FOR_UNROLLED (int i = 0; kBiased && i < kKeys / 4; ++i)
      bias[i] = fetch_bias(p, i, first_key, query, batch);
    await_copies<kStages - 1>();
    __syncthreads();

    Scores scores = {};
    score_keys(scores, shared + warp * 16 * kKeyPitch, key_tile);
    FOR_UNROLLED (int i = 0; kBiased && i < kKeys / 2; ++i)
      scores[i / 4][i % 4] = scores[i / 4][i % 4] * scale() + bias[i / 2][i % 2];
    if (keys(p) % kStageKeys != 0) drop_absent_keys(p, scores, first_key);
    running.absorb(scores);
    weigh_values(running.sums, scores, value_tile);
    if (step + kStages < steps) __syncthreads();
    request(step + kStages);
  }

  auto* partials = reinterpret_cast<Partial*>(shared);
  await_copies<0>();
  __syncthreads();
  FOR_UNROLLED (int half = 0; half < 2; ++half) {
    Partial& partial = partials[share * kQueries + int(query - first_query) + half * 8];
    const float total = across_quad(running.total[half], Sum{});
    if (threadIdx.x % 4 == 0) partial.highest = running.highest[half], partial.total = total;
    FOR_UNROLLED (int n = 0; n < kValueTiles; ++n) {
      reinterpret_cast<float2&>(partial.sums[value_column(n)]) = {running.sums[n][2 * half],
                                                                  running.sums[n][2 * half + 1]};
    }
  }
  __syncthreads();
  finish_queries(p, partials, first_query, batch);
}
