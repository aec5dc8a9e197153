#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/taps.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

enum class Kind : std::uint8_t { Weighted, Sum, Max };

template <Kind kKind, int kPixels, int kVectors, class Last>
HWY_INLINE void slide_tile(const Taps& t, const Destination& to, Index pixel, Index channel, Last last) {
  Tile<kPixels, kVectors, Last> tile{last};
  kKind == Kind::Max ? tile.fill(-kInfinity) : tile.start(to, channel);
  const Index step = t.step;
  const float* input = t.input + pixel * step + channel;
  for (Index i = 0; i < t.count; ++i) {
    const float* tap = input + t.offsets[i];
    const float* weights = kKind == Kind::Weighted ? t.weights + t.weight_offsets[i] + channel : nullptr;
    tile.for_each([&](Vector& result, int p, Index c, auto lanes) HWY_ATTR {
      const Vector x = lanes.load(tap + p * step + c);
      if constexpr (kKind == Kind::Weighted) result = hn::MulAdd(x, kWhole.load(weights + c), result);
      if constexpr (kKind == Kind::Sum) result = hn::Add(result, x);
      if constexpr (kKind == Kind::Max) result = maximum(result, x);
    });
  }
  if (kKind == Kind::Max && to.bias != nullptr) tile.add(to.bias + channel, 0);
  tile.finish(to, pixel, channel);
}

/// Does all channels of `kPixels` pixels. The fewer those are, the more channels go side by side.
template <Kind kKind, int kPixels>
HWY_NOINLINE void slide_pixels(const Taps& t, const Destination& to, Index pixel) {
  constexpr int kVectors = kPixels <= 2 ? 4 : 2;
  Index c = 0;
  for (; c + kVectors * kLanes <= t.channels; c += kVectors * kLanes) {
    slide_tile<kKind, kPixels, kVectors>(t, to, pixel, c, kWhole);
  }
  for (; c < t.channels; c += kLanes) {
    slide_tile<kKind, kPixels, 1>(t, to, pixel, c, Part{std::min(kLanes, t.channels - c)});
  }
}

template <Kind kKind>
void slide(const Taps& t, const Destination& to) {
  constexpr int kMost = kKind == Kind::Weighted ? 6 : 4;
  Index pixel = 0;
  for (; pixel + kMost <= t.pixels; pixel += kMost) slide_pixels<kKind, kMost>(t, to, pixel);
  for (; pixel + 4 <= t.pixels; pixel += 4) slide_pixels<kKind, 4>(t, to, pixel);
  for (; pixel + 2 <= t.pixels; pixel += 2) slide_pixels<kKind, 2>(t, to, pixel);
  if (pixel < t.pixels) slide_pixels<kKind, 1>(t, to, pixel);
}

}  // namespace

void depthwise(const Taps& taps, const Destination& to) { slide<Kind::Weighted>(taps, to); }

void pool(Fold fold, const Taps& taps, const Destination& to) {
  fold == Fold::Max ? slide<Kind::Max>(taps, to) : slide<Kind::Sum>(taps, to);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(depthwise);
HWY_EXPORT(pool);

void depthwise(const Taps& taps, const Destination& to) { HWY_DYNAMIC_DISPATCH(depthwise)(taps, to); }
void pool(Fold fold, const Taps& taps, const Destination& to) { HWY_DYNAMIC_DISPATCH(pool)(fold, taps, to); }

}  // namespace tempra::cpu::simd
#endif
