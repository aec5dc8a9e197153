// A softmax that takes its keys kKeys at a time, with a running maximum and sum. Scores lie as mma and wgmma
// both leave them: a thread has two of each eight keys, for two queries.
#pragma once

using Scores = float[kKeys / 8][4];
using Weights = u32[kKeys / 16][4];

template <class Combine>
TEMPRA_INLINE float across_quad(float value, Combine combine) {
  value = combine(value, shuffle_xor(value, 1));
  return combine(value, shuffle_xor(value, 2));
}

// The bias of a thread's pair of scores `i`.
TEMPRA_INLINE Vec<Bias::Stored, 2> fetch_bias(const Params& p, int i, Index first_key, Index query,
                                              Index batch) {
  const Place at{first_key + Index(threadIdx.x % 4 * 2 + i / 2 * 8),
                 lesser(query + i % 2 * 8, queries(p) - 1), batch};
  return fetch<Bias, 2>(p, at, valid_columns<2>(at.column, keys(p)));
}

TEMPRA_INLINE void drop_absent_keys(const Params& p, Scores& scores, Index first_key) {
  if (first_key + kKeys <= keys(p)) return;
  const int present = int(keys(p) - first_key) - threadIdx.x % 4 * 2;
  FOR_UNROLLED (int i = 0; i < kKeys / 2; ++i) {
    if (i / 4 * 8 + i % 2 >= present) scores[i / 4][i % 4] = lowest<float>();
  }
}

// Sixteen keys' weights, as the left operand of a product.
TEMPRA_INLINE void narrow_weights(u32 (&a)[4], const Scores& weights, int slice) {
  FOR_UNROLLED (int i = 0; i < 4; ++i) {
    const float* pair = weights[2 * slice + i / 2] + i % 2 * 2;
    a[i] = narrow_pair<Element>(pair[0], pair[1]);
  }
}

// What a thread knows of its two queries. Only scores with a bias come scaled.
template <int kValueTiles>
struct Running {
  float highest[2] = {lowest<float>(), lowest<float>()}, total[2] = {};
  float sums[kValueTiles][4] = {};
  // Whether each of the warp's queries has a maximum of moderate size.
  bool steady = false;

  // The weight of a score that lies this far above another.
  static TEMPRA_INLINE float weight_of(float distance) { return quick::exp2(distance * unit()); }

  // Turns scores into weights, and rescales what came before. The whole warp calls it.
  TEMPRA_INLINE void absorb(Scores& scores) {
    float base[2];
    FOR_UNROLLED (int half = 0; half < 2; ++half) {
      float tops[2] = {highest[half], lowest<float>()};
      FOR_UNROLLED (int i = 0; i < kKeys / 4; ++i)
        tops[i % 2] = fmaxf(tops[i % 2], scores[i / 2][2 * half + i % 2]);
      const float top = across_quad(fmaxf(tops[0], tops[1]), Max{});
      base[half] = top == lowest<float>() ? 0 : top;
      const float decay = weight_of(highest[half] - base[half]);
      highest[half] = top;
      total[half] *= decay;
      FOR_UNROLLED (auto& tile : sums) tile[2 * half] *= decay, tile[2 * half + 1] *= decay;
    }
    // One instruction both scales and shifts a score, unless rounding the scaled shift would show.
    steady = kIsHalf<Element> && __all_sync(~0U, fmaxf(fabsf(highest[0]), fabsf(highest[1])) * unit() <= 512);
    if (!steady) {
      FOR_UNROLLED (int i = 0; i < kKeys / 2; ++i) scores[i / 4][i % 4] -= base[i % 4 / 2];
      base[0] = base[1] = 0;
    }
    float parts[4] = {total[0], 0, total[1], 0};
    FOR_UNROLLED (auto& tile : scores) {
      FOR_UNROLLED (int e = 0; e < 4; ++e)
        parts[e] += tile[e] = quick::exp2(fmaf(tile[e], unit(), base[e / 2] * -unit()));
    }
    total[0] = parts[0] + parts[1], total[1] = parts[2] + parts[3];
  }

  // Any base will do under which no weight overflows, and the last maximum nearly always does. Where it does
  // not this returns false, and has changed nothing. The scores still lack `factor`.
  TEMPRA_INLINE bool absorb_with_old_maximum(const Scores& scores, float factor, Weights& weights) {
    if (!steady) return false;
    float parts[2];
    Scores raised;
    FOR_UNROLLED (int i = 0; i < kKeys / 2; ++i) {
      const float weight =
          quick::exp2(fmaf(scores[i / 4][i % 4], factor * unit(), highest[i % 4 / 2] * -unit()));
      raised[i / 4][i % 4] = weight;
      parts[i % 4 / 2] = i == 0 || i == 2 ? weight : parts[i % 4 / 2] + weight;
    }
    FOR_UNROLLED (int k = 0; k < kKeys / 16; ++k) narrow_weights(weights[k], raised, k);
    if (!__all_sync(~0U, parts[0] + parts[1] < 0x1p15F)) return false;
    total[0] += parts[0], total[1] += parts[1];
    return true;
  }

 private:
  static TEMPRA_INLINE float unit() { return 1.44269504F * (kBiased ? 1 : scale()); }
};
