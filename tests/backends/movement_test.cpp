#include "backends/suite.h"

namespace tempra::test {
namespace {

using ir::Combine;
using enum DType;

TEST_P(Backends, Transposes) {
  check([](Case& c) {
    return Values{transpose(c.input({67, 131}), {1, 0}), transpose(c.input({2, 3, 37, 41}), {0, 2, 3, 1}),
                  transpose(c.input({2, 19, 21, 64}), {0, 3, 1, 2}),
                  transpose(c.input({5, 7, 3, 16}), {0, 2, 1, 3}),
                  transpose(c.input({2, 3, 2, 3, 2, 3, 2, 3, 2}), {8, 6, 4, 2, 0, 7, 5, 3, 1})};
  });
}

TEST_P(Backends, MovementOfEveryWidth) {
  check([](Case& c) {
    Values results;
    for (const DType type : {Bool, I8, F16, BF16, I32, U64, F64, F8E5M2}) {
      const Value x = c.input({9, 14}, type);
      results.push_back(concat({transpose(x, {1, 0}), reshape(slice(x, 1, 13, 7, -2), {7, 9})}, 0));
    }
    return results;
  });
}

TEST_P(Backends, Slices) {
  check([](Case& c) {
    const Value x = c.input({6, 17, 35});
    return Values{slice(x, 0, 1, 4), slice(x, 2, 3, 11, 3), slice(slice(x, 1, 16, 17, -1), 2, 1, 33) + 1,
                  slice(x, 1, 4, 0)};
  });
}

TEST_P(Backends, ReshapesThatStridesCannotExpress) {
  check([](Case& c) {
    const Value x = reshape(transpose(c.input({6, 10}), {1, 0}), {4, 15});
    return Values{x + c.input({15}), transpose(x, {1, 0}), slice(x, 1, 2, 9),
                  x * reshape(transpose(c.input({3, 20}), {1, 0}), {4, 15})};
  });
}

TEST_P(Backends, Concatenations) {
  check([](Case& c) {
    const Value a = c.input({3, 5, 7}), b = c.input({3, 5, 7});
    const Value inner = concat({a, exp(b), c.weights({3, 5, 2})}, 2);
    return Values{inner, concat({inner, inner * 2}, 0), transpose(concat({a, b, a}, 1), {2, 1, 0})};
  });
}

TEST_P(Backends, MovementAtOpenLengths) {
  check([](Case& c) {
    const Dim n = c.open({2, 1, 3, 2}), h = c.open({5, 1, 33, 0});
    const Value x = c.input({n, 8, h, 3});
    return Values{pixel_shuffle(x, 2), channel_shuffle(x, 2),
                  concat({x, slice(x, 2, 0, ceil_div(h, 2), 2)}, 2),
                  reshape(move_axis(x, 1, -1), {n, h * 24})};
  });
}

TEST_P(Backends, OutputsThatRepeatOrPassThrough) {
  check([](Case& c) {
    const Value x = c.input({4, 9}), y = exp(x);
    c.input({3});
    return Values{
        x, y, y, reshape(y, {36}), c.weights({5, 2}), broadcast_to(c.builder.scalar(2, F32), {3, 40})};
  });
}

TEST_P(Backends, Gathers) {
  check([](Case& c) {
    const Value x = c.input({7, 5, 13});
    return Values{
        gather(x, c.indices({4, 3}, 7), 0), gather(x, c.indices({}, 5), 1),
        gather(x, c.indices({29}, 13), 2),  gather(transpose(x, {2, 0, 1}), c.indices({3}, 7), 1) + 1,
        gather(x, c.indices({0}, 7), 0),    gather(x, c.builder.dims({4, 0, -1}), 1)};
  });
}

TEST_P(Backends, GathersOfEveryWidth) {
  check([](Case& c) {
    Values results;
    for (const DType type : {Bool, F16, I32, I64, F64, U4})
      results.push_back(gather(c.input({9, 6}, type), c.indices({5}, 9), 0));
    return results;
  });
}

TEST_P(Backends, Embeddings) {
  check([](Case& c) {
    const Dim length = c.open({7, 1, 20});
    const Value words = c.indices({2, length}, 100), positions = c.builder.iota(length);
    const Value y = gather(c.weights({100, 64}), words, 0);
    return Values{y + gather(c.weights({20, 64}), positions, 0),
                  gather(c.weights({100, 64}, 1, F16), words, 0)};
  });
}

TEST_P(Backends, Scatters) {
  for (const DType type : {F32, I64}) {
    check([&](Case& c) {
      const Value data = c.input({9, 5}, type), rows = c.indices({c.open({14, 1, 0})}, 9);
      const Value updates = c.input({rows.dim(0), 5}, type);
      Values results;
      for (const Combine combine :
           {Combine::Replace, Combine::Sum, Combine::Product, Combine::Min, Combine::Max}) {
        results.push_back(scatter(data, rows, updates, combine));
      }
      return results;
    });
  }
}

TEST_P(Backends, ScattersOfSingleElements) {
  check([](Case& c) {
    Values results;
    for (const DType type : {F32, Bool, F16}) {
      const Value data = c.input({300}, type), rows = c.indices({2000}, 300);
      results.push_back(scatter(data, rows, c.input({2000}, type), Combine::Replace));
    }
    return results;
  });
}

TEST_P(Backends, IndicesOutOfRangeAreRefused) {
  for (const double bad : {5.0, -6.0, 0x1p32 + 1}) {
    const Tensor indices = tensor_of({0, bad, 1}, I64, {3});
    check_refused([&](Case& c) { return Values{gather(c.input({5, 4}), c.given(indices), 0)}; }, "index");
    check_refused(
        [&](Case& c) { return Values{scatter(c.input({5}), c.given(indices), c.input({3}), Combine::Sum)}; },
        "index");
  }
}

Value resampled(Case& c, Value x, const std::vector<int>& axes, const Dim& length, std::int64_t taps) {
  std::vector<ir::Interpolation> along;
  for (const int axis : axes) {
    const Value positions = c.input({length, taps}, I64, 0, static_cast<double>(x.dim(axis).value()));
    along.push_back({axis, positions, c.input({length, taps}, x.dtype())});
  }
  return resample(x, along);
}

TEST_P(Backends, Resampling) {
  check([](Case& c) {
    const Value x = c.input({2, 7, 9, 19});
    return Values{resampled(c, x, {1, 2}, 13, 2) + 1,
                  resampled(c, x, {2, 3}, 5, 4),
                  resampled(c, x, {3}, c.open({30, 1}), 1),
                  resampled(c, move_axis(x, -1, 1), {1, 2, 3}, 4, 2),
                  resampled(c, c.input({5, 6}, F64), {0}, 9, 3),
                  resampled(c, c.input({5, 6}, F16), {1}, 9, 2)};
  });
}

TEST_P(Backends, SumOfAnEnlargedPictureOfOpenSize) {
  check([](Case& c) {
    const Dim height = c.open({3, 1, 6}), width = c.open({5, 2, 1});
    const Value twice = broadcast_to(c.input({2, height, 1, width, 1, 24}), {2, height, 2, width, 2, 24});
    const Value other = c.input({2, c.open({6, 2, 12}), c.open({10, 4, 1}), 24});
    return Values{reshape(twice, {2, 2 * height, 2 * width, 24}) + other};
  });
}

}  // namespace
}  // namespace tempra::test
