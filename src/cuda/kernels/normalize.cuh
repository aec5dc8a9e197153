// Softmax and Normalize: two statistics of a line, and then each of its elements again. Where kHeld is not
// zero, a thread keeps that many pieces of the line in registers, and memory is read once.
#include "team.cuh"

// Reads kCount pieces from `along` on, or makes them if there is a prologue. All loads go out before any
// store.
template <int kCount>
TEMPRA_INLINE void read_first(const Params& p, const Team& team, Index along,
                              Vec<In::Stored, V> (&pieces)[kCount]) {
  const auto place = [&](int i) { return team.place(along + i * kTeamStep); };
  const auto valid = [&](int i) { return team.valid(p, along + i * kTeamStep); };
#if TEMPRA_PROLOGUE
  prologue::Extras<V> sources[kCount];
  FOR_UNROLLED (int i = 0; i < kCount; ++i) sources[i] = prologue::fetch_extras<V>(p, place(i), valid(i));
  FOR_UNROLLED (int i = 0; i < kCount; ++i)
    pieces[i] = prologue::finish<V>(p, place(i), {}, sources[i], valid(i));
#else
  FOR_UNROLLED (int i = 0; i < kCount; ++i) pieces[i] = fetch<In, V>(p, place(i), valid(i));
#endif
}

extern "C" __global__ void TEMPRA_LOADS_EARLY TEMPRA_CLUSTER
tempra_normalize(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  const Team team(p);
  await_inputs();
  constexpr bool kHoldsExtras = kHeld > 0 && kHeld * sizeof(Extras<V>) <= 256;
  Vec<In::Stored, V> held[greater(kHeld, 1)];
  Extras<V> extras[kHoldsExtras ? kHeld : 1];
  FOR_UNROLLED (int i = 0; kHoldsExtras && i < kHeld; ++i) {
    const Index along = team.first + i * kTeamStep;
    extras[i] = fetch_extras<V>(p, team.place(along), team.valid(p, along));
  }
  if (kHeld > 0) {
    read_first(p, team, team.first, held);
  } else if (TEMPRA_PROLOGUE) {
    for (Index along = team.first; along < length(p); along += kTeamStep) read_first(p, team, along, held);
  }
  const auto for_each_piece = [&](auto use) {
    if constexpr (kHeld > 0) {
      FOR_UNROLLED (int i = 0; i < kHeld; ++i) use(held[i], team.first + i * kTeamStep, i);
    } else {
#pragma unroll 4
      for (Index along = team.first; along < length(p); along += kTeamStep) {
        use(fetch<In, V>(p, team.place(along), team.valid(p, along)), along, 0);
      }
    }
  };
  const auto statistic = [&](Result(&totals)[kLines], auto combine, auto term) {
    FOR_UNROLLED (Result& total : totals) total = combine.template identity<Result>();
    for_each_piece([&](const auto& x, Index along, int) {
      FOR_UNROLLED (int j = 0; j < V; ++j) {
        if (j < team.valid(p, along))
          totals[j % kLines] = combine(totals[j % kLines], term(x[j], j % kLines));
      }
    });
    Team::all_reduce(totals, combine);
  };

  Result center[kLines] = {}, scale[kLines];
  const auto itself = [](Result x, int) { return x; };
  if constexpr (kLogarithm) {
    // The peak's own 1 stays out of the sum, where it would swallow the small terms.
    Result peaks[kLines];
    statistic(center, Max{}, itself);
    statistic(peaks, Sum{}, [&](Result x, int line) { return Result(x - center[line] == 0); });
    statistic(scale, Sum{}, [&](Result x, int line) {
      return x - center[line] == 0 ? Result(0) : scalar::exp(x - center[line]);
    });
    FOR_UNROLLED (int i = 0; i < kLines; ++i) scale[i] = scalar::log1p(scale[i] + (peaks[i] - 1));
  } else if constexpr (kSoftmax) {
    statistic(center, Max{}, itself);
    statistic(scale, Sum{}, [&](Result x, int line) { return scalar::exp(x - center[line]); });
    FOR_UNROLLED (Result& sum : scale) sum = 1 / sum;
  } else {
    const Result share = 1 / Result(length(p));
    if (kCenters) statistic(center, Sum{}, itself);
    FOR_UNROLLED (Result& sum : center) sum *= share;
    statistic(scale, Sum{}, [&](Result x, int line) { return (x - center[line]) * (x - center[line]); });
    FOR_UNROLLED (Result& sum : scale) sum = rsqrt(sum * share + epsilon());
  }

  for_each_piece([&](const auto& x, Index along, int i) {
    const int valid = team.valid(p, along);
    if (valid <= 0) return;
    Result values[V];
    FOR_UNROLLED (int j = 0; j < V; ++j) {
      const Result shifted = x[j] - center[j % kLines], factor = scale[j % kLines];
      values[j] = kLogarithm ? shifted - factor : (kSoftmax ? scalar::exp(shifted) : shifted) * factor;
    }
    const Place at = team.place(along);
    finish(p, at, values, kHoldsExtras ? extras[i] : fetch_extras<V>(p, at, valid), valid);
  });
}
