// Reduce, and with kFindsPosition ArgReduce, whose Combine is Min or Max.
#include "team.cuh"

using Element = Wide<In::Stored>;

struct Found {
  Element value;
  Index position;  // negative while there is none
};

struct Better {
  TEMPRA_INLINE Found operator()(Found a, Found b) const {
    if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
    const bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan)) return a.position < b.position ? a : b;
    return a_nan || (kSame<Combine, Max> ? a.value > b.value : a.value < b.value) ? a : b;
  }
};

template <bool kFinds = kFindsPosition>
TEMPRA_INLINE auto item(Element value, Index position) {
  if constexpr (kFinds) {
    return Found{value, position};
  } else {
    return value;
  }
}
TEMPRA_INLINE Index answer(Found found) { return greater<Index>(found.position, 0); }
TEMPRA_INLINE Element answer(Element value) { return value; }

extern "C" __global__ void TEMPRA_LOADS_EARLY TEMPRA_CLUSTER tempra_reduce(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  const Team team(p);
  const Choose<kFindsPosition, Better, Combine> combine;
  decltype(item({}, 0)) totals[kLines];
  FOR_UNROLLED (auto& total : totals) total = item(Combine::identity<Element>(), -1);
  await_inputs();
  const int results = team.first == 0 ? valid_columns<kLines>(team.line, lines(p)) : 0;
  const auto extras = fetch_extras<kLines>(p, {team.line}, results);

  constexpr int kInFlight = 4;
  for (Index start = team.first; start < length(p); start += kInFlight * kTeamStep) {
    Vec<In::Stored, V> x[kInFlight];
    FOR_UNROLLED (int i = 0; i < kInFlight; ++i) {
      x[i] = fetch<In, V>(p, team.place(start + i * kTeamStep), team.valid(p, start + i * kTeamStep));
    }
    FOR_UNROLLED (int i = 0; i < kInFlight; ++i) {
      const Index along = start + i * kTeamStep;
      FOR_UNROLLED (int j = 0; j < V; ++j) {
        auto& total = totals[j % kLines];
        if (j < team.valid(p, along)) total = combine(total, item(x[i][j], along + (kAlongColumns ? j : 0)));
      }
    }
  }
  Team::all_reduce(totals, combine);
  Result values[kLines];
  FOR_UNROLLED (int j = 0; j < kLines; ++j) values[j] = answer(totals[j]);
  if (results > 0) finish(p, {team.line}, values, extras, results);
}
