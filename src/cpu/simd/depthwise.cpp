#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

/// The registers hold a line's taps, one input, and the sums of this many pixels.
template <int kTaps>
constexpr int kMostPixels = std::min(kRegisters - kTaps - 1, 14);

/// The positions up to the first tap of the last of `kFewest` pixels.
template <int kStride, int kFewest>
constexpr int kSure = kFewest == 0 ? 0 : (kFewest - 1) * kStride + 1;

/// Adds one line's positions `inside` to the sums that read them. Branches leave out the others, so one form
/// serves the borders and several numbers of pixels.
template <int kTaps, int kStride, int kFewest, int kPixels, class D>
HWY_INLINE void add_line(D d, hn::Vec<D> (&sums)[kPixels], const float* input, Index step,
                         const float* weights, Index tap_stride, Range inside) {
  hn::Vec<D> taps[kTaps];
  TEMPRA_UNROLL
  for (int t = 0; t < kTaps; ++t) taps[t] = hn::LoadU(d, weights + t * tap_stride);
  TEMPRA_UNROLL
  for (int j = 0; j < (kPixels - 1) * kStride + kTaps; ++j, input += step) {
    if (j >= kSure<kStride, kFewest> && HWY_UNLIKELY(j >= inside.last)) break;
    if (j + 1 < kTaps && HWY_UNLIKELY(j < inside.first)) continue;
    hn::Vec<D> x = hn::LoadU(d, input);
    keep_in_register(x);
    TEMPRA_UNROLL
    for (int t = kTaps - 1; t >= 0; --t) {
      const int p = (j - t) / kStride;
      if (j >= t && (j - t) % kStride == 0 && p < kPixels) sums[p] = hn::MulAdd(x, taps[t], sums[p]);
    }
  }
}

/// Does from `kFewest` to `kPixels` pixels. The closer those are, the fewer branches it needs.
template <int kTaps, int kStride, int kFewest, int kPixels, class D>
HWY_NOINLINE void sweep_pixels(D d, const Sweep& s, const Destination& to, Range channels, Range pixels) {
  constexpr Index kWidth = hn::MaxLanes(D());
  const Index start = pixels.first * kStride, count = pixels.size();
  const Range inside{s.inside.first - start, std::min(s.inside.last - start, (count - 1) * kStride + kTaps)};
  for (Index next = channels.first; next < channels.last; next += kWidth) {
    // The last vector overlaps the one before it.
    const Index c = std::min(next, channels.last - kWidth), own = s.is_uniform ? 0 : c;
    hn::Vec<D> sums[kPixels];
    const hn::Vec<D> bias = to.bias != nullptr ? hn::LoadU(d, to.bias + own) : hn::Zero(d);
    TEMPRA_UNROLL
    for (auto& sum : sums) sum = bias;
    for (Index i = 0; i < s.lines; ++i) {
      add_line<kTaps, kStride, kFewest>(d, sums, s.input + s.offsets[i] + start * s.step + c, s.step,
                                        s.weights + s.weight_offsets[i] + own, s.tap_stride, inside);
    }
    if (to.residual != nullptr) {
      const float* residual = to.residual + pixels.first * to.residual_stride + c;
      TEMPRA_UNROLL
      for (int p = 0; p < kPixels; ++p, residual += to.residual_stride) {
        if (p >= kFewest && p == count) break;
        sums[p] = hn::Add(sums[p], hn::LoadU(d, residual));
      }
    }
    const hn::Vec<D> low = hn::Set(d, to.low), high = hn::Set(d, to.high);
    float* result = to.data + pixels.first * to.stride + c;
    const Index stride = to.stride;
    if (to.clamps) {
      TEMPRA_UNROLL
      for (int p = 0; p < kPixels; ++p, result += stride) {
        if (p >= kFewest && HWY_UNLIKELY(p == count)) break;
        hn::StoreU(clamp(sums[p], low, high), d, result);
      }
    } else {
      TEMPRA_UNROLL
      for (int p = 0; p < kPixels; ++p, result += stride) {
        if (p >= kFewest && HWY_UNLIKELY(p == count)) break;
        hn::StoreU(sums[p], d, result);
      }
    }
  }
}

template <int kTaps, int kStride, class D>
void sweep_line(D d, const Sweep& s, const Destination& to, Range channels) {
  constexpr int kMost = kMostPixels<kTaps>;
  // Three taps do so little for each position that branches would set their pace.
  [[maybe_unused]] const bool goes_straight = (s.pixels - 1) * kStride < s.inside.last;
  for (Range pixels; pixels.last < s.pixels;) {
    // The last two tiles share their pixels evenly, unless a full one leaves enough.
    const Index left = s.pixels - pixels.last;
    const Index count = left <= kMost ? left : left >= kMost + 7 ? kMost : left / 2;
    pixels = {pixels.last, pixels.last + count};
    if constexpr (kTaps == 3 && kLanes > 1) {
      if (goes_straight && count >= 7) {
        count == kMost ? sweep_pixels<3, kStride, kMost, kMost>(d, s, to, channels, pixels)
                       : sweep_pixels<3, kStride, 7, kMost>(d, s, to, channels, pixels);
        continue;
      }
    }
    sweep_pixels<kTaps, kStride, 0, kMost>(d, s, to, channels, pixels);
  }
}

template <int kTaps, class D>
void sweep_line(D d, const Sweep& s, const Destination& to, Range channels) {
  s.stride == 1 ? sweep_line<kTaps, 1>(d, s, to, channels) : sweep_line<kTaps, 2>(d, s, to, channels);
}

}  // namespace

void sweep(const Sweep& s, const Destination& to) {
  Range channels{0, s.channels};
  if constexpr (kLanes == 16) {
    const Index rest = s.channels % kLanes;
    if (s.taps == 3 && (s.channels < kLanes || (rest > 0 && rest <= kLanes / 2))) {
      channels.last -= rest;
      sweep_line<3>(HalfFloats(), s, to, {channels.last, s.channels});
    }
  }
  s.taps == 3   ? sweep_line<3>(kFloats, s, to, channels)
  : s.taps == 5 ? sweep_line<5>(kFloats, s, to, channels)
                : sweep_line<7>(kFloats, s, to, channels);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(sweep);

void sweep(const Sweep& sweep, const Destination& to) { HWY_DYNAMIC_DISPATCH(sweep)(sweep, to); }

}  // namespace tempra::cpu::simd
#endif
