#include "cpu/targets.h"

#include "cpu/backend.h"
#include "cpu/simd/simd.h"
#include "plan/executor.h"

namespace tempra::test {

void Targets::SetUp() {
  // The first back end applies the environment's limit, which must not come after this one.
  cpu::make_backend({.threads = 1});
  cpu::simd::limit_to(GetParam());
  const std::string_view name = cpu::simd::machine().name;
  if ((GetParam() == "avx512" && name != "AVX-512") || (GetParam() == "avx2" && name != "AVX2")) {
    GTEST_SKIP() << "this CPU has no " << GetParam();
  }
}

void Targets::TearDown() { cpu::simd::limit_to("avx512"); }

std::string Targets::check(const Recipe& recipe, int threads, std::uint64_t seed) {
  const auto backend = cpu::make_backend({.threads = threads});
  EXPECT_TRUE(agrees(*backend, recipe, seed));

  Case c(seed);
  const plan::Executable executable(c.builder.finish(recipe(c)), *backend, {});
  const auto queue = backend->make_queue();
  std::vector<plan::Layer> layers;
  plan::Executor(executable, *queue).run(c.inputs_for(0), {}, &layers);
  std::string names;
  for (const plan::Layer& layer : layers) names += (names.empty() ? "" : ", ") + layer.kernel;
  return names;
}

INSTANTIATE_TEST_SUITE_P(, Targets, ::testing::Values("avx512", "avx2", "baseline"),
                         [](const auto& test) { return test.param; });

}  // namespace tempra::test
