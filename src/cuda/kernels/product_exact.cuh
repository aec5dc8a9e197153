// What multiply_tiles() does, in ordinary arithmetic.
#pragma once

template <class T>
TEMPRA_INLINE void add_product(T (&sums)[kTilesDown][kTilesAcross * 4], int m, int n, T left, T right) {
  T& sum = sums[m / 2][n / 2 * 4 + m % 2 * 2 + n % 2];
  sum = scalar::add(sum, scalar::mul(left, right));
}

template <class T>
TEMPRA_INLINE void multiply_exactly(const char* a, const char* b, T (&sums)[kTilesDown][kTilesAcross * 4]) {
  using Chunk = Vec<Element, kChunk>;
  FOR_UNROLLED (int byte = 0; byte < 32; byte += 16) {
    Chunk left[kTilesDown * 2];
    FOR_UNROLLED (int m = 0; m < kTilesDown * 2; ++m) {
      left[m] = *reinterpret_cast<const Chunk*>(a + (m * 8 + fragment_lane() / 4) * kPitch + byte);
    }
    FOR_UNROLLED (int n = 0; n < kTilesAcross * 2; ++n) {
      const Chunk right =
          *reinterpret_cast<const Chunk*>(b + (n / 2 * 8 + fragment_lane() % 4 * 2 + n % 2) * kPitch + byte);
      FOR_UNROLLED (int k = 0; k < kChunk; ++k) {
        FOR_UNROLLED (int m = 0; m < kTilesDown * 2; ++m) add_product<T>(sums, m, n, left[m][k], right[k]);
      }
    }
  }
}

// In a transposed tile each four rows of a thread are neighbours, and its columns are in their own order.
TEMPRA_INLINE int row_in_slot(u32 slot) {
  return kTransposes ? slot / 32 * 32 + slot % 4 * 8 + slot / 4 % 8 : slot;
}

// Vectors along the depth put all operands of one k into one bank of registers, which stalls every other
// multiply-add. Vectors across it do not. This takes a whole stage.
template <class T>
TEMPRA_INLINE void multiply_transposed(const char* a, const char* b,
                                       T (&sums)[kTilesDown][kTilesAcross * 4]) {
  static_assert(sizeof(T) == 4 && kTilesDown % 2 == 0 && kTilesAcross % 4 == 0);
  a += fragment_lane() / 4 * 16, b += fragment_lane() % 4 * 32;
  FOR_UNROLLED (int k = 0; k < kTileDepth; ++k) {
    Vec<T, 4> left[kTilesDown / 2], right[kTilesAcross / 2];
    FOR_UNROLLED (int m = 0; m < kTilesDown / 2; ++m)
      left[m] = *reinterpret_cast<const Vec<T, 4>*>(a + transposed_offset<kTileRows>(m * 32, k));
    FOR_UNROLLED (int n = 0; n < kTilesAcross / 2; ++n)
      right[n] =
          *reinterpret_cast<const Vec<T, 4>*>(b + transposed_offset<kTileColumns>(n / 2 * 32 + n % 2 * 4, k));
    FOR_UNROLLED (int m = 0; m < kTilesDown * 2; ++m) {
      FOR_UNROLLED (int n = 0; n < kTilesAcross * 2; ++n)
        add_product(sums, m, n, left[m / 4][m % 4], right[n / 4][n % 4]);
    }
  }
}
