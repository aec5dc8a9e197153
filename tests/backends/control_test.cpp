#include "backends/suite.h"

namespace tempra::test {
namespace {

using ir::Combine;
using Trip = ir::Builder::Trip;
using enum DType;

TEST_P(Backends, Branches) {
  check([](Case& c) {
    const Dim n = c.open({2, 5, 3, 6});
    const Value x = linear(c, c.input({n, 8}), 8), is_long = c.builder.dim(n) > 3;
    const Values y = c.builder.if_else(
        is_long, [&] { return Values{relu(linear(c, x, 5)), x}; },
        [&] { return Values{slice(x, 1, 1, 3), c.weights({2, 8})}; });
    return Values{y[0] * 2, y[1], transpose(x, {1, 0})};
  });
}

TEST_P(Backends, LoopsCarryAndStack) {
  check([](Case& c) {
    const Dim n = c.open({4, 1, 0});
    const Value rows = c.input({n, 1, 6}), yes = c.builder.scalar(1, Bool);
    return c.builder.loop(c.builder.dim(n), yes, {c.input({1, 6})}, [&](Value trip, const Values& carried) {
      const Value next = tanh(linear(c, carried[0], 6) + gather(rows, trip, 0));
      return Trip{yes, {next}, {next * 2, trip}};
    });
  });
}

TEST_P(Backends, LoopsGrowUntilTheDataStopsThem) {
  check([](Case& c) {
    const Value start = c.input({2}, F32, 1, 2);
    const Values y = c.builder.loop(c.builder.dim(100), c.builder.scalar(1, Bool), {start},
                                    [&](Value, const Values& carried) {
                                      const Value total = reduce(carried[0], Combine::Sum, {0});
                                      return Trip{total < 1000, {concat({carried[0], total}, 0)}, {total}};
                                    });
    return Values{y[0] + 1, y[1]};
  });
}

TEST_P(Backends, SizesThatDependOnData) {
  check([](Case& c) {
    const Value x = c.input({c.open({30, 1, 200}), 4}), scores = c.input({x.dim(0)});
    const Dim count = c.builder.read_dims(reduce(cast(scores > 0.2, I64), Combine::Sum, {0}))[0];
    const Value best = gather(x, top_k(scores, count, 0, true)[1], 0);
    return Values{linear(c, best, 3), c.builder.dims({count}), exp(scores)};
  });
}

TEST_P(Backends, BrokenRequirementsAreRefused) {
  check_refused([](Case& c) { return Values{c.input({c.open({3})}) + c.input({c.open({4})})}; },
                "do not broadcast");
}

}  // namespace
}  // namespace tempra::test
