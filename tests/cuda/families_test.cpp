// One graph with a layer for each family of kernels. Compiling it needs NVRTC but no GPU.
#include <set>

#include "cuda/backend.h"
#include "cuda/generate/families.h"
#include "cuda/runtime/nvrtc.h"
#include "cuda/switches.h"
#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

Values one_of_each_family(Case& c) {
  c.builder.precision = Precision::FP16;
  const Value image = conv_layer(c, c.input({1, 3, 96, 96}), 64), rows = c.input({4, 48});
  const Value q = c.input({2, 20, 32}), positions = c.input({6, 2}, DType::I64, 0, 3);
  const ir::Expr cell = ir::trace_expr({DType::F32, DType::F32, DType::F32},
                                       [](const Values& in) { return Values{tanh(in[0] + in[1])}; });
  const Value heads = cast(c.input({2, 260, 32}, DType::F16), DType::F32);
  Values results{
      pool_layer(conv_layer(c, c.input({1, 3, 20, 20}), 16), ir::Combine::Max, {3, 2}),
      matmul(softmax(matmul(heads, transpose(heads, {0, 2, 1})) + c.input({260, 260}), -1), heads),
      normalize(c.input({1, 9000, 4, 10}), {1, 3}, 1e-5F),
      conv_layer(c, conv_layer(c, conv_layer(c, relu(image), 64), 64, {}, 64), 128, {1}),
      matmul(softmax(matmul(q, transpose(q, {0, 2, 1})), -1), q),
      gather(rows, c.indices({3}, 4), 0),
      scatter(rows, c.indices({4}, 4), rows, ir::Combine::Sum),
      resample(rows, {{0, positions, c.input({6, 2})}}),
      mean(rows, {1}),
      softmax(rows, 1),
      cumulate(rows, ir::Combine::Sum, 1),
      top_k(rows, 5, 1, true)[0],
      suppress(c.input({1, 9, 4}), c.builder.dims({9}), c.builder.scalar(0.5, DType::F32), c.builder.dim(4)),
      recurrent(c.input({3, 1, 1, 160}), c.input({1, 1, 160}), {c.weights({1, 160, 160})}, {{0, cell}})[0],
      exp(c.input({7}))};
  results.push_back(tanh(linear(c, heads, 64)) * linear(c, heads, 64));
  c.builder.precision = Precision::FP32;
  results.push_back(linear(c, rows, 64));
  results.push_back(linear(c, c.input({600, 200}), 256));
  const Value wide = c.input({2, 70, 128});
  results.push_back(matmul(softmax(matmul(wide, transpose(wide, {0, 2, 1})) * 0.1, -1), wide));
  return results;
}

// This is also the test to run under compute-sanitizer.
TEST(EveryFamily, Runs) {
  if (const auto why = cuda::why_unavailable(0)) GTEST_SKIP() << *why;
  for (const char* words : {"", "portable"}) {
    const Switches switches(words);
    EXPECT_TRUE(agrees(*cuda::make_backend(0, {.fast = true}), one_of_each_family)) << words;
  }
}

class Compiles : public ::testing::TestWithParam<int> {};

TEST_P(Compiles, EveryFamilyOfKernels) {
  if (const auto why = cuda::why_cannot_compile()) GTEST_SKIP() << *why;
  const int architecture = GetParam();
  const auto backend = cuda::make_offline_backend(architecture, {});
  Case c;
  const ir::Graph graph = passes::optimize(c.builder.finish(one_of_each_family(c)), backend->target());
  const cuda::Gpu gpu{"", architecture, 132, (architecture == 90 ? 227 : 64) * 1024};
  const cuda::Work work = make_work(make_schedule(graph, backend->abilities()), gpu);

  std::set<std::string> families, forms;
  for (const cuda::Job& job : work.jobs) {
    for (const cuda::Candidate& candidate : cuda::candidates_for({work, job, gpu})) {
      const cuda::Kernel kernel = candidate.make().kernels.back();
      families.insert(kernel.entry);
      if (!forms.insert(kernel.entry + candidate.label.substr(0, candidate.label.find_first_of("0123456789")))
               .second)
        continue;
      EXPECT_EQ(cuda::compile(kernel.source, architecture).substr(1, 3), "ELF") << candidate.label;
    }
  }
  EXPECT_EQ(cuda::compile("#include \"pack.cuh\"", architecture).substr(1, 3), "ELF");
  EXPECT_EQ(families.size(), architecture == 90 ? 19 : 15) << ::testing::PrintToString(families);
}

INSTANTIATE_TEST_SUITE_P(, Compiles, ::testing::Values(75, 80, 86, 87, 89, 90, 100, 120),
                         [](const auto& test) { return "sm_" + std::to_string(test.param); });

}  // namespace
}  // namespace tempra::test
