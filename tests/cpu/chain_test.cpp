#include "cpu/targets.h"

namespace tempra::test {
namespace {

TEST_P(Targets, DepthwiseRunsFusedWithItsNeighbours) {
  const auto recipe = [](Case& c) {
    const Value x = c.input({2, 101, 67, 4});
    const Value wide = relu(convolve(c, x, 64, {1}));
    return Values{convolve(c, relu(convolve(c, wide, 64, {3}, 64)), 4, {1}) + x};
  };
  for (const int threads : {1, 3}) {
    const std::string kernels = check(recipe, threads);
    EXPECT_NE(kernels.find("gemm > depthwise > "), std::string::npos) << kernels;
  }
}

TEST_P(Targets, WindowsReadFromRingsAcrossImages) {
  const auto recipe = [](Case& c) {
    Value x = convolve(c, c.input({3, 75, 61, 2}), 48, {1});
    x = convolve(c, convolve(c, x, 48, {5}, 48), 48, {3, 1, 2}, 48);
    return Values{pool(convolve(c, x, 48, {3, 2}, 48), ir::Combine::Max, {2, 3})};
  };
  for (const int threads : {1, 3}) {
    const std::string kernels = check(recipe, threads);
    EXPECT_NE(kernels.find("> depthwise > depthwise"), std::string::npos) << kernels;
  }
}

TEST_P(Targets, APictureRunsInBands) {
  const auto recipe = [](Case& c) {
    Value x = relu(convolve(c, c.input({1, 363, 102, 1}), 16, {3}));
    x = relu(convolve(c, x, 16));
    return Values{convolve(c, pool(x, ir::Combine::Max, {3, 2}), 3, {2, 3, 1, 4})};
  };
  const std::string kernels = check(recipe, 2);
  // Without vectors, arithmetic is so slow that the rows made twice outweigh what the cache saves.
  EXPECT_NE(kernels.find(GetParam() == "baseline" ? " > " : "gemm > winograd 4x4 > pool"), std::string::npos)
      << kernels;
}

}  // namespace
}  // namespace tempra::test
