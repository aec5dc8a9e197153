#include "backends/suite.h"

namespace tempra::test {
namespace {

using ir::Combine;

TEST_P(Backends, SuperResolution) {
  check_precisions([](Case& c) { return Values{espcn(c, c.input({1, 1, 19, 27}))}; });
}

TEST_P(Backends, SuperResolutionAtOpenLengths) {
  check_precisions([](Case& c) {
    return Values{espcn(c, c.input({c.open({1, 2}), 1, c.open({9, 1, 5}), c.open({13, 7, 40})}))};
  });
}

TEST_P(Backends, ResidualNetwork) {
  check_precisions([](Case& c) {
    Value x = pool_layer(relu(conv_layer(c, c.input({2, 3, 32, 32}), 32, {7, 2})), Combine::Max, {3, 2});
    for (const int stride : {1, 1, 2}) x = bottleneck(c, x, 16 * stride, stride);
    return Values{linear(c, reshape(mean(x, {2, 3}), {2, 128}), 10)};
  });
}

TEST_P(Backends, MobileNetwork) {
  check_precisions([](Case& c) {
    const Value x = conv_layer(c, c.input({2, 3, 18, 22}), 16, {3, 2});
    Value y = clamp(conv_layer(c, x, 96, {1}), 0, 6);
    y = clamp(conv_layer(c, y, 96, {}, 96), 0, 6);
    y = y * sigmoid(conv_layer(c, relu(conv_layer(c, mean(y, {2, 3}), 8, {1})), 96, {1}));
    y = channel_shuffle(concat({x, x + conv_layer(c, y, 16, {1})}, 1), 2);
    return Values{conv_layer(c, slice(y, 1, 16, 16), 24, {1})};
  });
}

TEST_P(Backends, Transformer) {
  check_precisions([](Case& c) { return Values{encoder_block(c, c.input({2, 40, 128}), 2)}; });
}

TEST_P(Backends, TransformerAtOpenLengths) {
  check_precisions([](Case& c) {
    const Dim batch = c.open({1, 3}), length = c.open({33, 7, 1});
    const Value mask = (1 - cast(c.input({batch, 1, 1, length}, DType::Bool), DType::F32)) * -1e12;
    return Values{encoder_block(c, c.input({batch, length, 64}), 2, mask)};
  });
}

/// Several tests share the seeds, so that they can run side by side.
#define TEMPRA_RANDOM_GRAPHS(n)                                                        \
  TEST_P(Backends, RandomGraphs##n) {                                                  \
    for (int seed = 10 * (n); seed < 10 * (n) + 10; ++seed) check(random_graph, seed); \
  }
TEMPRA_RANDOM_GRAPHS(0)
TEMPRA_RANDOM_GRAPHS(1)
TEMPRA_RANDOM_GRAPHS(2)
TEMPRA_RANDOM_GRAPHS(3)
TEMPRA_RANDOM_GRAPHS(4)
TEMPRA_RANDOM_GRAPHS(5)
TEMPRA_RANDOM_GRAPHS(6)
TEMPRA_RANDOM_GRAPHS(7)

}  // namespace
}  // namespace tempra::test
