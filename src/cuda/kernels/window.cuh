// Pools and depthwise convolutions. A thread takes V channels of kStrip neighbouring windows, and reads each
// input that they share once. With kTapsAcross == 0 the window is too wide for that, and its taps are a plain
// loop.
#include "sliding.cuh"

constexpr int kInner = greater(kTapsAcross, 1), kOuter = kTaps / kInner;
constexpr int kSpan = (kStrip - 1) * kStrideAcross + (kInner - 1) * kDilationAcross + 1;
constexpr bool kHoldsWeights = kWeighted && Weights::kWeights && kTaps * V * sizeof(Weights::Stored) <= 300;

constexpr int tap_between(int window, int column) {
  const int distance = column - window * kStrideAcross;
  return distance >= 0 && distance % kDilationAcross == 0 && distance / kDilationAcross < kInner
             ? distance / kDilationAcross
             : -1;
}

extern "C" __global__ void TEMPRA_LOADS_EARLY tempra_window(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  const Axis across = axis(p, kAxes - 1);
  const Index per_line = ceil_div(across.out, kStrip), strips = quotient(pixels(p), across.out) * per_line;
  const Index groups = channels(p) / V, id = lesser(global_thread(p), strips * groups - 1);
  const Index strip = kPixelsFirst ? modulo(id, strips) : quotient(id, groups);
  const Index channel = (kPixelsFirst ? quotient(id, strips) : modulo(id, groups)) * V;
  const Corner corner = corner_of<kStrip>(p, strip);

  Vec<Weights::Stored, V> held[kHoldsWeights ? kTaps : 1];
  if constexpr (kHoldsWeights) {
    FOR_UNROLLED (int tap = 0; tap < kTaps; ++tap) held[tap] = fetch<Weights, V>(p, {channel, tap});
  }
  await_inputs();
  if (global_thread(p) != id) return;
  const int x = int(modulo(strip, per_line)) * kStrip;
  const Index pixel = quotient(strip, per_line) * across.out + x;
  Extras<V> extras[kStrip];
  Result sums[kStrip][V];
  FOR_UNROLLED (int s = 0; s < kStrip; ++s) {
    extras[s] = fetch_extras<V>(p, {channel, pixel + lesser(s, across.out - 1 - x)}, V);
    FOR_UNROLLED (Result& sum : sums[s]) sum = Combine::identity<Result>();
  }

#pragma unroll(kHoldsWeights || kOuter * kSpan <= 32 ? kOuter : 1)
  for (int outer = 0; outer < kOuter; ++outer) {
    Index offset;
    const bool line_inside = find_tap<(kTapsAcross == 0 ? kAxes : kAxes - 1)>(p, corner, outer, offset);
    Vec<Weights::Stored, V> weights[kInner];
    FOR_UNROLLED (int i = 0; kWeighted && i < kInner; ++i) {
      weights[i] =
          kHoldsWeights ? held[outer * kInner + i] : fetch<Weights, V>(p, {channel, outer * kInner + i});
    }
    FOR_UNROLLED (int column = 0; column < kSpan; ++column) {
      const bool inside =
          line_inside && (kTapsAcross == 0 || u32(corner.at[kAxes - 1] + column) < u32(across.in));
      const auto in = fetch<In, V>(p, {channel, 0, 0, offset + column * across.pitch}, inside ? V : 0);
      FOR_UNROLLED (int s = 0; s < kStrip; ++s) {
        const int tap = tap_between(s, column);
        FOR_UNROLLED (int j = 0; tap >= 0 && j < V; ++j) {
          if (kWeighted) {
            sums[s][j] += in[j] * weights[tap][j];
          } else if (inside) {
            sums[s][j] = Combine{}(sums[s][j], in[j]);
          }
        }
      }
    }
  }
  FOR_UNROLLED (int s = 0; s < kStrip; ++s) {
    if (x + s < across.out) finish(p, {channel, pixel + s}, sums[s], extras[s], V);
  }
}
