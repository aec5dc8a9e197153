// How the matrix products cut a panel's work into register tiles.
#if defined(TEMPRA_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TEMPRA_CPU_TILES_INL_H
#undef TEMPRA_CPU_TILES_INL_H
#else
#define TEMPRA_CPU_TILES_INL_H
#endif

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {

// Three quarters of the registers hold sums: 6 x 2 vectors of 16, and 6 x 4 of 32.
constexpr int kPanelVectors = kRegisters / 8;
constexpr Index kLineFloats = 16;

/// Walks over the next panel in steps small enough that this whole panel's work hides the fetching.
struct Prefetcher {
  const char* place;
  Index step;

  HWY_INLINE void advance() {
    __builtin_prefetch(place, 0, 2);
    place += step;
  }
};

/// Calls `f(height, rows, prefetcher)` for tiles of nearly equal height, since one of a row or two would wait
/// for its own sums. Each tile advances once for every `kBytesPerAdvance` that it reads of the panel.
template <unsigned kMostRows, unsigned kBytesPerAdvance, class F>
HWY_INLINE void for_each_height(const Product& p, const F& f) {
  const auto rows = static_cast<unsigned>(p.rows);
  const unsigned tiles = (rows + kMostRows - 1) / kMostRows;
  const unsigned height = rows / tiles, tall_rows = rows % tiles * (height + 1);
  Prefetcher prefetcher{reinterpret_cast<const char*>(p.panel), 0};
  if (p.next != nullptr) {
    prefetcher = {reinterpret_cast<const char*>(p.next),
                  std::min(64U, (kBytesPerAdvance + tiles - 1) / tiles)};
  }
  if (tall_rows > 0) f(height + 1, Range{0, tall_rows}, prefetcher);
  f(height, Range{tall_rows, p.rows}, prefetcher);
}

/// Fetches what a tile will add to its sums.
template <int kRows, Index kWidth>
HWY_INLINE void fetch_tile(const float* first, Index stride) {
  TEMPRA_UNROLL
  for (int r = 0; r < kRows; ++r) {
    for (Index c = 0; c < kWidth; c += kLineFloats) __builtin_prefetch(first + r * stride + c);
  }
}

/// Turns sums over a balanced panel into true ones, and adds them to the bias or to the partial sums.
template <class Sums>
HWY_INLINE void restore_scale(Sums& sums, const Product& p, const Destination& to, Index row) {
  const float* before = p.resumes ? to.data + row * to.stride : to.bias;
  const Index stride = p.resumes ? to.stride : 0;
  sums.for_each([&](Vector& x, int, Index c, auto) HWY_ATTR { x = hn::Mul(x, kWhole.load(p.scales + c)); });
  if (before != nullptr) sums.add(before, stride);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
