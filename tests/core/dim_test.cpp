#include "core/dim.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/dtype.h"

namespace tempra {
namespace {

const Dim kH = Dim::symbol(0), kW = Dim::symbol(1);

TEST(Dim, SpellingsOfOneLengthCompareEqual) {
  EXPECT_EQ((kH + 1) * (kW + 2), kH * kW + kH * 2 + kW + 2);
  EXPECT_EQ(floor_div(kH + 2 - 3, 2) + 1, ceil_div(kH, 2));
  EXPECT_EQ(ceil_div(ceil_div(kH, 2), 2), ceil_div(kH, 4));
  EXPECT_EQ(floor_div(kH * 6, 3), kH * 2);
  EXPECT_EQ(min(floor_div(kH, 2), kH), floor_div(kH, 2));
  EXPECT_EQ(min(kH, INT64_MAX), kH);
  EXPECT_EQ(broadcast(kH, broadcast(kW, kH)), broadcast(kH, kW));
  EXPECT_EQ(exact_div((kH + 1) * (kW - 3) * 4, kW * 2 - 6), (kH + 1) * 2);
  EXPECT_EQ(exact_div(kH * 3, 2), std::nullopt);
}

TEST(Dim, OverflowIsAnError) { EXPECT_THROW(Dim(INT64_MAX) + 1, Error); }

// Each random expression is computed twice: as a Dim, and in plain numbers.
TEST(Dim, AgreesWithPlainArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 3000; ++trial) {
    const Sizes sizes{{0, random() % 40}, {1, random() % 9}, {2, static_cast<int>(random() % 21) - 10}};
    std::vector<std::pair<Dim, std::int64_t>> pool{
        {kH, sizes.at(0)}, {kW, sizes.at(1)}, {Dim::signed_symbol(2), sizes.at(2)}};
    for (int step = 0; step < 8; ++step) {
      const auto [a, x] = pool[random() % pool.size()];
      const auto [b, y] = pool[random() % pool.size()];
      const std::int64_t c = static_cast<int>(random() % 6) + 1;
      const double quotient = static_cast<double>(x) / static_cast<double>(c);
      switch (random() % 8) {
        case 0: pool.emplace_back(a + b, x + y); break;
        case 1: pool.emplace_back(a - b * c, x - y * c); break;
        case 2: pool.emplace_back(a * kW - c, x * sizes.at(1) - c); break;
        case 3: pool.emplace_back(floor_div(a, c), std::floor(quotient)); break;
        case 4: pool.emplace_back(ceil_div(a, c), std::ceil(quotient)); break;
        case 5: pool.emplace_back(floor_div(a, -c), std::floor(-quotient)); break;
        case 6: pool.emplace_back(min(a, b), std::min(x, y)); break;
        default: pool.emplace_back(max(a, b), std::max(x, y));
      }
      const auto& [dim, value] = pool.back();
      ASSERT_EQ(dim.evaluate(sizes), value) << dim.to_string();
      ASSERT_LE(dim.lower_bound(), value) << dim.to_string();
      ASSERT_GE(dim.upper_bound(), value) << dim.to_string();
    }
  }
}

TEST(Half, EveryValueSurvivesARoundTripAndTiesGoToEven) {
  for (std::uint32_t bits = 0; bits < 0x7C00; ++bits) {
    const float value = half_to_float(bits), next = bits == 0x7BFF ? 65536.0F : half_to_float(bits + 1);
    ASSERT_EQ(value, bits < 1024 ? std::ldexp(bits, -24)
                                 : std::ldexp(1024 + bits % 1024, static_cast<int>(bits / 1024) - 25));
    ASSERT_EQ(float_to_half(-value), bits | 0x8000U);
    ASSERT_EQ(float_to_half((value + next) / 2), bits + bits % 2);
  }
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
  EXPECT_EQ(bfloat_to_float(float_to_bfloat(257.0F)), 256.0F);
}

}  // namespace
}  // namespace tempra
