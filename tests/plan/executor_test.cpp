#include "plan/executor.h"
#include "core/interrupt.h"

#include <gtest/gtest.h>

#include "support/interpreter.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

class Executor : public ::testing::Test {
 protected:
  plan::Executor& start(const Values& outputs, const std::vector<Sizes>& tuned = {}) {
    executable_.emplace(c.builder.finish(outputs), backend, tuned);
    return executor_.emplace(*executable_, *queue_);
  }
  std::vector<Tensor> vector_of(std::int64_t length) { return {c.random.tensor(DType::F32, {length}, 0, 1)}; }

  Case c;
  Interpreter backend;

 private:
  std::unique_ptr<plan::Queue> queue_ = backend.make_queue();
  std::optional<plan::Executable> executable_;
  std::optional<plan::Executor> executor_;
};

TEST_F(Executor, KeepsTheLatestPlansOnly) {
  plan::Executor& executor = start({exp(c.input({c.open({})}))});
  for (int length = 2; length < 200; ++length) {
    executor.run(vector_of(1));
    EXPECT_EQ(executor.run(vector_of(length))[0].shape(), Shape{length});
  }
  EXPECT_EQ(backend.plans.size(), 199);
  executor.run(vector_of(2));
  EXPECT_EQ(backend.plans.size(), 200);
}

TEST_F(Executor, GivesEachProgramOnlyItsOwnSymbols) {
  const Value x = c.input({c.open({})});
  const Dim count = c.builder.read_dims(reduce(cast(x > -1, DType::I64), ir::Combine::Sum, {0}))[0];
  start({c.builder.iota(count)}, {{{0, 5}, {7, 1}}, {{0, 5}, {7, 2}}}).run(vector_of(3));
  EXPECT_EQ(backend.tunings, (std::vector<std::vector<Sizes>>{{{{0, 5}}}, {}}));
  EXPECT_EQ(backend.plans, (std::vector<Sizes>{{{0, 3}}, {{1, 3}}}));
}

TEST_F(Executor, ChecksRequirementsBeforeItPlans) {
  plan::Executor& executor = start({reshape(c.input({c.open({})}), {2, 2})});
  EXPECT_THROW(executor.run(vector_of(5)), Error);
  EXPECT_TRUE(backend.plans.empty());
  EXPECT_EQ(executor.run(vector_of(4))[0].shape(), (Shape{2, 2}));
}

TEST_F(Executor, RefusesOutputsOfTheWrongShape) {
  EXPECT_THROW(start({exp(c.input({4}))}).run(vector_of(4), vector_of(3)), Error);
}

TEST_F(Executor, AnInterruptStopsAnEndlessLoop) {
  const Value yes = c.builder.scalar(1, DType::Bool);
  const Values y = c.builder.loop(c.builder.dim(1LL << 60), yes, {c.input({1})}, [&](Value, const Values& x) {
    return ir::Builder::Trip{yes, {x[0] + 1}, {}};
  });
  int checks = 0;
  const auto stop = [&] {
    if (++checks == 2) throw Error("stopped");
  };
  EXPECT_THROW(interruptible(stop, [&] { start(y).run(vector_of(1)); }), Error);
  EXPECT_EQ(checks, 2);
}

TEST_F(Executor, ReportsEachLayersWork) {
  const Value x = reshape(c.input({12}), {3, 4});
  c.builder.origin = "fc";
  const Value y = linear(c, x, 5);
  c.builder.origin = "act";
  std::vector<plan::Layer> layers;
  start({relu(y)}).run(vector_of(12), {}, &layers);
  ASSERT_EQ(layers.size(), 1);
  EXPECT_EQ(layers[0].name, "fc + act");
  EXPECT_EQ(layers[0].flops, 2 * 3 * 4 * 5 + 2 * 15);
  EXPECT_EQ(layers[0].bytes, 4 * (12 + 20 + 5 + 15));
}

}  // namespace
}  // namespace tempra::test
