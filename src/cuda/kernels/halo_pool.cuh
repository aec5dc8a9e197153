// A pool that follows halo.cuh's convolution. A patch's results wait for it in shared memory.
#pragma once

constexpr int kKeptPitch = kTileColumns * sizeof(Store0::Stored) + 16,
              kKeptBytes = kPatchHeight * 16 * kKeptPitch;

template <int N>
using Kept = Vec<Store0::Stored, N>;

template <int N>
TEMPRA_INLINE Kept<N>& kept_at(char* kept, int x, int y, int column) {
  return *reinterpret_cast<Kept<N>*>(kept + (y * 16 + x) * kKeptPitch + column * sizeof(Store0::Stored));
}

// What stands for a pixel that the convolution does not have.
template <int N>
TEMPRA_INLINE Kept<N> pool_padding() {
  float values[N];
  FOR_UNROLLED (float& value : values) value = pool::Combine::identity<float>();
  return Kept<N>::from(values);
}

// Combines the taps of one window. Maxima of halves need no widening.
template <class Stored = Store0::Stored, class Tap>
TEMPRA_INLINE void pool_window(float (&values)[8], Tap tap) {
  constexpr int kTaps = kPoolTapsY * kPoolTapsX;
  constexpr bool kInPairs = __CUDA_ARCH__ >= 800 && kSame<pool::Combine, Max> && kSame<Stored, Half>;
  Vec<Stored, 8> first = tap(0);
  if constexpr (kInPairs) {
    FOR_UNROLLED (int i = 1; i < kTaps; ++i) {
      const Vec<Stored, 8> other = tap(i);
      FOR_UNROLLED (int j = 0; j < 4; ++j)
        asm("max.NaN.f16x2 %0, %0, %1;" : "+r"(first.words[j]) : "r"(other.words[j]));
    }
  }
  FOR_UNROLLED (int j = 0; j < 8; ++j) values[j] = first[j];
  FOR_UNROLLED (int i = 1; !kInPairs && i < kTaps; ++i) {
    const Vec<Stored, 8> other = tap(i);
    FOR_UNROLLED (int j = 0; j < 8; ++j) values[j] = pool::Combine{}(values[j], other[j]);
  }
}

TEMPRA_INLINE void pool_patch(const Params& p, char* kept, const Patch& patch, int first_column) {
  constexpr int kVectors = kTileColumns / 8;
  const int left = (patch.x + kPoolPadX) / kPoolStrideX, top = (patch.y + kPoolPadY) / kPoolStrideY;
  for (u32 i = threadIdx.x; i < kMadeDown * kMadeAcross * kVectors; i += kThreads) {
    const int column = i % kVectors * 8, x = i / kVectors % kMadeAcross, y = i / kVectors / kMadeAcross;
    const Place at{first_column + column,
                   (patch.image * made_height(p) + top + y) * made_width(p) + left + x};
    const int valid =
        left + x < made_width(p) && top + y < made_height(p) ? valid_columns<8>(at.column, kColumns) : 0;
    const auto extras = pool::fetch_extras<8>(p, at, valid);
    float values[8];
    pool_window(values, [&](int tap) {
      return kept_at<8>(kept, x * kPoolStrideX + tap % kPoolTapsX, y * kPoolStrideY + tap / kPoolTapsX,
                        column);
    });
    pool::finish(p, at, values, extras, valid);
  }
}
