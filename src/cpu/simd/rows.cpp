#include "cpu/simd/interleave.h"
#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

/// Long sums are made of short ones, so that their error grows slowly.
constexpr Index kShortSum = 64;

template <Fold kFold>
constexpr float kIdentity = kFold == Fold::Sum       ? 0
                            : kFold == Fold::Product ? 1
                            : kFold == Fold::Max     ? -kInfinity
                                                     : kInfinity;

template <Fold kFold>
HWY_INLINE Vector fold(Vector a, Vector b) {
  if constexpr (kFold == Fold::Sum) return hn::Add(a, b);
  if constexpr (kFold == Fold::Product) return hn::Mul(a, b);
  return kFold == Fold::Max ? maximum(a, b) : minimum(a, b);
}

template <Fold kFold>
HWY_INLINE float fold_lanes(Vector x) {
  if constexpr (kFold == Fold::Sum) return sum_of(x);
  if constexpr (kFold == Fold::Product) {
    float lanes[kLanes], product = 1;
    kWhole.store(x, lanes);
    for (const float lane : lanes) product *= lane;
    return product;
  }
  if (!hn::AllFalse(kFloats, hn::IsNaN(x))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(kFold == Fold::Max ? hn::MaxOfLanes(kFloats, x) : hn::MinOfLanes(kFloats, x));
}

/// Folds the vectors `term(i, lanes)` that make up a row.
template <Fold kFold, class F>
HWY_INLINE float fold_terms(Index count, const F& term) {
  Vector total = splat(kIdentity<kFold>);
  Index i = 0;
  while (i + 2 * kLanes <= count) {
    Vector even = splat(kIdentity<kFold>), odd = even;
    for (const Index end = std::min(count, i + 2 * kShortSum * kLanes); i + 2 * kLanes <= end;
         i += 2 * kLanes) {
      even = fold<kFold>(even, term(i, kWhole));
      odd = fold<kFold>(odd, term(i + kLanes, kWhole));
    }
    total = fold<kFold>(total, fold<kFold>(even, odd));
  }
  for (; i < count; i += kLanes) {
    const Part lanes{std::min(kLanes, count - i)};
    total = fold<kFold>(total, lanes.pad(term(i, lanes), kIdentity<kFold>));
  }
  return fold_lanes<kFold>(total);
}

/// Folds the vectors `term(row, i, lanes)` down each column.
template <Fold kFold, class F>
HWY_INLINE void fold_columns(float* to, Index rows, Index count, const F& term) {
  // The hardware fetches ahead along only a few long rows at once.
  const Index height = count > 128 ? 8 : kShortSum;
  for (Index first = 0; first < rows; first += height) {
    const Index last = std::min(rows, first + height);
    for_each_vector(count, [&](Index i, auto lanes) HWY_ATTR {
      Vector even = splat(kIdentity<kFold>), odd = even;
      Index row = first;
      for (; row + 2 <= last; row += 2) {
        even = fold<kFold>(even, term(row, i, lanes));
        odd = fold<kFold>(odd, term(row + 1, i, lanes));
      }
      if (row < last) even = fold<kFold>(even, term(row, i, lanes));
      even = fold<kFold>(even, odd);
      lanes.store(first == 0 ? even : fold<kFold>(lanes.load(to + i), even), to + i);
    });
  }
}

template <Fold kFold>
float fold_row_by(const float* x, Index count) {
  return fold_terms<kFold>(count, [&](Index i, auto lanes) HWY_ATTR { return lanes.load(x + i); });
}

template <Fold kFold>
void fold_rows_by(float* to, const float* x, Index stride, Index rows, Index count) {
  fold_columns<kFold>(to, rows, count, [&](Index row, Index i, auto lanes) HWY_ATTR {
    return lanes.load(x + row * stride + i);
  });
}

HWY_INLINE Vector square(Vector x) { return hn::Mul(x, x); }

}  // namespace

void standardize(float* to, const float* x, Index count, float mean, float scale) {
  for_each_vector(count, [&](Index i, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(hn::Sub(lanes.load(x + i), splat(mean)), splat(scale)), to + i);
  });
}

void standardize_columns(float* to, const float* x, Index count, const float* means, const float* scales) {
  for_each_vector(count, [&](Index i, auto lanes) HWY_ATTR {
    lanes.store(hn::Mul(hn::Sub(lanes.load(x + i), lanes.load(means + i)), lanes.load(scales + i)), to + i);
  });
}

void softmax(const Scores& s, const Destination& to) {
  // Each pass waits for the one before it, so short rows go through them side by side.
  constexpr Index kMostRows = 8;
  const Index together = s.columns <= 512 ? kMostRows : 1;
  for (Index first = 0; first < s.rows; first += together) {
    const Index rows = std::min(together, s.rows - first);
    float peaks[kMostRows], sums[kMostRows];
    for (Index r = 0; r < rows; ++r) {
      const float* x = s.data + (first + r) * s.stride;
      const float* bias = s.bias != nullptr ? s.bias + (first + r) * s.bias_stride : nullptr;
      float* y = to.data + (first + r) * to.stride;
      const Vector scale = splat(s.scale);
      peaks[r] = fold_terms<Fold::Max>(s.columns, [&](Index i, auto lanes) HWY_ATTR {
        const Vector score = hn::MulAdd(lanes.load(x + i), scale, bias ? lanes.load(bias + i) : zero());
        lanes.store(score, y + i);
        return score;
      });
    }
    for (Index r = 0; r < rows; ++r) {
      float* y = to.data + (first + r) * to.stride;
      const Vector peak = splat(peaks[r]);
      sums[r] = fold_terms<Fold::Sum>(s.columns, [&](Index i, auto lanes) HWY_ATTR {
        const Vector weight = normal_exp(hn::Sub(lanes.load(y + i), peak));
        lanes.store(weight, y + i);
        return weight;
      });
    }
    for (Index r = 0; r < rows; ++r) {
      float* y = to.data + (first + r) * to.stride;
      standardize(y, y, s.columns, 0, 1 / sums[r]);
    }
  }
}

void column_softmax(float* x, Index rows, Index columns) {
  for_each_vector(columns, [&](Index c, auto lanes) HWY_ATTR {
    Vector peak = lanes.load(x + c), sum = zero();
    for (Index i = 1; i < rows; ++i) peak = hn::Max(peak, lanes.load(x + i * columns + c));
    for (Index i = 0; i < rows; ++i) {
      const Vector weight = normal_exp(hn::Sub(lanes.load(x + i * columns + c), peak));
      lanes.store(weight, x + i * columns + c);
      sum = hn::Add(sum, weight);
    }
    for (Index i = 0; i < rows; ++i)
      lanes.store(hn::Div(lanes.load(x + i * columns + c), sum), x + i * columns + c);
  });
}

void log_softmax(float* to, const float* x, Index count) {
  standardize(to, x, count, fold_row_by<Fold::Max>(x, count), 1);
  // The peak's own 1 stays out of the sum, where it would swallow the small terms.
  const float rest = fold_terms<Fold::Sum>(count, [&](Index i, auto lanes) HWY_ATTR {
    return hn::IfThenZeroElse(hn::Eq(lanes.load(to + i), zero()), normal_exp(lanes.load(to + i)));
  });
  const float peaks = fold_terms<Fold::Sum>(count, [&](Index i, auto lanes) HWY_ATTR {
    return hn::IfThenElseZero(hn::Eq(lanes.load(to + i), zero()), splat(1));
  });
  standardize(to, to, count, std::log1p(rest + (peaks - 1)), 1);
}

float fold_row(Fold fold, const float* x, Index count) {
  constexpr std::array kForms = {fold_row_by<Fold::Sum>, fold_row_by<Fold::Max>, fold_row_by<Fold::Min>,
                                 fold_row_by<Fold::Product>};
  return kForms[static_cast<std::size_t>(fold)](x, count);
}

void fold_rows(Fold fold, float* to, const float* x, Index stride, Index rows, Index count) {
  constexpr std::array kForms = {fold_rows_by<Fold::Sum>, fold_rows_by<Fold::Max>, fold_rows_by<Fold::Min>,
                                 fold_rows_by<Fold::Product>};
  kForms[static_cast<std::size_t>(fold)](to, x, stride, rows, count);
}

void find_in_columns(float* to, const float* x, Index stride, Index rows, Index count, const float* wanted) {
  for_each_vector(count, [&](Index i, auto lanes) HWY_ATTR {
    const Vector target = lanes.load(wanted + i);
    Vector found = zero();
    for (Index row = rows; row-- > 0;) {
      const Vector value = lanes.load(x + row * stride + i);
      found = hn::IfThenElse(hn::Or(hn::Eq(value, target), hn::IsNaN(value)), splat(static_cast<float>(row)),
                             found);
    }
    lanes.store(found, to + i);
  });
}

float squares(const float* x, Index count, float mean) {
  return fold_terms<Fold::Sum>(
      count, [&](Index i, auto lanes) HWY_ATTR { return square(hn::Sub(lanes.load(x + i), splat(mean))); });
}

void column_squares(float* to, const float* x, Index stride, Index rows, Index count, const float* means) {
  fold_columns<Fold::Sum>(to, rows, count, [&](Index row, Index i, auto lanes) HWY_ATTR {
    return square(hn::Sub(lanes.load(x + row * stride + i), lanes.load(means + i)));
  });
}

void blend(float* to, const float* x, const Index* offsets, const float* weights, Index terms, Index count) {
  const auto sum_into = [&](auto tile, Index i) HWY_ATTR {
    tile.fill(0);
    for (Index t = 0; t < terms; ++t) {
      tile.for_each([&](Vector& sum, int, Index c, auto lanes) HWY_ATTR {
        sum = hn::MulAdd(splat(weights[t]), lanes.load(x + offsets[t] + i + c), sum);
      });
    }
    tile.store(to + i, 0);
  };
  Index i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) sum_into(Tile<1, 4>{}, i);
  for (; i < count; i += kLanes) sum_into(Tile<1, 1, Part>{{std::min(kLanes, count - i)}}, i);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(softmax);
HWY_EXPORT(column_softmax);
HWY_EXPORT(log_softmax);
HWY_EXPORT(fold_row);
HWY_EXPORT(fold_rows);
HWY_EXPORT(find_in_columns);
HWY_EXPORT(squares);
HWY_EXPORT(column_squares);
HWY_EXPORT(standardize);
HWY_EXPORT(standardize_columns);
HWY_EXPORT(blend);

void softmax(const Scores& scores, const Destination& to) { HWY_DYNAMIC_DISPATCH(softmax)(scores, to); }

void column_softmax(float* x, Index rows, Index columns) {
  HWY_DYNAMIC_DISPATCH(column_softmax)(x, rows, columns);
}

void log_softmax(float* to, const float* x, Index count) { HWY_DYNAMIC_DISPATCH(log_softmax)(to, x, count); }

float fold_row(Fold fold, const float* x, Index count) {
  return HWY_DYNAMIC_DISPATCH(fold_row)(fold, x, count);
}

void fold_rows(Fold fold, float* to, const float* x, Index stride, Index rows, Index count) {
  HWY_DYNAMIC_DISPATCH(fold_rows)(fold, to, x, stride, rows, count);
}

void find_in_columns(float* to, const float* x, Index stride, Index rows, Index count, const float* wanted) {
  HWY_DYNAMIC_DISPATCH(find_in_columns)(to, x, stride, rows, count, wanted);
}
float squares(const float* x, Index count, float mean) {
  return HWY_DYNAMIC_DISPATCH(squares)(x, count, mean);
}

void column_squares(float* to, const float* x, Index stride, Index rows, Index count, const float* means) {
  HWY_DYNAMIC_DISPATCH(column_squares)(to, x, stride, rows, count, means);
}

void standardize(float* to, const float* x, Index count, float mean, float scale) {
  HWY_DYNAMIC_DISPATCH(standardize)(to, x, count, mean, scale);
}

void standardize_columns(float* to, const float* x, Index count, const float* means, const float* scales) {
  HWY_DYNAMIC_DISPATCH(standardize_columns)(to, x, count, means, scales);
}

void blend(float* to, const float* x, const Index* offsets, const float* weights, Index terms, Index count) {
  HWY_DYNAMIC_DISPATCH(blend)(to, x, offsets, weights, terms, count);
}

}  // namespace tempra::cpu::simd
#endif
