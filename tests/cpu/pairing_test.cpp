#include <cmath>
#include <cstdlib>

#include "cpu/simd/simd.h"
#include "cpu/targets.h"

namespace tempra::test {
namespace {

/// Multiplies in pairs on any CPU that has vectors.
class Pairs : public Targets {
 protected:
  void SetUp() override {
    Targets::SetUp();
    if (cpu::simd::paired_tile_rows() == 0) GTEST_SKIP() << "this instruction set has no vectors";
    setenv("TEMPRA_CPU_PAIRS", "on", 1);
  }
  void TearDown() override {
    unsetenv("TEMPRA_CPU_PAIRS");
    Targets::TearDown();
  }
};

constexpr std::int64_t kRows = 23, kDepth = 256, kColumns = 128;

/// A product whose operands `change(x, w)` has altered, with results that stay near 1 or are large.
template <class F>
Recipe altered_product(F change) {
  return [=](Case& c) {
    c.scale = 0.02;
    const Tensor x = c.random.tensor(DType::F32, {kRows, kDepth}, -1, 1);
    const Tensor w = c.random.tensor(DType::F32, {kDepth, kColumns}, -0.1, 0.1);
    change(x.values<float>(), w.values<float>());
    return Values{matmul(c.given(x), c.builder.constant(w))};
  };
}

TEST_P(Pairs, AtEverySize) {
  for (const std::int64_t depth : {64, 784}) {
    const auto recipe = [&](Case& c) {
      const Value x = c.input({c.open({21, 1, 8, 9, 10, 11, 130}), depth});
      return Values{relu(linear(c, x, 203) + c.input({x.dim(0), 203}))};
    };
    EXPECT_EQ(check(recipe), "gemm in pairs");
  }
  const auto strided = [](Case& c) { return Values{convolve(c, c.input({2, 7, 9, 16}), 128, {3, 2})}; };
  EXPECT_EQ(check(strided), "conv gemm in pairs");
  check([](Case& c) { return Values{convolve(c, c.input({1, 6, 6, 32}), 128, {3, 1, 4})}; });
}

TEST_P(Pairs, RowsAndColumnsOfAnyScaleKeepTheirDigits) {
  check([](Case& c) {
    std::vector<double> rows, columns;
    for (int i = 0; i < kRows; ++i) rows.push_back(std::pow(10, 2 * i - 22));
    for (int j = 0; j < kColumns; ++j) columns.push_back(std::pow(10, j % 19 - 9));
    const Tensor x = c.random.tensor(DType::F32, {kRows, kDepth}, 0, 1);
    const Tensor w = c.random.tensor(DType::F32, {kDepth, kColumns}, 0, 1);
    for (int i = 0; i < x.size(); ++i) x.values<float>()[i] *= static_cast<float>(rows[i / kDepth]);
    for (int i = 0; i < w.size(); ++i) w.values<float>()[i] *= static_cast<float>(columns[i % kColumns]);
    c.scale = 0;
    return Values{matmul(c.given(x), c.builder.constant(w))};
  });
}

TEST_P(Pairs, AnOutlierSpoilsNothing) {
  for (const float outlier : {1e3F, -1e30F, 3e38F, NAN, HUGE_VALF}) {
    check(altered_product([&](auto x, auto w) {
      x[5 * kDepth + 6] = x[22 * kDepth] = outlier;
      w[6 * kColumns + 3] = w[70] = 0;
    }));
    check(altered_product([&](auto x, auto w) {
      w[6 * kColumns + 3] = outlier;
      x[6] = 0;
    }));
  }
}

TEST_P(Pairs, LargeFeaturesMayHaveSmallWeights) {
  for (const int every : {2, 10, 100}) {
    check(altered_product([&](auto x, auto w) {
      for (int i = 0; i < kRows * kDepth; ++i) x[i] *= i % kDepth % every == 0 ? 1e5F : 1;
      for (int i = 0; i < kDepth * kColumns; ++i) w[i] *= i / kColumns % every == 0 ? 1e-5F : 1;
    }));
  }
}

TEST_P(Pairs, WholeNumbersAndZerosStayExact) {
  check([](Case& c) {
    const Tensor w = c.random.tensor(DType::F32, {kDepth, kColumns}, 100, 255);
    for (float& value : w.values<float>()) value = std::round(value);
    const Value x = cast(c.input({kRows, kDepth}, DType::I32, 0, 255), DType::F32);
    return Values{cast(matmul(x, c.builder.constant(w)), DType::I32)};
  });
  check([](Case& c) {
    c.scale = 0;
    return Values{matmul(c.input({kRows, kDepth}, DType::F32, 0, 0), c.weights({kDepth, kColumns}))};
  });
}

INSTANTIATE_TEST_SUITE_P(, Pairs, ::testing::Values("avx512", "avx2", "baseline"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace tempra::test
