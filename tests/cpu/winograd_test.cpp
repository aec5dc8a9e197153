#include <cmath>

#include "cpu/targets.h"

namespace tempra::test {
namespace {

const ir::Sliding kSame{{3, 3}, {1, 1}, {1, 1}, {1, 1}};

TEST_P(Targets, WinogradAtEverySize) {
  for (const std::int64_t pad : {0, 1, 2}) {
    const auto recipe = [&](Case& c) {
      const Value x =
          c.input({c.open({1, 3, 1, 2, 1}), c.open({3, 6, 9, 4, 41}), c.open({8, 3, 14, 5, 38}), 19});
      const Value y = convolve(c, x, 21, {3, 1, 1, pad}) + c.weights({21});
      return Values{pad == 1 ? relu(y + c.input(y.shape())) : sigmoid(y)};
    };
    EXPECT_EQ(check(recipe), "winograd 4x4");
  }
}

TEST_P(Targets, WinogradOnSmallDeepMaps) {
  for (const int threads : {1, 5}) {
    const auto recipe = [](Case& c) { return Values{convolve(c, c.input({1, 9, 10, 200}), 210)}; };
    EXPECT_EQ(check(recipe, threads).substr(0, 8), "winograd");
  }
  EXPECT_EQ(check([](Case& c) { return Values{convolve(c, c.input({9, 2, 5, 17}), 70)}; }), "winograd 2x2");
}

TEST_P(Targets, AnOutlierSpoilsOnlyItsOwnWindows) {
  for (const double outlier : {1e4, -1e30, std::nan(""), HUGE_VAL}) {
    const auto recipe = [&](Case& c) {
      c.scale = 1;
      const Tensor x = c.random.tensor(DType::F32, {1, 18, 23, 16}, -1, 1);
      for (const int pixel : {0, 23 * 3 + 9, 23 * 10 + 16, 23 * 17 + 22})
        x.values<float>()[16 * pixel + 5] = outlier;
      return Values{convolve(c, c.given(x), 24)};
    };
    EXPECT_EQ(check(recipe), "winograd 4x4");
  }
}

TEST_P(Targets, WeightsWithOutliersKeepTheDirectForm) {
  const auto recipe = [](Case& c) {
    c.scale = 1;
    const Tensor weights = c.random.tensor(DType::F32, {8, 3, 3, 16}, -0.1, 0.1);
    weights.values<float>()[3] = 1e5F;
    return Values{conv(relu(c.input({1, 16, 16, 16})), c.builder.constant(weights), kSame, 1, {16, 16})};
  };
  EXPECT_EQ(check(recipe), "map, conv gemm");
}

}  // namespace
}  // namespace tempra::test
