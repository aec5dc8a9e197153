// A warp's two products in attention.cuh: of its 16 queries with kKeys keys, and of their weights with the
// values. They multiply halves or TF32 with mma.sync, or floats exactly.
#pragma once

// Where a thread's two columns of a tile of sums lie. The exact form loads four neighbours at once.
TEMPRA_INLINE int value_column(int tile) {
  return kTensorCores ? tile * 8 + threadIdx.x % 4 * 2 : tile / 2 * 16 + threadIdx.x % 4 * 4 + tile % 2 * 2;
}

TEMPRA_INLINE Vec<float, 4> four_floats(const char* at) {
  return *reinterpret_cast<const Vec<float, 4>*>(at);
}

TEMPRA_INLINE void score_keys(Scores& scores, const char* queries, const char* keys) {
  if constexpr (kTensorCores) {
    FOR_UNROLLED (int k = 0; k < kKeySlices; ++k) {
      u32 a[4], b[4];
      load_operand<Element>(a, queries + k * 32 + lane_offset_in_a(kKeyPitch));
      FOR_UNROLLED (int n = 0; n < kKeys / 8; n += 2) {
        load_operand<Element>(b, keys + n * 8 * kKeyPitch + k * 32 + lane_offset_in_b(kKeyPitch));
        mma<Element>(scores[n], a, b[0], b[1]), mma<Element>(scores[n + 1], a, b[2], b[3]);
      }
    }
  } else {
    queries += threadIdx.x % 32 / 4 * kKeyPitch, keys += threadIdx.x % 4 * 2 * kKeyPitch;
#pragma unroll 2
    for (int k = 0; k < kKeySlices * 32; k += 16) {
      const Vec<float, 4> a[] = {four_floats(queries + k), four_floats(queries + 8 * kKeyPitch + k)};
      FOR_UNROLLED (int i = 0; i < kKeys / 4; ++i) {
        const Vec<float, 4> b = four_floats(keys + (i / 2 * 8 + i % 2) * kKeyPitch + k);
        FOR_UNROLLED (int j = 0; j < 8; ++j) scores[i / 2][j % 2 * 2 + i % 2] += a[j % 2][j / 2] * b[j / 2];
      }
    }
  }
}

TEMPRA_INLINE void weigh_values(float (&sums)[kValueTiles][4], const Scores& weights, const char* values) {
  if constexpr (kIsHalf<Element>) {
    FOR_UNROLLED (int k = 0; k < kKeys / 16; ++k) {
      u32 a[4], b[4];
      narrow_weights(a, weights, k);
      FOR_UNROLLED (int n = 0; n < kValueTiles; n += 2) {
        load_matrices<true>(b, values + k * 16 * kValuePitch + n * 16 + lane_offset_in_a(kValuePitch));
        mma<Element>(sums[n], a, b[0], b[1]), mma<Element>(sums[n + 1], a, b[2], b[3]);
      }
    }
  } else if constexpr (kTensorCores) {
    // The depth may come in any order, so it takes the one that the weights have.
    values += threadIdx.x % 4 * 2 * kValuePitch + threadIdx.x % 32 / 4 * 4;
    FOR_UNROLLED (int k = 0; k < kKeys / 8; ++k) {
      const u32 a[] = {to_tf32(weights[k][0]), to_tf32(weights[k][2]), to_tf32(weights[k][1]),
                       to_tf32(weights[k][3])};
      FOR_UNROLLED (int n = 0; n < kValueTiles; ++n) {
        const auto* b = reinterpret_cast<const float*>(values + k * 8 * kValuePitch + n * 32);
        mma<Element>(sums[n], a, to_tf32(b[0]), to_tf32(b[kValuePitch / 4]));
      }
    }
  } else {
    FOR_UNROLLED (int key = 0; key < kKeys; ++key) {
      float a[2];
      FOR_UNROLLED (int half = 0; half < 2; ++half)
        a[half] = __shfl_sync(~0U, weights[key / 8][2 * half + key % 2], key % 8 / 2, 4);
      FOR_UNROLLED (int n = 0; n < kValueTiles; n += 2) {
        const Vec<float, 4> b = four_floats(values + key * kValuePitch + value_column(n) * 4);
        FOR_UNROLLED (int j = 0; j < 8; ++j) sums[n + j / 4][j % 4] += a[j % 4 / 2] * b[j / 4 * 2 + j % 2];
      }
    }
  }
}
