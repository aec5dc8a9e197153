// Resample. Along<I> has the Positions and Weights of resampled axis I, by tap and element of the result.
template <int I>
TEMPRA_INLINE void add_taps(const Params& p, Index element, Index shift, Result weight, Result (&sums)[V]) {
  if constexpr (I == kAxes) {
    const auto data = fetch<Data, V>(p, {element, 0, 0, shift});
    FOR_UNROLLED (int j = 0; j < V; ++j) sums[j] += weight * data[j];
  } else {
    using Axis = Along<I>;
#pragma unroll 4
    for (Index tap = 0; tap < Axis::taps(p); ++tap) {
      const Index position = Index(load<typename Axis::Positions>(p, {tap, element}));
      const Result factor = load<typename Axis::Weights>(p, {tap, element});
      add_taps<I + 1>(p, element, shift + position * Axis::pitch(p), weight * factor, sums);
    }
  }
}

extern "C" __global__ void TEMPRA_LOADS_EARLY tempra_resample(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Place at{global_thread(p) * V};
  if (at.column >= count(p)) return;
  const auto extras = fetch_extras<V>(p, at, V);
  Result sums[V] = {};
  add_taps<0>(p, at.column, 0, 1, sums);
  finish(p, at, sums, extras, V);
}
