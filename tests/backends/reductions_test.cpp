#include <limits>

#include "backends/suite.h"

namespace tempra::test {
namespace {

using ir::Combine;
using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Ties, infinities and NaN.
Value awkward_rows(Case& c) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  return c.given(tensor_of(
      {1,          3,          3,          0,          0,          2,         nan, 5,  nan, 1,
       -kInfinity, -kInfinity, -kInfinity, -kInfinity, -kInfinity, kInfinity, 0,   -1, -1,  kInfinity},
      F32, {4, 5}));
}

TEST_P(Backends, ReductionsAlongAnyAxes) {
  check([](Case& c) {
    const Value x = c.input({3, 17, 5, 35});
    Values results;
    for (const auto& axes : std::vector<std::vector<int>>{{3}, {0}, {1, 2}, {0, 2}, {1, 3}, {0, 1, 2, 3}}) {
      results.push_back(reduce(x, Combine::Sum, axes));
    }
    results.push_back(relu(reduce(transpose(x, {3, 0, 2, 1}), Combine::Max, {1}) - 0.5));
    results.push_back(reduce(slice(x, 3, 1, 16, 2), Combine::Min, {3}));
    c.scale = 4;
    return results;
  });
}

TEST_P(Backends, ReductionsOfEveryType) {
  check([](Case& c) {
    Values results{reduce(c.input({9, 3}, Bool), Combine::Max, {1}),
                   reduce(c.input({9, 3}, Bool), Combine::Min, {1})};
    for (const DType type : {F32, F16, F64, I8, I32, I64, U8, U64}) {
      const Value x = c.input({5, 7}, type);
      for (const Combine combine : {Combine::Sum, Combine::Product, Combine::Min, Combine::Max}) {
        results.push_back(reduce(x, combine, {combine == Combine::Min ? 0 : 1}));
      }
    }
    return results;
  });
}

TEST_P(Backends, ReductionsOfManyLengths) {
  check([](Case& c) {
    const Value x = c.input({c.open({3, 1, 2, 700, 4, 0}), c.open({33, 100003, 1, 9, 0, 5})}, F32, 0, 1);
    return Values{reduce(x, Combine::Sum, {1}), reduce(x, Combine::Max, {0}),
                  reduce(x, Combine::Min, {0, 1})};
  });
}

TEST_P(Backends, ReductionsOfNothingAndOfNan) {
  check([](Case& c) {
    Values results;
    for (const Value& x : {c.input({3, 0}), c.input({3, 0}, I32), awkward_rows(c)}) {
      for (const Combine combine : {Combine::Sum, Combine::Product, Combine::Min, Combine::Max})
        results.push_back(reduce(x, combine, {1}));
    }
    return results;
  });
}

TEST_P(Backends, ArgReductions) {
  check([](Case& c) {
    const Value ties = c.input({5, c.open({300, 1, 2500}), 3}, I32), rows = awkward_rows(c);
    return Values{arg_reduce(ties, 1, true),
                  arg_reduce(ties, 1, false),
                  arg_reduce(c.input({7, 1000}), 1, true),
                  arg_reduce(c.input({40, 9}, F16), 0, false),
                  arg_reduce(rows, 1, true),
                  arg_reduce(rows, 1, false)};
  });
}

TEST_P(Backends, RunningSums) {
  check([](Case& c) {
    const Value x = c.input({3, c.open({37, 1, 3000, 0}), 5}, F32, 0, 1);
    return Values{cumulate(x, Combine::Sum, 1), cumulate(x, Combine::Product, 2),
                  cumulate(c.input({2, 5000}, I64), Combine::Sum, 1),
                  cumulate(c.input({6, 4}, I32), Combine::Product, 0),
                  cumulate(c.input({9}, F64), Combine::Sum, 0)};
  });
}

Values joined(const std::vector<Values>& lists) {
  Values all;
  for (const Values& list : lists) all.append_range(list);
  return all;
}

TEST_P(Backends, TopK) {
  check([](Case& c) {
    const Value x = c.input({3, 1000}), rows = awkward_rows(c);
    return joined({top_k(x, 5, 1, true), top_k(x, 1000, 1, false), top_k(x, 2, 0, true), top_k(x, 0, 1, true),
                   top_k(rows, 5, 1, true), top_k(rows, 3, 1, false)});
  });
}

TEST_P(Backends, SortingIsStableAtAnyLength) {
  check([](Case& c) {
    const Dim n = c.open({70, 1, 20001, 0});
    return joined({top_k(c.input({2, n}, I64), n, 1, true), top_k(c.input({n}, U8), min(n, 300), 0, false),
                   top_k(c.input({n}, F64), n, 0, false), top_k(c.input({n}, F16), min(n, 9), 0, true)});
  });
}

TEST_P(Backends, Pools) {
  check([](Case& c) {
    const Value x = c.input({2, 13, 11, 19});
    return Values{pool(x, Combine::Max, {3, 2}),
                  pool(x, Combine::Sum, {2, 2, 1, 0}) * 0.25,
                  pool(x, Combine::Max, {3, 1, 2}),
                  pool(c.input({1, 14, 14, 64}), Combine::Max, {3, 2}),
                  pool(c.input({2, 5, 6, 7, 3}), Combine::Sum, {3, 2}),
                  pool(c.input({2, 21, 4}), Combine::Max, {4, 3}),
                  pool(c.input({1, 6, 6, 5}, U8), Combine::Max, {2, 2}),
                  pool(c.input({1, 6, 6, 8}, F16), Combine::Max, {}),
                  pool(c.input({1, 6, 6, 3}, F64), Combine::Sum, {})};
  });
}

TEST_P(Backends, PoolsChannelsFirstAtOpenLengths) {
  check([](Case& c) {
    const Value x = c.input({c.open({2, 1}), 6, c.open({9, 1, 30}), c.open({8, 17, 2})});
    return Values{pool_layer(x, Combine::Max, {3, 2}), mean(x, {2, 3})};
  });
}

TEST_P(Backends, Softmax) {
  check([](Case& c) {
    const Value x = c.input({c.open({5, 300, 2, 1, 3}), c.open({37, 3, 1, 50001, 1024})}, F32, -8, 8);
    return Values{softmax(x, 1), softmax(x, 1, true), softmax(x, 0) * 2, softmax(c.input({3, 10}, F64), 1),
                  softmax(c.input({3, 128}, F16), 1)};
  });
}

TEST_P(Backends, SoftmaxOfExtremeNumbers) {
  check([](Case& c) {
    const Value keep = c.builder.iota(40) < 29, x = c.input({6, 40});
    return Values{softmax(x + 1000, 1), softmax(where(keep, x, -kInfinity), 1),
                  softmax(x + where(keep, x * 0, -1e12), 1),
                  softmax(where(keep, x, std::numeric_limits<float>::lowest()), 1)};
  });
}

TEST_P(Backends, Normalization) {
  check([](Case& c) {
    const Value x = c.input({2, 9, 7, 24}), rows = c.input({c.open({5, 1, 70}), 768});
    const Value scale = c.weights({768});
    return Values{normalize(rows, {1}, 1e-5F) * scale + c.weights({768}),
                  normalize(x, {1, 2}, 1e-5F),
                  normalize(x, {3}, 1e-2F, false),
                  normalize(reshape(x, {2, 63, 4, 6}), {1, 3}, 1e-5F),
                  normalize(c.input({2, c.open({9001, 1, 3})}), {1}, 1e-3F),
                  normalize(c.input({3, 10}, F64), {1}, 1e-5F),
                  normalize(c.input({3, 64}, F16), {1}, 1e-5F)};
  });
}

TEST_P(Backends, NormalizationOfGroupsInLargePictures) {
  check([](Case& c) {
    c.scale = 10;
    const Value x = c.input({c.open({1, 3, 2}), c.open({5003, 300, 1}), 4, 10}, F32, 299, 301);
    return Values{sigmoid(normalize(x, {1, 3}, 1e-5F) * c.weights({4, 10})) + x,
                  normalize(c.input({2, 61, 67, 3}), {1, 2}, 1e-5F)};
  });
}

TEST_P(Backends, NormalizationFarFromZero) {
  check([](Case& c) {
    c.scale = 10;
    return Values{normalize(c.input({4, 512}, F32, 299, 301), {1}, 1e-5F)};
  });
}

TEST_P(Backends, Suppression) {
  check([](Case& c) {
    const Dim n = c.open({40, 1, 700, 0});
    const Value low = floor(c.input({3, n, 2}, F32, 0, 40)), size = floor(c.input({3, n, 2}, F32, 0, 20));
    const Value boxes = concat({low, low + size}, 2), candidates = c.builder.dims({n, floor_div(n, 2), 0});
    const Value threshold = c.given(tensor_of({0.3017}, F32, {}));
    return Values{suppress(boxes, candidates, threshold, c.builder.dim(1000)),
                  suppress(boxes, candidates, threshold, c.builder.dim(5))};
  });
}

}  // namespace
}  // namespace tempra::test
