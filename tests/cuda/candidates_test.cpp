// The tuner may pick any candidate, so each is run here and held to the plainest, and the winner to the
// reference.
#include "cuda/backend.h"
#include "cuda/switches.h"
#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

using enum Precision;

class EveryCandidate : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto why = cuda::why_unavailable(0)) GTEST_SKIP() << *why;
  }

  static void check(Precision precision, const Recipe& recipe) {
    const Switches switches("exhaustive");
    EXPECT_TRUE(agrees(*cuda::make_backend(0, {}), [&](Case& c) {
      c.builder.precision = precision;
      return recipe(c);
    }));
  }
};

Tensor identity_matrix(std::int64_t side) {
  std::vector<double> values(side * side);
  for (std::int64_t i = 0; i < side; ++i) values[i * side + i] = 1;
  return tensor_of(values, DType::F32, {side, side});
}

Value half_input(Case& c, const Dims& shape) { return cast(c.input(shape, DType::F16), DType::F32); }

TEST_F(EveryCandidate, OfADeepProduct) {
  check(FP16,
        [](Case& c) { return Values{relu(linear(c, half_input(c, {77, 1096}), 136) + c.input({77, 136}))}; });
}

TEST_F(EveryCandidate, OfAProductWithManyTiles) {
  check(FP16, [](Case& c) { return Values{cast(linear(c, half_input(c, {20011, 200}), 264), DType::F16)}; });
}

TEST_F(EveryCandidate, OfAThinConvolution) {
  check(FP16, [](Case& c) { return Values{relu(convolve(c, half_input(c, {2, 203, 181, 24}), 40))}; });
}

TEST_F(EveryCandidate, OfAThinConvolutionOnOtherGpus) {
  const Switches switches("portable");
  check(FP16,
        [](Case& c) { return Values{relu(convolve(c, half_input(c, {2, 163, 181, 32}), 40, {3, 1, 2}))}; });
}

TEST_F(EveryCandidate, OfAStem) {
  check(FP16, [](Case& c) { return Values{conv_layer(c, c.input({2, 3, 45, 51}), 40, {7, 2})}; });
}

TEST_F(EveryCandidate, OfAStemWhoseWindowsStartAtOddElements) {
  check(BF16, [](Case& c) { return Values{relu(convolve(c, c.input({3, 171, 203, 1}), 24, {5}))}; });
}

TEST_F(EveryCandidate, OfADilatedConvolutionInGroups) {
  check(BF16, [](Case& c) { return Values{convolve(c, c.input({3, 37, 41, 128}), 128, {3, 1, 2}, 16)}; });
}

TEST_F(EveryCandidate, OfTwoSummedConvolutions) {
  check(FP16, [](Case& c) {
    return Values{convolve(c, half_input(c, {2, 15, 14, 72}), 64) +
                  convolve(c, half_input(c, {2, 29, 27, 136}), 64, {1, 2})};
  });
}

TEST_F(EveryCandidate, OfAGatedProduct) {
  for (const Precision precision : {FP16, FP32}) {
    check(precision, [](Case& c) {
      const Value x = c.input({3011, 264});
      return Values{sigmoid(linear(c, x, 200)) * linear(c, x, 200) + c.input({3011, 200})};
    });
  }
}

TEST_F(EveryCandidate, OfAProductThatLosesNoBit) {
  check(FP32, [](Case& c) {
    const Value x = c.input({6007, 264}) * exp(c.input({6007, 264}) * 30);
    return Values{equal(matmul(x, c.builder.constant(identity_matrix(264))), x)};
  });
}

TEST_F(EveryCandidate, OfATf32Convolution) {
  check(TF32, [](Case& c) { return Values{convolve(c, c.input({1, 21, 19, 40}), 9)}; });
}

TEST_F(EveryCandidate, OfAnExactConvolution) {
  check(FP32, [](Case& c) { return Values{conv_layer(c, c.input({2, 19, 23, 17}), 70, {3, 2})}; });
  check(FP32, [](Case& c) { return Values{convolve(c, c.input({2, 19, 23, 64}), 128, {}, 2)}; });
}

TEST_F(EveryCandidate, OfWindows) {
  check(FP16, [](Case& c) {
    const Value x = c.input({2, 23, 29, 24});
    return Values{convolve(c, x, 24, {7}, 24), convolve(c, x, 24, {3, 2}, 24),
                  pool(x, ir::Combine::Max, {3, 2})};
  });
}

TEST_F(EveryCandidate, OfLines) {
  check(FP32, [](Case& c) {
    const Value x = c.input({3, 700, 40});
    return Values{mean(x, {1}), normalize(x, {1}, 1e-5F), softmax(c.input({5, 3000}), 1),
                  arg_reduce(x, 1, true)};
  });
}

TEST_F(EveryCandidate, OfADeepProductBeforeANorm) {
  check(FP16, [](Case& c) {
    const Value sum = linear(c, half_input(c, {3, 47, 1536}), 416) + c.input({3, 47, 416});
    return Values{normalize(sum, {2}, 1e-5F) * c.weights({416}), sum};
  });
}

TEST_F(EveryCandidate, OfANormWithAPrologue) {
  check(FP32, [](Case& c) {
    const Value x = c.input({5, 1003}), y = c.input({1003});
    return Values{x - y, normalize(tanh(x - y), {1}, 1e-5F)};
  });
}

TEST_F(EveryCandidate, OfAttention) {
  check(FP16, [](Case& c) {
    const Value q = half_input(c, {3, 70, 40}), k = half_input(c, {3, 197, 40}),
                v = half_input(c, {3, 197, 40});
    return Values{matmul(softmax(matmul(q, transpose(k, {0, 2, 1})) + c.input({3, 1, 197}), -1), v)};
  });
}

TEST_F(EveryCandidate, OfAttentionOnFloats) {
  for (const Precision precision : {FP32, TF32}) {
    check(precision, [](Case& c) {
      const Value q = c.input({3, 70, 20}), k = c.input({3, 197, 20});
      return Values{matmul(softmax(matmul(q, transpose(k, {0, 2, 1})), -1), c.input({3, 197, 41}))};
    });
  }
}

TEST_F(EveryCandidate, OfLongAttention) {
  check(FP16, [](Case& c) {
    const Value q = half_input(c, {2, 270, 128}), k = half_input(c, {2, 900, 128});
    return Values{matmul(softmax(matmul(q, transpose(k, {0, 2, 1})), -1), half_input(c, {2, 900, 72}))};
  });
}

TEST_F(EveryCandidate, OfAStemAndItsPool) {
  check(FP16, [](Case& c) {
    const Value stem = relu(convolve(c, c.input({2, 145, 151, 3}), 40, {7, 2}));
    return Values{cast(pool(stem, ir::Combine::Max, {3, 2}), DType::F16)};
  });
}

TEST_F(EveryCandidate, OfAGroupNorm) {
  check(FP16, [](Case& c) { return Values{normalize(half_input(c, {3, 1111, 32, 10}), {1, 3}, 1e-5F)}; });
}

}  // namespace
}  // namespace tempra::test
