// Recurrent. A cluster of kBlocks runs one row of the batch through all time steps. Each block owns a share
// of the hidden units, and with kHoldsWeights keeps their weights in registers. kTeam threads share a dot
// product. Stage<I> has the Weights, kGates, kSource and update() of stage I.
#include "cluster.cuh"

constexpr int kOwn = ceil_div(kHidden, kBlocks), kUnits = ceil_div(kOwn, kThreads);
constexpr int kPieces = ceil_div(kHidden, 4 * kTeam), kPadded = kPieces * 4 * kTeam,
              kRowsAtOnce = kThreads / kTeam;

struct Shared {
  alignas(16) Result states[2][kStates][kPadded];
  Result products[kMostGates * kOwn];
};

TEMPRA_INLINE void sync_owners() { kBlocks > 1 ? sync_cluster() : __syncthreads(); }

template <int I>
struct Stages {
  using This = Stage<I>;
  using Piece = Vec<typename This::Weights::Stored, 4>;
  static constexpr int kRows = This::kGates * kOwn, kPasses = ceil_div(kRows, kRowsAtOnce);
  Piece held[kHoldsWeights ? kPasses : 1][kHoldsWeights ? kPieces : 1];
  Stages<I + 1> rest;

  static TEMPRA_INLINE int column(int piece) { return (piece * kTeam + threadIdx.x % kTeam) * 4; }

  static TEMPRA_INLINE Piece weights(const Params& p, int first_unit, int pass, int piece) {
    const int row = pass * kRowsAtOnce + threadIdx.x / kTeam, unit = first_unit + row % kOwn;
    const int valid = row < kRows && unit < kHidden ? valid_columns<4>(column(piece), kHidden) : 0;
    return fetch<typename This::Weights, 4>(p, {column(piece), unit, row / kOwn}, valid);
  }

  TEMPRA_INLINE void hold(const Params& p, int first_unit) {
    FOR_UNROLLED (int pass = 0; pass < kPasses; ++pass) {
      FOR_UNROLLED (int piece = 0; piece < kPieces; ++piece)
        held[pass][piece] = weights(p, first_unit, pass, piece);
    }
    rest.hold(p, first_unit);
  }

  TEMPRA_INLINE void run(const Params& p, Shared& shared, int first_unit, int& now,
                         const Result (&x)[kUnits][kInputs]) {
#pragma unroll(kHoldsWeights ? kPasses : 1)
    for (int pass = 0; pass < kPasses; ++pass) {
      Result sums[4] = {};
#pragma unroll(kHoldsWeights ? kPieces : 8)
      for (int piece = 0; piece < kPieces; ++piece) {
        const Piece w = kHoldsWeights ? held[pass][piece] : weights(p, first_unit, pass, piece);
        const auto h =
            reinterpret_cast<const Vec<Result, 4>&>(shared.states[now][This::kSource][column(piece)]);
        FOR_UNROLLED (int j = 0; j < 4; ++j) sums[j] += w[j] * h[j];
      }
      Result sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      FOR_UNROLLED (int mask = 1; mask < kTeam; mask *= 2) sum += shuffle_xor(sum, mask);
      const int row = pass * kRowsAtOnce + threadIdx.x / kTeam;
      if (row < kRows && threadIdx.x % kTeam == 0) shared.products[row] = sum;
    }
    __syncthreads();
    FOR_UNROLLED (int i = 0; i < kUnits; ++i) {
      const int own = threadIdx.x + i * kThreads, unit = first_unit + own;
      if (own >= kOwn || unit >= kHidden) continue;
      Result in[kInputs + This::kGates + kStates], next[kStates];
      FOR_UNROLLED (int k = 0; k < kInputs; ++k) in[k] = x[i][k];
      FOR_UNROLLED (int k = 0; k < This::kGates; ++k) in[kInputs + k] = shared.products[k * kOwn + own];
      FOR_UNROLLED (int k = 0; k < kStates; ++k) in[kInputs + This::kGates + k] = shared.states[now][k][unit];
      This::update(in, next);
      FOR_UNROLLED (int k = 0; k < kStates; ++k) {
        Result* to = &shared.states[now ^ 1][k][unit];
        if (kBlocks > 1 && (kSources >> k & 1)) {
          FOR_UNROLLED (int rank = 0; rank < kBlocks; ++rank) *in_block(to, rank) = next[k];
        } else {
          *to = next[k];
        }
      }
    }
    now ^= 1;
    sync_owners();
    rest.run(p, shared, first_unit, now, x);
  }
};

template <>
struct Stages<kStages> {
  TEMPRA_INLINE void hold(const Params&, int) {}
  TEMPRA_INLINE void run(const Params&, Shared&, int, int&, const Result (&)[kUnits][kInputs]) {}
};

extern "C" __global__ void __launch_bounds__(kThreads, 1) TEMPRA_CLUSTER
    tempra_recurrent(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char memory[];
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  static_assert(sizeof(Shared) <= kSharedBytes);
  begin_kernel(p.eager);
  const Index sample = blockIdx.x / kBlocks;
  const int first_unit = blockIdx.x % kBlocks * kOwn;
  await_inputs();
  Stages<0> stages;
  if constexpr (kHoldsWeights) stages.hold(p, first_unit);
  for (int i = threadIdx.x; i < kStates * kPadded; i += kThreads) {
    const int state = i / kPadded, unit = i % kPadded;
    shared.states[0][state][unit] = unit < kHidden ? load<Initial>(p, {unit, sample, state}) : 0;
    shared.states[1][state][unit] = 0;
  }
  sync_owners();

  const auto for_each_unit = [&](auto use) {
    FOR_UNROLLED (int i = 0; i < kUnits; ++i) {
      const int own = threadIdx.x + i * kThreads;
      if (own < kOwn && first_unit + own < kHidden) use(i, first_unit + own);
    }
  };
  int now = 0;
  for (Index t = 0; t < steps(p); ++t) {
    const Index row = t * samples(p) + sample;
    Result x[kUnits][kInputs];
    for_each_unit([&](int i, int unit) {
      FOR_UNROLLED (int k = 0; k < kInputs; ++k) x[i][k] = load<In>(p, {unit, k, row});
    });
    stages.run(p, shared, first_unit, now, x);
    for_each_unit([&](int, int unit) { store_one<Sequence>(p, {unit, row}, shared.states[now][0][unit]); });
  }
  for_each_unit([&](int, int unit) {
    for (int k = 0; k < kStates; ++k) store_one<Final>(p, {unit, sample, k}, shared.states[now][k][unit]);
  });
}
