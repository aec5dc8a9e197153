#include "plan/view.h"

#include <gtest/gtest.h>

#include "plan/arena.h"
#include "support/case.h"

namespace tempra::plan {
namespace {

const Dim kN = Dim::symbol(0), kH = Dim::symbol(1);

TEST(View, MergesNeighboursAndDropsOnes) {
  EXPECT_EQ((View{{2, 1, 3, 4}, {24, 7, 4, 1}, 5}.merged()), (View{{2, 12}, {24, 1}, 5}));
  EXPECT_EQ((View{{kN, kH, 4}, {0, 0, 1}}.merged()), (View{{kN * kH, 4}, {0, 1}}));
  EXPECT_EQ(View::dense({1, 1}).merged(), View{});
}

TEST(View, KnowsWhenItIsDense) {
  EXPECT_TRUE(View::dense({kN, 3, kH}).is_dense());
  EXPECT_TRUE((View{{1, 3}, {99, 1}, 7}.is_dense()));
  EXPECT_FALSE((View{{2, 3}, {1, 2}}.is_dense()));
  EXPECT_FALSE((View{{3}, {-1}, 2}.is_dense()));
}

TEST(View, ReshapesWhereStridesCan) {
  const View transposed{{kN, 6, kH}, {kH * 6, 1, 6}};
  EXPECT_EQ(transposed.reshaped({kN, 2, 3, kH}), (View{{kN, 2, 3, kH}, {kH * 6, 3, 1, 6}}));
  EXPECT_FALSE(transposed.reshaped({kN, kH * 6}));
}

TEST(View, FactorsBySplittingAxes) {
  const View view{{6, 4}, {1, 6}, 9};
  EXPECT_EQ(view.factored({2, 12}), (std::vector<View>{{{2}, {3}, 9}, {{3, 4}, {1, 6}}}));
  EXPECT_FALSE(view.factored({4, 6}));
}

TEST(Arena, ReusesMemoryAlongAChain) {
  std::vector<Lifetime> chain;
  for (int step = 0; step < 100; ++step) chain.push_back({1000, step, step + 1});
  EXPECT_EQ(plan_arena(chain).bytes, 2048);
}

TEST(Arena, KeepsLivingBlocksApart) {
  test::Random random(3);
  std::vector<Lifetime> blocks;
  for (int i = 0; i < 400; ++i) {
    const int first = random.between(0, 300);
    blocks.push_back(
        {static_cast<std::size_t>(random.between(1, 5000)), first, first + random.between(0, 70)});
  }
  const Arena arena = plan_arena(blocks);
  const auto end = [&](std::size_t i) { return arena.offsets[i] + blocks[i].bytes; };
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    ASSERT_EQ(arena.offsets[i] % 256, 0);
    ASSERT_LE(end(i), arena.bytes);
    for (std::size_t j = 0; j < i; ++j) {
      const bool meet = blocks[i].first <= blocks[j].last && blocks[j].first <= blocks[i].last;
      ASSERT_TRUE(!meet || end(i) <= arena.offsets[j] || end(j) <= arena.offsets[i]);
    }
  }
}

}  // namespace
}  // namespace tempra::plan
