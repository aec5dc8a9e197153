#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/pairs.cpp"
#include <hwy/foreach_target.h>

#include <bit>
#include <cmath>

#include "cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr Index kWidth = kPanelVectors * kLanes;
constexpr int kMostRows = 4;

/// Of every 16 terms, each with a sign here pairs with the next. More pairs would wait for the register file.
/// A negative one is taken as -(a0 - b1)(a1 - b0), so that the surplus of a positive row piles up slowly.
constexpr int kGroup = 16, kPairsInGroup = 3;
constexpr float kSigns[kGroup] = {1, 0, 0, 0, 0, 0, -1, 0, 0, 0, 1, 0, 0, 0, 0, 0};

/// The root mean square of what is balanced. It is so small that no finite row overflows by it.
constexpr float kLevel = 0x1p-12F;

/// What balances numbers with this mean square, as a power of two, or 0 if their range leaves no room.
float balancing_factor(float mean_square) {
  if (!(mean_square > 1e-30F && mean_square < 1e30F)) return 0;
  constexpr std::uint32_t kExponent = 0x7F800000;
  return kLevel / std::bit_cast<float>(std::bit_cast<std::uint32_t>(std::sqrt(2 * mean_square)) & kExponent);
}

template <class V>
HWY_INLINE V swap_neighbours(V x) {
  if constexpr (kLanes > 1) return hn::Reverse2(hn::DFromV<V>(), x);
  return x;
}

template <int kRows>
struct PairedSums : Tile<kRows, kPanelVectors> {
  using Row = Vector[kPanelVectors];

  static HWY_INLINE void load_row(Row& b, const float* panel) {
    TEMPRA_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) keep_in_register(b[v] = kWhole.load(panel + v * kLanes));
  }

  HWY_INLINE void add_single(const float* a, const float* panel) {
    Row b;
    load_row(b, panel);
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector x = splat(a[r * kPairedPitch]);
      TEMPRA_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        keep_in_register(this->at[r][v] = hn::MulAdd(x, b[v], this->at[r][v]));
      keep_alive(x);
    }
  }

  HWY_INLINE void add_pair(const float* a, const float* panel, bool is_negative) {
    Row b0, b1;
    load_row(b0, panel);
    load_row(b1, panel + kWidth);
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector a0 = splat(a[r * kPairedPitch]), a1 = splat(a[r * kPairedPitch + 1]);
      TEMPRA_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        Vector& sum = this->at[r][v];
        keep_in_register(sum = is_negative ? hn::NegMulAdd(hn::Sub(a0, b1[v]), hn::Sub(a1, b0[v]), sum)
                                           : hn::MulAdd(hn::Add(a0, b1[v]), hn::Add(a1, b0[v]), sum));
      }
    }
  }
};

template <int kRows>
HWY_NOINLINE void multiply_tiles(const Product& p, const float* surplus, const Destination& to, Range range,
                                 Prefetcher& shared_prefetcher) {
  Prefetcher prefetcher = shared_prefetcher;
  for (Index row = range.first; row < range.last; row += kRows) {
    if (to.residual != nullptr && !p.suspends)
      fetch_tile<kRows, kWidth>(to.residual + row * to.residual_stride, to.residual_stride);
    const float* a = p.a + row * kPairedPitch;
    PairedSums<kRows> sums;
    sums.for_each([&](Vector& x, int r, Index c, auto) HWY_ATTR {
      x = hn::Sub(splat(-a[r * kPairedPitch + kSurplusPlace]), kWhole.load(surplus + c));
    });
    const float *terms = a, *panel = p.panel;
    do {
      TEMPRA_UNROLL
      for (int k = 0; k < kGroup; ++k) {
        if (k > 0 && kSigns[k - 1] != 0) continue;
        kSigns[k] != 0 ? sums.add_pair(terms + k, panel + k * kWidth, kSigns[k] < 0)
                       : sums.add_single(terms + k, panel + k * kWidth);
        prefetcher.advance();
      }
      terms += kGroup;
      panel += kGroup * kWidth;
    } while (terms != a + p.depth);

    sums.for_each([&](Vector& x, int r, Index, auto)
                      HWY_ATTR { x = hn::Mul(x, splat(a[r * kPairedPitch + kScalePlace])); });
    restore_scale(sums, p, to, row);
    p.suspends ? sums.store(to.data + row * to.stride, to.stride) : sums.finish(to, row, 0);
  }
  shared_prefetcher = prefetcher;
}

template <int kRows = kMostRows>
HWY_INLINE void multiply_rows(Index height, const Product& p, const float* surplus, const Destination& to,
                              Range range, Prefetcher& prefetcher) {
  if (height == kRows) return multiply_tiles<kRows>(p, surplus, to, range, prefetcher);
  if constexpr (kRows > 1) multiply_rows<kRows - 1>(height, p, surplus, to, range, prefetcher);
}

/// Calls `f(vector, i)` for each vector i of each row of a panel.
template <class F>
HWY_INLINE void for_each_weight(const float* panel, Index depth, const F& f) {
  for (const float* end = panel + depth * kWidth; panel != end; panel += kWidth) {
    TEMPRA_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) f(kWhole.load(panel + v * kLanes), v);
  }
}

}  // namespace

bool balance_panel(float* panel, Index depth, float* scales) {
  Tile<2, kPanelVectors> totals;
  totals.fill(0);
  auto &squares = totals.at[0], &fractions = totals.at[1];
  for_each_weight(panel, depth, [&](Vector b, int v) HWY_ATTR {
    squares[v] = hn::MulAdd(b, b, squares[v]);
    fractions[v] = hn::Add(fractions[v], hn::Abs(hn::Sub(b, hn::Round(b))));
  });
  float sums[2][kWidth], factors[kWidth];
  totals.store(&sums[0][0], kWidth);
  for (Index j = 0; j < kWidth; ++j) {
    factors[j] = balancing_factor(sums[0][j] / static_cast<float>(depth));
    if (factors[j] == 0 || sums[1][j] == 0) return false;
  }
  for (Index j = 0; j < kWidth; ++j) scales[j] = 1 / factors[j];
  for (float* row = panel; row != panel + depth * kWidth; row += kWidth) {
    for (Index j = 0; j < kWidth; j += kLanes)
      kWhole.store(hn::Mul(kWhole.load(row + j), kWhole.load(factors + j)), row + j);
  }
  return true;
}

bool find_surplus(const float* panel, Index depth, float* surplus) {
  Tile<1, kPanelVectors> sums;
  sums.fill(0);
  for_each_weight(panel, depth, [&](Vector b, int v) HWY_ATTR {
    const auto is_tiny = hn::Lt(hn::Abs(b), splat(kLevel / 128));
    sums.at[0][v] = hn::Add(sums.at[0][v], hn::IfThenElseZero(is_tiny, splat(1)));
  });
  for (const Vector tiny : sums.at[0]) {
    if (!hn::AllTrue(kFloats, hn::Le(tiny, splat(4 + static_cast<float>(depth) / 32)))) return false;
  }
  sums.fill(0);
  for (Index k = 0; k < depth; k += 2) {
    if (kSigns[k % kGroup] == 0) continue;
    sums.for_each([&](Vector& x, int, Index c, auto) HWY_ATTR {
      const float* b = panel + k * kWidth + c;
      x = hn::MulAdd(hn::Mul(kWhole.load(b), splat(kSigns[k % kGroup])), kWhole.load(b + kWidth), x);
    });
  }
  sums.store(surplus, 0);
  return true;
}

bool balance_row(float* to, const Product& product, Index row) {
  const Index *offsets = product.depth_offsets, depth = product.depth;
  const float *from = product.a + product.row_offsets[row],
              *later = product.a + product.row_offsets[std::min(row + 2, product.rows - 1)];
  Vector squares = zero(), sizes = zero();
  for (Index k = 0; k < depth; k += kLanes) {
    __builtin_prefetch(later + offsets[k], 0, 2);
    const Vector a = kWhole.load(from + offsets[k]);
    squares = hn::MulAdd(a, a, squares);
    sizes = hn::Add(sizes, hn::Abs(a));
  }
  const float mean_square = sum_of(squares) / static_cast<float>(depth);
  const float mean_size = sum_of(sizes) / static_cast<float>(depth), factor = balancing_factor(mean_square);
  if (factor == 0 || 25 * mean_size * mean_size < mean_square) return false;

  Vector surplus = zero();
  for (Index k = 0; k < depth; k += kLanes) {
    const Vector a = hn::Mul(kWhole.load(from + offsets[k]), splat(factor));
    kWhole.store(a, to + k);
    surplus = hn::MulAdd(hn::Mul(a, kWhole.load(kSigns + k % kGroup)), swap_neighbours(a), surplus);
  }
  to[kSurplusPlace] = sum_of(surplus);
  to[kScalePlace] = 1 / factor;
  return true;
}

void multiply_pairs(const Product& p, const float* surplus, const Destination& to) {
  constexpr unsigned kBytesPerAdvance = sizeof(float) * kWidth * kGroup / (kGroup - kPairsInGroup) + 1;
  for_each_height<kMostRows, kBytesPerAdvance>(
      p, [&](Index height, Range rows, Prefetcher& prefetcher)
             HWY_ATTR { multiply_rows(height, p, surplus, to, rows, prefetcher); });
}

Index paired_tile_rows() { return kLanes > 1 ? kMostRows : 0; }

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(balance_panel);
HWY_EXPORT(find_surplus);
HWY_EXPORT(balance_row);
HWY_EXPORT(multiply_pairs);
HWY_EXPORT(paired_tile_rows);

bool balance_panel(float* panel, Index depth, float* scales) {
  return HWY_DYNAMIC_DISPATCH(balance_panel)(panel, depth, scales);
}

bool find_surplus(const float* panel, Index depth, float* surplus) {
  return HWY_DYNAMIC_DISPATCH(find_surplus)(panel, depth, surplus);
}

bool balance_row(float* to, const Product& product, Index row) {
  return HWY_DYNAMIC_DISPATCH(balance_row)(to, product, row);
}

void multiply_pairs(const Product& product, const float* surplus, const Destination& to) {
  HWY_DYNAMIC_DISPATCH(multiply_pairs)(product, surplus, to);
}

Index paired_tile_rows() { return HWY_DYNAMIC_DISPATCH(paired_tile_rows)(); }

}  // namespace tempra::cpu::simd
#endif
