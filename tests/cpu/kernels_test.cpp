#include <cmath>
#include <limits>

#include "cpu/targets.h"

namespace tempra::test {
namespace {

using ir::Combine;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST_P(Targets, RandomGraphs) {
  for (std::uint64_t seed = 1; seed <= 40; ++seed) check(random_graph, 1 + static_cast<int>(seed % 4), seed);
}

TEST_P(Targets, ProductsOfEveryTileShape) {
  for (const std::int64_t columns : {1, 7, 8, 13, 16, 24, 32, 37, 41, 48, 64, 67}) {
    check([&](Case& c) {
      const Value x = c.input({c.open({1, 2, 3, 4, 5, 6, 7, 8, 9, 23}), 19});
      return Values{relu(linear(c, x, columns) + c.input({x.dim(0), columns}))};
    });
  }
}

TEST_P(Targets, ProductsLargerThanTheCache) {
  check([](Case& c) { return Values{gelu(linear(c, c.input({250, 1700}), 90))}; });
  check([](Case& c) { return Values{relu(linear(c, c.input({3, 20001}), 33))}; });
}

TEST_P(Targets, Convolutions) {
  EXPECT_EQ(check([](Case& c) { return Values{relu(conv_layer(c, c.input({2, 3, 23, 301}), 20, {7, 2}))}; }),
            "conv gemm");
  check([](Case& c) { return Values{convolve(c, c.input({2, 9, 11, 12}), 18, {3, 1, 4}, 3)}; });
  check([](Case& c) { return Values{convolve(c, c.input({1, 5, 6, 7, 4}), 9, {3, 2})}; });
  for (const std::int64_t channels : {3, 16, 75}) {
    const auto recipe = [&](Case& c) {
      const Value x = c.input({2, 6, c.open({1, 9, 20}), channels});
      return Values{relu(convolve(c, x, channels, {5}, channels)), pool(x, Combine::Max, {3, 2}),
                    pool(x, Combine::Sum, {3})};
    };
    EXPECT_EQ(check(recipe), "depthwise, pool, pool");
  }
}

TEST_P(Targets, DepthwiseWithHalfAVectorOfChannels) {
  for (const std::int64_t channels : {8, 12, 20, 24}) {
    check([&](Case& c) {
      const Value x = c.input({1, 4, c.open({3, 8, 37}), channels});
      return Values{relu(convolve(c, x, channels, {3}, channels) + x),
                    convolve(c, x, channels, {3, 2}, channels)};
    });
  }
}

TEST_P(Targets, AResultReplacesOnlyAResidualThatIsSpent) {
  // The deep product is made in slices, whose partial sums lie where the result will.
  for (const std::int64_t depth : {24, 3000}) {
    check([&](Case& c) {
      const Value x = c.input({130, depth}), first = linear(c, x, 24);
      const Value second = relu(linear(c, x * 2, 24) + first), third = linear(c, second, 24) + second;
      return Values{softmax(linear(c, x * 3, 24) + third, -1), softmax(third, -1)};
    });
  }
}

TEST_P(Targets, TransposesOfEverySize) {
  check([](Case& c) {
    const Value x = c.input({2, c.open({3, 4, 7, 8, 70, 130, 5}), c.open({70, 5, 4, 9, 33, 131, 3})});
    return Values{transpose(x, {0, 2, 1}), transpose(x, {2, 1, 0}) * 2};
  });
}

TEST_P(Targets, CommonOperatorsHaveKernels) {
  const std::string kernels = check([](Case& c) {
    const Value x = c.input({2, 37, 6, 21});
    const Value positions = c.builder.constant(tensor_of({0, 1, 2, 3, 5, 5}, DType::I64, {3, 2}));
    return Values{softmax(x, -1),
                  softmax(x, -1, true),
                  normalize(x + 30, {2, 3}, 1e-5F),
                  normalize(x, {1, 3}, 1e-5F),
                  reduce(x, Combine::Sum, {0, 2}),
                  reduce(x, Combine::Max, {3}),
                  arg_reduce(x, 1, true),
                  cumulate(x, Combine::Sum, 1),
                  top_k(x, 4, -1, true)[1],
                  gather(x, c.indices({5}, 6), 2),
                  resample(x, {{1, positions, c.weights({3, 2})}, {2, positions, c.weights({3, 2})}}),
                  encoder_block(c, c.input({2, 29, 24}), 3)};
  });
  EXPECT_EQ(kernels.find("reference"), std::string::npos) << kernels;
  EXPECT_NE(kernels.find("attention"), std::string::npos) << kernels;
}

TEST_P(Targets, IntegersReduceByKernels) {
  for (const DType type : {DType::I32, DType::I64}) {
    const std::string kernels = check([&](Case& c) {
      const Value x = c.input({3, 9001, 2}, type, -9, 9);
      return Values{reduce(x, Combine::Sum, {1}), reduce(x, Combine::Min, {0, 2}),
                    reduce(x, Combine::Max, {2}), reduce(x, Combine::Product, {0}),
                    cumulate(x, Combine::Sum, 1)};
    });
    EXPECT_EQ(kernels.find("reference"), std::string::npos) << kernels;
  }
}

TEST_P(Targets, PicturesChangeTheirTypeAndLayout) {
  check([](Case& c) {
    const Value x = cast(c.input({2, 5, c.open({1, 7, 37}), 3}, DType::U8, 0, 255), DType::F32);
    return Values{transpose(x, {0, 3, 1, 2}), transpose(c.input({2, 3, x.dim(2), 3}), {0, 2, 3, 1}),
                  transpose(c.input({x.dim(2), 3}), {1, 0})};
  });
}

TEST_P(Targets, ArgMaxDownColumnsTakesTheFirstOfEquals) {
  check([](Case& c) {
    const Value x = round(c.input({2, 9, 43}, DType::F32, -1, 3));
    return Values{arg_reduce(x, 1, true), arg_reduce(x, 1, false), arg_reduce(sqrt(x), 1, true)};
  });
}

TEST_P(Targets, LongReductions) {
  check([](Case& c) {
    const Value x = c.input({2, 9001, 11}, DType::F32, 10, 11);
    return Values{reduce(x, Combine::Sum, {1}), reduce(x, Combine::Sum, {0, 1, 2}), top_k(x, 30, 1, false)[1],
                  normalize(x - 10, {1}, 1e-5F)};
  });
}

TEST_P(Targets, FunctionsAreAccurateEverywhere) {
  std::vector<double> values = {0, kInfinity, -kInfinity, std::nan(""), 88.5, 89, -87, -110, 3e38, -3e38};
  for (int i = -240; i < 50; ++i) values.insert(values.begin(), {std::pow(1.3, i), -std::pow(1.3, i)});
  for (int i = -500; i < 500; ++i) values.push_back(i / 97.0);
  check([&](Case& c) {
    // Relative errors, down to where numbers become subnormal.
    c.scale = 1e-32;
    const Value x = c.given(tensor_of(values, DType::F32, {std::ssize(values)}));
    return Values{exp(x),  expm1(x), log(x),   log1p(x),       sigmoid(x),
                  tanh(x), erf(x),   round(x), maximum(x, -x), clamp(x, -1, 2)};
  });
  check([&](Case& c) {
    const Value x = c.given(tensor_of(values, DType::F32, {std::ssize(values)}));
    return Values{sin(x), cos(x)};
  });
  check([&](Case& c) {
    c.scale = 0.05;
    const Value x = c.given(tensor_of(values, DType::F32, {std::ssize(values)}));
    return Values{gelu(x), where(x > 0, x, 1.5 * expm1(x))};
  });
}

}  // namespace
}  // namespace tempra::test
