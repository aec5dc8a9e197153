#include "backends/suite.h"

#include <cstdlib>

#include "cpu/backend.h"
#include "cuda/backend.h"
#include "plan/executor.h"
#include "support/interpreter.h"

namespace tempra::test {

using enum DType;
const std::vector<DType> kFloats{F32, F16, BF16, F64}, kIntegers{I8, I16, I32, I64, U8, U16, U32, U64},
    kNumbers{F32, F16, BF16, F64, I8, I16, I32, I64, U8, U16, U32, U64};

void Backends::SetUp() {
  static const plan::BackendOptions options{.threads = 2, .fast = true};
  const char* architecture = std::getenv("TEMPRA_COMPILE_FOR");
  if (GetParam() == "interpreter") {
    backend_ = std::make_unique<Interpreter>();
  } else if (GetParam() == "cpu") {
    backend_ = cpu::make_backend(options);
  } else if (const auto why =
                 architecture != nullptr ? cuda::why_cannot_compile() : cuda::why_unavailable(0)) {
    GTEST_SKIP() << *why;
  } else {
    only_compiles_ = architecture != nullptr;
    backend_ = only_compiles_ ? cuda::make_offline_backend(std::stoi(architecture), options)
                              : cuda::make_backend(0, options);
  }
}

void Backends::check(const Recipe& recipe, std::uint64_t seed) {
  if (only_compiles_) {
    Case c(seed);
    const ir::Graph graph = c.builder.finish(recipe(c));
    EXPECT_NO_THROW(plan::Executable(graph, *backend_, {})) << to_string(graph);
  } else {
    EXPECT_TRUE(agrees(*backend_, recipe, seed));
  }
}

void Backends::check_precisions(const Recipe& recipe) {
  for (const Precision precision : {Precision::FP32, Precision::TF32, Precision::FP16, Precision::BF16}) {
    check([&](Case& c) {
      c.builder.precision = precision;
      return recipe(c);
    });
    if (GetParam() != "cuda") break;
  }
}

void Backends::check_refused(const Recipe& recipe, const std::string& words) {
  if (only_compiles_) return check(recipe);
  EXPECT_TRUE(refuses(*backend_, recipe, words));
}

INSTANTIATE_TEST_SUITE_P(, Backends, ::testing::Values("interpreter", "cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace tempra::test
