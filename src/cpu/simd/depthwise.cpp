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

/// A window of three lines of three taps, for one vector of channels. All its weights stay in registers, and
/// the sums of the pixels that it has begun roll along with it.
template <int kStride, class D>
class RollingWindow {
 public:
  HWY_INLINE RollingWindow(const Sweep& s, const float* bias, Index channel, Index start)
      : input_(s.input + s.offsets[0] + start * s.step + channel),
        step_(s.step),
        lines_{0, s.offsets[1] - s.offsets[0], s.offsets[2] - s.offsets[0]} {
    const Index own = s.is_uniform ? 0 : channel;
    TEMPRA_UNROLL
    for (int i = 0; i < 9; ++i)
      taps_[i % 3][i / 3] = hn::LoadU(D(), s.weights + s.weight_offsets[i / 3] + i % 3 * s.tap_stride + own);
    one_tap_ = two_taps_ = bias_ = bias != nullptr ? hn::LoadU(D(), bias + own) : hn::Zero(D());
    move_on(start >= s.inside.first);
    if (kStride == 1) move_on(start + 1 < s.inside.last);
  }

  /// The arguments say which of the pixel's later taps exist.
  HWY_INLINE hn::Vec<D> next_pixel(bool has_second, bool has_third) {
    if (kStride == 2) move_on(has_second);
    return move_on(has_third);
  }

 private:
  /// Returns the sum for which this position is the third.
  HWY_INLINE hn::Vec<D> move_on(bool exists) {
    hn::Vec<D> sums[3] = {bias_, one_tap_, two_taps_};
    TEMPRA_UNROLL
    for (int i = 0; i < 3; ++i) {
      if (!exists) break;
      hn::Vec<D> x = hn::LoadU(D(), input_ + lines_[i]);
      keep_in_register(x);
      TEMPRA_UNROLL
      for (int t = 2; t >= 0; --t) sums[t] = hn::MulAdd(x, taps_[t][i], sums[t]);
    }
    input_ += step_;
    one_tap_ = sums[0], two_taps_ = sums[1];
    return sums[2];
  }

  const float* input_;
  Index step_, lines_[3];
  hn::Vec<D> taps_[3][3], bias_, one_tap_, two_taps_;
};

template <bool kHasHigh, class V>
HWY_INLINE V bounded(V x, V low, V high) {
  return kHasHigh ? clamp(x, low, high) : at_least(x, low);
}

template <int kStride, bool kHasHigh, class D>
HWY_NOINLINE void roll_pixels(D d, const Sweep& s, const Destination& to, Range channels, Range pixels) {
  constexpr Index kWidth = hn::MaxLanes(D());
  const Index stride = to.stride, whole = std::min(pixels.last, (s.inside.last - 3) / kStride + 1);
  const hn::Vec<D> low = hn::Set(d, to.low), high = hn::Set(d, to.high);
  for (Index next = channels.first; next < channels.last; next += kWidth) {
    const Index c = std::min(next, channels.last - kWidth);
    RollingWindow<kStride, D> window(s, to.bias, c, pixels.first * kStride);
    float* result = to.data + pixels.first * stride + c;
    Index p = pixels.first;
    _Pragma("GCC unroll 2") for (; p < whole; ++p, result += stride)
        hn::StoreU(bounded<kHasHigh>(window.next_pixel(true, true), low, high), d, result);
    for (; p < pixels.last; ++p, result += stride)
      hn::StoreU(bounded<kHasHigh>(window.next_pixel(p * kStride + 1 < s.inside.last, false), low, high), d,
                 result);
  }
}

/// A vector may be only part of a cache line, whose rest must still be there for the next. A plane's copy is
/// small anyway.
template <class D>
void roll_line(D d, const Sweep& s, const Destination& to, Range channels) {
  const Index parts = kLanes >= 16 || s.is_uniform
                          ? 1
                          : divide_up(s.pixels, std::max<Index>(1024 / std::max<Index>(s.step, 1), 16));
  for (Index i = 0; i < parts; ++i) {
    const Range pixels = Range{0, s.pixels}.part(i, parts);
    s.stride == 2         ? roll_pixels<2, true>(d, s, to, channels, pixels)
    : to.high < kInfinity ? roll_pixels<1, true>(d, s, to, channels, pixels)
                          : roll_pixels<1, false>(d, s, to, channels, pixels);
  }
}

template <int kTaps, class D>
void sweep_line(D d, const Sweep& s, const Destination& to, Range channels) {
  // Rolling does a little more work at the end of a line.
  if (kTaps == 3 && s.lines == 3 && s.pixels >= 12 && s.inside.first <= 1 && s.inside.last >= 3 &&
      to.residual == nullptr)
    return roll_line(d, s, to, channels);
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
