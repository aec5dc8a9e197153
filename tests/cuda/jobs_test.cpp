// How a schedule is fitted to a GPU. This needs neither a GPU nor NVRTC.
#include "cuda/generate/jobs.h"

#include <algorithm>

#include "cuda/backend.h"
#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

cuda::Work work_for(const Recipe& recipe) {
  const auto backend = cuda::make_offline_backend(90, {});
  Case c;
  c.builder.precision = Precision::FP16;
  const ir::Graph graph = passes::optimize(c.builder.finish(recipe(c)), backend->target());
  return make_work(make_schedule(graph, backend->abilities()), cuda::Gpu{});
}

Precision precision_with_weights_near(double size) {
  const cuda::Work work = work_for([&](Case& c) {
    return Values{
        matmul(c.input({3, 64}), c.builder.constant(c.random.tensor(DType::F32, {64, 64}, -size, size)))};
  });
  return work.jobs.back().step.precision;
}

TEST(Jobs, WeightsThatFp16CannotHoldStayInFp32) {
  EXPECT_EQ(precision_with_weights_near(1), Precision::FP16);
  EXPECT_EQ(precision_with_weights_near(1e6), Precision::FP32);
  EXPECT_EQ(precision_with_weights_near(1e-7), Precision::FP32);
}

TEST(Jobs, ADeepProductIsSplitOnlyIfItHasFewRows) {
  for (const std::int64_t rows : {128, 4096}) {
    const cuda::Work work = work_for(
        [&](Case& c) { return Values{normalize(linear(c, c.input({rows, 1536}), 768), {1}, 1e-5F)}; });
    EXPECT_EQ(work.jobs.back().prologue.has_value(), rows == 128);
  }
}

TEST(Jobs, APoolJoinsAFirstLayerThatNothingElseReads) {
  for (const bool is_shared : {false, true}) {
    const cuda::Work work = work_for([&](Case& c) {
      const Value stem = relu(conv_layer(c, c.input({1, 3, 40, 40}), 16));
      const Value pooled = pool_layer(stem, ir::Combine::Max, {3, 2});
      return is_shared ? Values{pooled, mean(stem, {2, 3})} : Values{pooled};
    });
    EXPECT_EQ(std::ranges::any_of(work.jobs, [](const cuda::Job& job) { return job.prologue.has_value(); }),
              !is_shared);
  }
}

TEST(Jobs, AGateJoinsTheProductOfTheSameRows) {
  for (const bool same_rows : {true, false}) {
    const cuda::Work work = work_for([&](Case& c) {
      const Value x = normalize(c.input({100, 64}), {1}, 1e-5F);
      return Values{sigmoid(linear(c, x, 96)) * linear(c, same_rows ? x : tanh(x), 96)};
    });
    EXPECT_EQ(work.jobs.back().is_gated, same_rows);
  }
}

TEST(Jobs, ProductsBeforeRotaryPositionsAreOneThatStoresOnce) {
  const cuda::Work work = work_for([](Case& c) {
    const Value x = normalize(c.input({100, 64}), {1}, 1e-5F), cosines = c.input({100, 32}),
                sines = c.input({100, 32});
    const auto rotated = [&](Value y) {
      return y * cosines + concat({-slice(y, 1, 16, 16), slice(y, 1, 0, 16)}, 1) * sines;
    };
    const Value q = rotated(linear(c, x, 32)), k = rotated(linear(c, x, 32));
    return Values{matmul(softmax(matmul(q, transpose(k, {1, 0})), -1), linear(c, x, 32))};
  });
  const auto multiplies = [](const cuda::Job& job) {
    return job.step.op && std::holds_alternative<ir::MatMul>(*job.step.op);
  };
  ASSERT_EQ(std::ranges::count_if(work.jobs, multiplies), 1);
  EXPECT_EQ(std::ranges::find_if(work.jobs, multiplies)->step.stores.size(), 1);
}

TEST(Jobs, LayersShareTheSurveyOfTheirMask) {
  const cuda::Work work = work_for([](Case& c) {
    const Value mask = c.input({300, 300});
    return Values{encoder_block(c, encoder_block(c, c.input({1, 300, 64}), 2, mask), 2, mask)};
  });
  EXPECT_EQ(std::ranges::count(work.jobs, true, &cuda::Job::is_survey), 1);
  EXPECT_EQ(std::ranges::count_if(work.jobs, [](const cuda::Job& job) { return !job.survey.empty(); }), 2);
}

}  // namespace
}  // namespace tempra::test
