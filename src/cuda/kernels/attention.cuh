// Attention without the matrix of scores in memory. A warp takes 16 queries and goes through the keys kKeys at a
// time, with a running maximum and sum. Scores and softmax are in fp32.
#include "mma.cuh"

constexpr int kKeyPitch = ceil_div(kKeyLength, 16) * 32 + 16, kValuePitch = ceil_div(kValueLength, 16) * 32 + 16;
constexpr int kQueries = kThreads / 32 * 16, kKeySlices = ceil_div(kKeyLength, 16), kValueTiles = ceil_div(kValueLength, 16) * 2;
constexpr int kStageBytes = kKeys * (kKeyPitch + kValuePitch);
static_assert(kQueries * kKeyPitch + kStages * kStageBytes <= kSharedBytes);

// kRows rows from `first` on, padded with zeros below and to the right.
template <class A, int kRows, int kLength, int kPitch>
TEMPRA_INLINE void load_tile(const Params& p, char* tile, Index first, Index rows, Index batch) {
  constexpr int kChunks = kPitch / 16 - 1;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < kRows * kChunks; i += kThreads) {
    const Place at{Index(i % kChunks * 8), first + Index(i / kChunks), batch};
    const int valid = at.row < rows ? valid_columns<8>(at.column, kLength) : 0;
    char* to = tile + i / kChunks * kPitch + i % kChunks * 16;
    if constexpr (kCopiesAsync<A, Element>) {
      copy_async<A>(p, to, at, valid > 0);
    } else {
      *reinterpret_cast<Vec<Element, 8>*>(to) = restored<Element>(fetch<A, 8>(p, at, valid));
    }
  }
}

template <class Combine>
TEMPRA_INLINE float across_quad(float value, Combine combine) {
  value = combine(value, shuffle_xor(value, 1));
  return combine(value, shuffle_xor(value, 2));
}

// What a thread knows of its two queries.
struct Running {
  float highest[2], total[2];
  float sums[kValueTiles][4];

  // Turns scores into weights, and rescales what came before.
  TEMPRA_INLINE void absorb(float (&scores)[kKeys / 8][4]) {
    TEMPRA_UNROLL for (int half = 0; half < 2; ++half) {
      float top = highest[half];
      TEMPRA_UNROLL for (auto& tile : scores) top = fmaxf(top, fmaxf(tile[2 * half], tile[2 * half + 1]));
      top = across_quad(top, Max{});
      const float base = top == lowest<float>() ? 0 : top, decay = quick::exp(highest[half] - base);
      highest[half] = top;
      total[half] *= decay;
      TEMPRA_UNROLL for (int e = 2 * half; e < 2 * half + 2; ++e) {
        TEMPRA_UNROLL for (auto& tile : sums) tile[e] *= decay;
        TEMPRA_UNROLL for (auto& tile : scores) total[half] += tile[e] = quick::exp(tile[e] - base);
      }
    }
  }
};

extern "C" __global__ void __launch_bounds__(kThreads) tempra_attention(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char shared[];
  begin_kernel(p.upcoming);
  const Index down = ceil_div(queries(p), kQueries), batch = quotient(blockIdx.x, down), first_query = modulo(blockIdx.x, down) * kQueries;
  const int steps = int(ceil_div(keys(p), kKeys)), warp = threadIdx.x / 32, pair = threadIdx.x % 4 * 2;
  const Index query = first_query + warp * 16 + threadIdx.x % 32 / 4;
  const auto stage = [&](int step) { return shared + kQueries * kKeyPitch + u32(step) % kStages * kStageBytes; };
  const auto request = [&](int step) {
    if (step < steps) {
      load_tile<Keys, kKeys, kKeyLength, kKeyPitch>(p, stage(step), Index(step) * kKeys, keys(p), batch);
      load_tile<Values, kKeys, kValueLength, kValuePitch>(p, stage(step) + kKeys * kKeyPitch, Index(step) * kKeys, keys(p), batch);
    }
    commit_copies();
  };
  await_inputs();
  load_tile<Queries, kQueries, kKeyLength, kKeyPitch>(p, shared, first_query, queries(p), batch);
  for (int step = 0; step < kStages; ++step) request(step);

  Running running{{lowest<float>(), lowest<float>()}};
  for (int step = 0; step < steps; ++step) {
    const Index first_key = Index(step) * kKeys + pair;
    Vec<Bias::Stored, 2> bias[kKeys / 8][2];
    TEMPRA_UNROLL for (int i = 0; kBiased && i < kKeys / 4; ++i) {
      const Place at{first_key + i / 2 * 8, lesser(query + i % 2 * 8, queries(p) - 1), batch};
      bias[i / 2][i % 2] = fetch<Bias, 2>(p, at, valid_columns<2>(at.column, keys(p)));
    }
    await_copies<kStages - 1>();
    __syncthreads();

    float scores[kKeys / 8][4] = {};
    u32 a[4], b[4];
    TEMPRA_UNROLL for (int k = 0; k < kKeySlices; ++k) {
      load_matrices(a, shared + warp * 16 * kKeyPitch + k * 32 + lane_offset_in_a(kKeyPitch));
      TEMPRA_UNROLL for (int n = 0; n < kKeys / 8; n += 2) {
        load_matrices(b, stage(step) + n * 8 * kKeyPitch + k * 32 + lane_offset_in_b(kKeyPitch));
        mma<Element>(scores[n], a, b[0], b[1]), mma<Element>(scores[n + 1], a, b[2], b[3]);
      }
    }
    TEMPRA_UNROLL for (int i = 0; i < kKeys / 2; ++i) {
      float& score = scores[i / 4][i % 4];
      score = kBiased ? score * scale() + bias[i / 4][i % 4 / 2][i % 2] : score * scale();
      if (keys(p) % kKeys != 0 && first_key + i / 4 * 8 + i % 2 >= keys(p)) score = lowest<float>();
    }
    running.absorb(scores);
    TEMPRA_UNROLL for (int k = 0; k < kKeys / 16; ++k) {
      TEMPRA_UNROLL for (int i = 0; i < 4; ++i) a[i] = narrow_pair<Element>(scores[2 * k + i / 2][i % 2 * 2], scores[2 * k + i / 2][i % 2 * 2 + 1]);
      TEMPRA_UNROLL for (int n = 0; n < kValueTiles; n += 2) {
        load_matrices<true>(b, stage(step) + kKeys * kKeyPitch + k * 16 * kValuePitch + n * 16 + lane_offset_in_a(kValuePitch));
        mma<Element>(running.sums[n], a, b[0], b[1]), mma<Element>(running.sums[n + 1], a, b[2], b[3]);
      }
    }
    if (step + kStages < steps) __syncthreads();
    request(step + kStages);
  }

  TEMPRA_UNROLL for (int half = 0; half < 2; ++half) {
    const float total = across_quad(running.total[half], Sum{}), share = keys(p) == 0 ? 0 : quick::reciprocal(total);
    TEMPRA_UNROLL for (int n = 0; n < kValueTiles; ++n) {
      const Place at{n * 8 + pair, batch * queries(p) + query + half * 8};
      const int valid = query + half * 8 < queries(p) ? valid_columns<2>(at.column, kValueLength) : 0;
      const float values[] = {running.sums[n][2 * half] * share, running.sums[n][2 * half + 1] * share};
      finish(p, at, values, fetch_extras<2>(p, at, valid), valid);
    }
  }
}
