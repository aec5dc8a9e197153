#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/gemm.cpp"
#include <hwy/foreach_target.h>

#include "core/error.h"
#include "cpu/simd/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

/// Narrow panels get more rows, to hide the latency of the sums. More than 8 would not fit their addresses in
/// registers.
constexpr int most_rows(Index vectors) {
  if (vectors > kPanelVectors) return static_cast<int>((kRegisters - vectors - 1) / vectors);
  return 2 * vectors <= kPanelVectors ? 8 : 6;
}

/// A tile while its sums are made. If only half of each row's last vector counts, that is kept in `halves`.
template <int kRows, int kVectors, class Last>
struct Sums : Tile<kRows, kVectors, Last> {
  static constexpr int kFull = std::is_same_v<Last, HalfPart> ? kVectors - 1 : kVectors;
  hn::Vec<HalfFloats> halves[kRows];

  HWY_INLINE void open() {
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if constexpr (kFull < kVectors) halves[r] = LowerHalf(HalfFloats(), this->at[r][kFull]);
    }
  }

  HWY_INLINE void accumulate(const float* const* rows, Index offset, const float* panel) {
    Vector b[kVectors];
    TEMPRA_UNROLL
    for (int v = 0; v < kFull; ++v) keep_in_register(b[v] = kWhole.load(panel + v * kLanes));
    [[maybe_unused]] const auto half = hn::LoadU(HalfFloats(), panel + (kVectors - 1) * kLanes);
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Vector a = splat(rows[r][offset]);
      TEMPRA_UNROLL
      for (int v = 0; v < kFull; ++v) {
        this->at[r][v] = hn::MulAdd(a, b[v], this->at[r][v]);
        if constexpr (kVectors <= kPanelVectors) keep_in_register(this->at[r][v]);
      }
      if constexpr (kFull > 1) keep_alive(a);
      if constexpr (kFull < kVectors) {
        const auto low = kFull > 0 ? LowerHalf(HalfFloats(), a) : hn::Set(HalfFloats(), rows[r][offset]);
        halves[r] = hn::MulAdd(low, half, halves[r]);
      }
    }
  }

  HWY_INLINE void close() {
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) {
      if constexpr (kFull < kVectors) this->at[r][kFull] = ZeroExtendVector(kFloats, halves[r]);
    }
  }
};

/// So few sums would each wait for their last addition, so the odd terms get sums of their own.
constexpr bool splits(int rows, int vectors) { return rows * vectors <= 6; }

template <int kRows, int kVectors, class Last>
HWY_NOINLINE void multiply_tiles(const Product& p, const Destination& to, Range range, Last last,
                                 Prefetcher& shared_prefetcher) {
  constexpr Index kWidth = kVectors * kLanes;
  Prefetcher prefetcher = shared_prefetcher;
  for (Index row = range.first; row < range.last; row += kRows) {
    const float* rows[kRows];
    TEMPRA_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = p.a + p.row_offsets[row + r];
    if (to.residual != nullptr && !p.suspends)
      fetch_tile<kRows, kWidth>(to.residual + row * to.residual_stride, to.residual_stride);

    Sums<kRows, kVectors, Last> sums{{last}};
    const bool is_balanced = kVectors == kPanelVectors && p.scales != nullptr;
    is_balanced || p.resumes ? sums.fill(0) : sums.start(to, 0);
    sums.open();
    const float* panel = p.panel;
    const Index* offset = p.depth_offsets;
    const Index* end = offset + p.depth;
    if constexpr (kVectors > kPanelVectors && !splits(kRows, kVectors)) {
      // These tiles take every register, and GCC would spill if it saw two terms at once.
      _Pragma("GCC unroll 2") for (; offset != end; ++offset, panel += kWidth) {
        sums.accumulate(rows, *offset, panel);
        prefetcher.advance();
      }
    } else if (p.depth % 2 == 1) {
      sums.accumulate(rows, *offset++, panel);
      panel += kWidth;
    }
    constexpr bool kSplits = splits(kRows, kVectors);
    Sums<kRows, kVectors, Last> odd_sums{{last}};
    if constexpr (kSplits) odd_sums.fill(0);  // braces do not clear a NEON vector
    for (; offset != end; offset += 2, panel += 2 * kWidth) {
      sums.accumulate(rows, offset[0], panel);
      prefetcher.advance();
      (kSplits ? odd_sums : sums).accumulate(rows, offset[1], panel + kWidth);
      if constexpr (kWidth > kLineFloats) prefetcher.advance();
    }
    sums.close();
    if constexpr (kSplits) {
      sums.for_each([&](Vector& x, int r, Index c, auto)
                        HWY_ATTR { x = hn::Add(x, odd_sums.at[r][c / kLanes]); });
    }
    if (is_balanced) {
      restore_scale(sums, p, to, row);
    } else if (p.resumes) {
      sums.add(to.data + row * to.stride, to.stride);
    }
    p.suspends ? sums.store(to.data + row * to.stride, to.stride) : sums.finish(to, row, 0);
  }
  shared_prefetcher = prefetcher;
}

template <int kVectors, int kRows = most_rows(kVectors), class Last>
HWY_INLINE void multiply_rows(Index tile_rows, const Product& p, const Destination& to, Range range,
                              Last last, Prefetcher& prefetcher) {
  using Lanes = std::conditional_t<std::is_same_v<Last, HalfPart> && splits(kRows, kVectors), Part, Last>;
  if (tile_rows == kRows) return multiply_tiles<kRows, kVectors, Lanes>(p, to, range, last, prefetcher);
  if constexpr (kRows > 1) multiply_rows<kVectors, kRows - 1>(tile_rows, p, to, range, last, prefetcher);
}

template <int kVectors, class Last>
HWY_INLINE void multiply_panel(const Product& p, const Destination& to, Last last) {
  constexpr unsigned kWidth = kVectors * kLanes;
  constexpr unsigned kBytesPerAdvance = sizeof(float) * kWidth * (kWidth > kLineFloats ? 1 : 2);
  for_each_height<most_rows(kVectors), kBytesPerAdvance>(
      p, [&](Index height, Range rows, Prefetcher& prefetcher)
             HWY_ATTR { multiply_rows<kVectors>(height, p, to, rows, last, prefetcher); });
}

template <int kVectors>
HWY_INLINE void multiply_columns(const Product& p, const Destination& to) {
  const Index in_last = p.columns - (kVectors - 1) * kLanes;
  if (in_last <= 0) {
    if constexpr (kVectors > 1) multiply_columns<kVectors - 1>(p, to);
  } else if constexpr (kLanes == 16) {
    if constexpr (kVectors <= 3) {
      if (in_last <= kLanes / 2) return multiply_panel<kVectors>(p, to, HalfPart{{in_last}});
    }
    multiply_panel<kVectors>(p, to, Part{in_last});  // Masks are free here, which halves the code.
  } else if (in_last == kLanes) {
    multiply_panel<kVectors>(p, to, kWhole);
  } else if constexpr (kLanes > 1) {
    multiply_panel<kVectors>(p, to, Part{in_last});
  }
}

/// One row has too few sums in a panel to keep the multipliers busy, so it takes several.
template <int kPanels>
HWY_INLINE void multiply_panels(const float* row, Index depth, const float* panels, Range left,
                                const Destination& to) {
  constexpr Index kWidth = kPanelVectors * kLanes;
  for (; left.size() >= kPanels; left.first += kPanels) {
    Tile<1, kPanels * kPanelVectors> sums;
    sums.start(to, left.first * kWidth);
    const float* first = panels + left.first * depth * kWidth;
    for (Index k = 0; k < depth; ++k, first += kWidth) {
      const Vector a = splat(row[k]);
      sums.for_each([&](Vector& sum, int, Index c, Whole) HWY_ATTR {
        sum = hn::MulAdd(a, kWhole.load(first + c / kWidth * depth * kWidth + c % kWidth), sum);
      });
    }
    sums.finish(to, 0, left.first * kWidth);
  }
  if constexpr (kPanels > 1) multiply_panels<kPanels / 2>(row, depth, panels, left, to);
}

}  // namespace

void multiply_row(const float* row, Index depth, const float* panels, Index count, const Destination& to) {
  multiply_panels<8 / kPanelVectors>(row, depth, panels, {0, count}, to);
}

void multiply(const Product& product, const Destination& to) {
  multiply_columns<kPanelVectors + 1>(product, to);
}

Index tile_rows(Index columns) { return most_rows(divide_up(columns, kLanes)); }

Machine machine() {
  const char* name = kLanes == 16 ? "AVX-512" : HWY_ARCH_ARM_A64 ? "NEON" : hwy::TargetName(HWY_TARGET);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  const bool has_spare_adders = __builtin_cpu_is("amd");
#else
  const bool has_spare_adders = false;  // or too few registers to use them
#endif
  return {name, kLanes, kPanelVectors * kLanes, has_spare_adders};
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(multiply);
HWY_EXPORT(multiply_row);
HWY_EXPORT(tile_rows);
HWY_EXPORT(machine);

void multiply(const Product& product, const Destination& to) { HWY_DYNAMIC_DISPATCH(multiply)(product, to); }
void multiply_row(const float* row, Index depth, const float* panels, Index count, const Destination& to) {
  HWY_DYNAMIC_DISPATCH(multiply_row)(row, depth, panels, count, to);
}
Index tile_rows(Index columns) { return HWY_DYNAMIC_DISPATCH(tile_rows)(columns); }
Machine machine() { return HWY_DYNAMIC_DISPATCH(machine)(); }

void limit_to(std::string_view instruction_set) {
  // Better targets have lower bits.
  const std::int64_t best = instruction_set == "avx512"     ? 1
                            : instruction_set == "avx2"     ? HWY_AVX2
                            : instruction_set == "baseline" ? HWY_STATIC_TARGET
                                                            : 0;
  if (best == 0) fail("TEMPRA_CPU_ISA is \"{}\". Set it to avx512, avx2 or baseline.", instruction_set);
  hwy::DisableTargets(best - 1);
}

}  // namespace tempra::cpu::simd
#endif
