// How hopper_product.cuh multiplies in fp32. A step is 32 of depth. Its input is cut into thirds in
// registers, and its weights come as thirds: for each eight columns, three tiles of 64-byte rows in that
// swizzle.
#pragma once

#include "hopper_tile.cuh"
#include "thirds.cuh"

class Thirds {
 public:
  // `rows` are the warp's 16, in a stage.
  TEMPRA_INLINE void load_from(const char* rows) {
    const u32 row = threadIdx.x % 32 / 4;
    FOR_UNROLLED (int i = 0; i < 4; ++i) {
      const int slice = i / 2, half = i % 2;
      const auto four = *reinterpret_cast<const Vec<float, 4>*>(rows + (row + half * 8) * kRowBytes +
                                                                ((threadIdx.x % 4 * 2 + slice) ^ row) * 16);
      FOR_UNROLLED (int pair = 0; pair < 2; ++pair) {
        const ThirdsOfPair thirds = thirds_of(four[2 * pair], four[2 * pair + 1]);
        FOR_UNROLLED (int third = 0; third < 3; ++third)
          words_[third * 2 + slice][pair * 2 + half] = thirds.words[third];
      }
    }
  }

  // Tensor cores cut their sums off and do not round them. So these are only one step's, which the caller
  // adds up, and the smallest terms come first.
  TEMPRA_INLINE void start_products(u32 weights, float* sums) {
    constexpr int kTileBytes = 8 * 64;
    const u64 first = describe_narrow(weights, 3 * kTileBytes);
    settle(words_);
    begin_products();
    FOR_UNROLLED (int order = 2; order >= 0; --order) {
      FOR_UNROLLED (int i = 0; i < 2 * (order + 1); ++i)
        wgmma(sums, words_[i], moved(first, (order - i / 2) * kTileBytes + i % 2 * 32), order < 2 || i > 0);
    }
    commit_products();
  }

  TEMPRA_INLINE void end_products() {
    await_products<0>();
    settle(words_);
  }

 private:
  u32 words_[3 * 2][4];
};
