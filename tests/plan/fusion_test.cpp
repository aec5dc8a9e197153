#include <cstdlib>

#include "plan/executor.h"
#include "support/harness.h"
#include "support/interpreter.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

using Fuses = Interpreter::Fuses;
using ir::Combine;

/// The steps' kinds, as in "Conv Map", once their results have been checked.
std::string steps(const Recipe& recipe, Fuses fuses = Fuses::Everything) {
  Interpreter backend(fuses);
  EXPECT_TRUE(agrees(backend, recipe));
  std::string kinds;
  for (const plan::Step& step : backend.schedules.at(0).steps) {
    kinds += std::string(kinds.empty() ? "" : " ") + std::string(step.op ? ir::name_of(*step.op) : "Map");
  }
  return kinds;
}

TEST(Fusion, SuperResolutionIsFourSteps) {
  const auto open = [](Case& c) {
    return Values{espcn(c, c.input({c.open({2}), 1, c.open({3}), c.open({4})}))};
  };
  EXPECT_EQ(steps(open), "Conv Conv Conv Conv");
}

TEST(Fusion, ResidualNetworkIsOneStepAnOperation) {
  const auto network = [](Case& c) {
    Value x = c.input({c.open({2}), 3, c.open({17}), c.open({12})});
    x = pool_layer(relu(conv_layer(c, x, 8, {7, 2})), Combine::Max, {3, 2});
    x = bottleneck(c, bottleneck(c, x, 4, 2), 4, 1);
    return Values{linear(c, reshape(mean(x, {2, 3}), {x.dim(0), 16}), 10)};
  };
  EXPECT_EQ(steps(network), "Conv Window Conv Conv Conv Conv Conv Conv Conv Reduce MatMul");
}

TEST(Fusion, EncoderBlockIsSevenSteps) {
  const auto block = [](Case& c) {
    return Values{encoder_block(c, c.input({c.open({2}), c.open({5}), 16}), 2)};
  };
  EXPECT_EQ(steps(block, Fuses::Rows), "MatMul Attention MatMul Normalize MatMul MatMul Normalize");
}

TEST(Fusion, AttentionReadsFoldedAndSharedHeadsInPlace) {
  const auto attend = [](Value q, Value k, Value v) {
    return Values{matmul(softmax(matmul(q, move_axis(k, -1, -2)), -1), v)};
  };
  const auto folded = [&](Case& c) {
    const Value x = c.input({5, c.open({3}), 8});
    const auto project = [&] { return move_axis(reshape(linear(c, x, 8), {5, x.dim(1) * 2, 4}), 0, 1); };
    const Value q = project(), k = project();
    return attend(q, k, project());
  };
  EXPECT_EQ(steps(folded), "MatMul Attention");
  const auto shared = [&](Case& c) {
    const auto repeated = [&] {
      return reshape(broadcast_to(c.input({3, 2, 1, 5, 4}), {3, 2, 3, 5, 4}), {3, 6, 5, 4});
    };
    const Value q = c.input({3, 6, 7, 4}), k = repeated();
    return attend(q, k, repeated());
  };
  EXPECT_EQ(steps(shared), "Attention");
}

TEST(Fusion, ChainsAndDiamondsAreOneStep) {
  const auto diamond = [](Case& c) {
    const Value x = exp(c.input({4, 5}) + c.input({5}));
    return Values{transpose(tanh(x) * sigmoid(x), {1, 0}), x};
  };
  EXPECT_EQ(steps(diamond, Fuses::Nothing), "Map");
}

TEST(Fusion, ConcatenationsAndShufflesAreStores) {
  const auto shuffled = [](Case& c) {
    const Value x = conv_layer(c, c.input({2, 4, 3, 5}), 6);
    const Value y = channel_shuffle(concat({relu(conv_layer(c, x, 6)), x}, 1), 2);
    return Values{conv_layer(c, slice(y, 1, 0, 6), 2), conv_layer(c, slice(y, 1, 6, 6), 2)};
  };
  EXPECT_EQ(steps(shuffled), "Conv Conv Conv Conv");
}

TEST(Fusion, MapsJoinAcrossMovement) {
  const auto moved = [](Case& c) {
    const Value y =
        reshape(transpose(reshape(linear(c, c.input({6, 4}), 10), {2, 3, 10}), {2, 0, 1}), {20, 3});
    return Values{relu(y + c.input({20, 3}))};
  };
  EXPECT_EQ(steps(moved), "MatMul");
  EXPECT_EQ(steps(moved, Fuses::Nothing), "MatMul Map");
}

TEST(Fusion, CostlyMapsAreNotRepeatedByABroadcast) {
  EXPECT_EQ(steps([](Case& c) { return Values{c.input({9, 7}) * exp(c.input({7}))}; }), "Map Map");
  EXPECT_EQ(steps([](Case& c) { return Values{c.input({9, 7}) * (1 - c.input({7}))}; }), "Map");
}

TEST(Fusion, HalvesAreWidenedOnLoad) {
  const auto product = [](Case& c) { return Values{linear(c, c.input({3, 8}, DType::F16), 4)}; };
  EXPECT_EQ(steps(product), "MatMul");
  EXPECT_EQ(steps(product, Fuses::Rows), "Map MatMul");
}

TEST(Fusion, PartsOfOneShapeShareAStep) {
  const auto rotated = [](Case& c) {
    const Value x = c.input({c.open({3}), 8});
    return Values{x + concat({-slice(x, 1, 4, 4), slice(x, 1, 0, 4)}, 1) * c.input(x.shape())};
  };
  EXPECT_EQ(steps(rotated), "Map");
  const auto beside = [](Case& c) {
    return Values{concat({c.input({3, 4}), linear(c, c.input({3, 9}), 4)}, 1)};
  };
  EXPECT_EQ(steps(beside), "MatMul");
}

TEST(Fusion, LengthsThatARequirementEquatesNeedNoCopy) {
  const auto skip = [](Case& c) {
    const Value x = conv_layer(c, c.input({1, 3, c.open({4, 6}), c.open({6, 2})}), 4);
    const Value up = pixel_shuffle(conv_layer(c, x, 4, {3, 2}), 2),
                side = conv_layer(c, c.input({1, 2, c.open({4, 6}), c.open({6, 2})}), 5);
    return Values{conv_layer(c, concat({x, up, side}, 1), 2)};
  };
  EXPECT_EQ(steps(skip), "Conv Conv Conv Conv");
}

TEST(Fusion, TheHarnessNoticesAWrongResult) {
  struct Wrong : Interpreter {
    std::unique_ptr<plan::Program> compile(plan::Schedule schedule,
                                           const std::vector<Sizes>& tuned) override {
      schedule.steps[0].epilogue.code.back().opcode = ir::Opcode::Expm1;
      return Interpreter::compile(std::move(schedule), tuned);
    }
  } backend;
  EXPECT_FALSE(agrees(backend, [](Case& c) { return Values{exp(c.input({3}))}; }));
}

TEST(Fusion, DeepGraphsNeedNoDeepStack) {
  Case c;
  Value x = c.input({2, 2});
  for (int i = 0; i < 3000; ++i) x = slice(concat({x, tanh(x)}, 0), 0, 1, 2);
  Interpreter backend;
  const plan::Executable executable(c.builder.finish({x}), backend, {});
  EXPECT_LE(backend.schedules[0].steps.size(), 6001);
}

TEST(Fusion, RandomGraphsKeepTheirResults) {
  const char* more = std::getenv("TEMPRA_RANDOM_GRAPHS");
  for (int seed = 0; seed < (more == nullptr ? 600 : std::stoi(more)); ++seed) {
    Interpreter backend(static_cast<Fuses>(seed % 3));
    ASSERT_TRUE(agrees(backend, random_graph, 1000 + seed));
  }
}

}  // namespace
}  // namespace tempra::test
