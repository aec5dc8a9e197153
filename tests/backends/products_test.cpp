#include <cmath>
#include <limits>

#include "backends/suite.h"

namespace tempra::test {
namespace {

using enum DType;

Value multiplied(Case& c, const Dims& a, const Dims& b, DType type = F32) {
  const Value left = c.input(a, type);
  return matmul(left, c.input(b, type));
}

TEST_P(Backends, MatMulWithWeights) {
  check_precisions([](Case& c) {
    return Values{linear(c, c.input({128, 128}), 192), linear(c, c.input({2, 50, 72}), 136)};
  });
}

TEST_P(Backends, MatMulOfOddSizes) {
  check_precisions([](Case& c) {
    return Values{linear(c, c.input({37, 53}), 29), multiplied(c, {131, 67}, {67, 75}),
                  multiplied(c, {1, 1}, {1, 1})};
  });
}

TEST_P(Backends, MatMulOfThinMatrices) {
  check_precisions([](Case& c) {
    return Values{linear(c, c.input({1, 512}), 1000), linear(c, c.input({300, 40}), 1),
                  linear(c, c.input({3, 4100}), 10), multiplied(c, {70, 1}, {1, 90})};
  });
}

TEST_P(Backends, MatMulInBatches) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 1, 9, 16});
    return Values{multiplied(c, {2, 3, 33, 24}, {2, 3, 24, 40}), multiplied(c, {2, 1, 9, 16}, {3, 16, 7}),
                  matmul(c.weights({5, 9}, 9), x), matmul(x, c.weights({4, 16, 8}, 16))};
  });
}

TEST_P(Backends, MatMulThroughViews) {
  check_precisions([](Case& c) {
    const Value a = c.input({3, 40, 48}), b = c.input({3, 40, 48});
    return Values{matmul(a, move_axis(b, 1, 2)), matmul(move_axis(a, 1, 2), b),
                  linear(c, slice(a, 2, 8, 32), 16), linear(c, slice(a, 2, 1, 21, 2), 16),
                  transpose(linear(c, move_axis(a, 0, 1), 24), {2, 0, 1})};
  });
}

TEST_P(Backends, MatMulAtOpenLengths) {
  check_precisions([](Case& c) {
    const Dim m = c.open({17, 1, 200, 0, 3}), k = c.open({32, 5, 1, 8, 0}), n = c.open({9, 64, 130});
    const Value x = c.input({c.open({2, 1}), m, 64});
    return Values{gelu(linear(c, x, 64)) + x, multiplied(c, {m, k}, {k, n}) + 1};
  });
}

TEST_P(Backends, MatMulOfOtherTypes) {
  check([](Case& c) {
    Values results{multiplied(c, {3, 0}, {0, 4})};
    for (const DType type : {F16, BF16, F64, I32, I64, U32})
      results.push_back(multiplied(c, {2, 19, 24}, {24, 17}, type));
    for (const DType type : {F16, BF16}) results.push_back(linear(c, c.input({40, 64}, type), 48));
    return results;
  });
}

TEST_P(Backends, MatMulWithSeveralStores) {
  check_precisions([](Case& c) {
    const Value x = c.input({45, 32}), y = linear(c, x, 32), z = sigmoid(y) * x + c.input({45, 1});
    return Values{y, concat({z, relu(y)}, 1), cast(z, F16), linear(c, z, 8),
                  where(c.input({45, 32}, Bool), y, x)};
  });
}

TEST_P(Backends, MatMulThatGatesAnother) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, c.open({70, 1, 300}), 96}), gate = linear(c, x, 176);
    return Values{linear(c, gate * sigmoid(gate) * linear(c, x, 176), 96) + x,
                  tanh(linear(c, x, 9)) - linear(c, x, 9)};
  });
}

TEST_P(Backends, MatMulInFp32IsAsExactAsFp32) {
  check([](Case& c) {
    // Terms of one sign show a bias in the rounding of sums.
    const Value x = c.input({130, 2048}, F32, 0, 1),
                w = c.builder.constant(c.random.tensor(F32, {2048, 96}, 0, 1));
    return Values{abs(cast(matmul(x, w), F64) / matmul(cast(x, F64), cast(w, F64)) - 1) < 4e-6};
  });
}

TEST_P(Backends, MatMulOfInfinities) {
  check([](Case& c) {
    const auto with_extremes = [&](std::int64_t rows, std::int64_t columns) {
      Tensor tensor = c.random.tensor(F32, {rows, columns}, -1, 1);
      tensor.values<float>()[0] = -HUGE_VALF;
      tensor.values<float>()[5 * columns + 5] = HUGE_VALF;
      return tensor;
    };
    Tensor x = with_extremes(70, 64);
    x.values<float>()[9 * 64 + 9] = std::numeric_limits<float>::lowest();
    const Value y = matmul(c.given(x), c.builder.constant(with_extremes(64, 160)));
    return Values{equal(y, y), y > 1e30, y < -1e30, equal(abs(y), HUGE_VAL)};
  });
}

TEST_P(Backends, Conv3x3) {
  check_precisions([](Case& c) {
    return Values{relu(convolve(c, c.input({2, 14, 14, 64}), 64)), convolve(c, c.input({1, 23, 35, 32}), 40)};
  });
}

TEST_P(Backends, Conv3x3OnSmallDeepMaps) {
  check_precisions([](Case& c) {
    return Values{convolve(c, c.input({1, 7, 7, 192}), 136), convolve(c, c.input({3, 1, 2, 64}), 32)};
  });
}

TEST_P(Backends, Conv1x1) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 9, 11, 72});
    return Values{convolve(c, x, 72, {1}) + x, convolve(c, x, 130, {1, 2}), convolve(c, x, 8, {1, 1, 1, 1})};
  });
}

TEST_P(Backends, ConvWithOddChannels) {
  check_precisions([](Case& c) {
    return Values{convolve(c, c.input({2, 9, 10, 5}), 7), convolve(c, c.input({1, 11, 8, 33}), 1),
                  convolve(c, c.input({1, 8, 8, 12}), 20, {2})};
  });
}

TEST_P(Backends, ConvStems) {
  check_precisions([](Case& c) {
    return Values{conv_layer(c, c.input({2, 3, 37, 32}), 64, {7, 2}),
                  conv_layer(c, c.input({1, 1, 28, 28}), 6, {5}),
                  conv_layer(c, c.input({1, 3, 32, 48}), 96, {16, 16, 1, 0})};
  });
}

TEST_P(Backends, ConvWithStridesAndDilations) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 15, 17, 32});
    return Values{convolve(c, x, 32, {3, 2}), convolve(c, x, 24, {3, 1, 3}), convolve(c, x, 16, {5, 3, 2, 1}),
                  convolve(c, x, 16, {3, 1, 1, 0})};
  });
}

TEST_P(Backends, ConvWithUnevenWindows) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 12, 19, 16});
    return Values{conv(x, c.weights({24, 1, 7, 16}, 112), {{1, 7}, {1, 1}, {1, 1}, {0, 3}}, 1, {12, 19}),
                  conv(x, c.weights({8, 3, 2, 16}, 96), {{3, 2}, {2, 1}, {1, 3}, {0, 5}}, 1, {7, 25}),
                  conv(x, c.weights({8, 3, 3, 16}, 144), {{3, 3}, {1, 1}, {1, 1}, {-1, 2}}, 1, {8, 21})};
  });
}

TEST_P(Backends, ConvInGroups) {
  check_precisions([](Case& c) {
    return Values{convolve(c, c.input({2, 9, 9, 64}), 64, {}, 2),
                  convolve(c, c.input({1, 9, 7, 32}), 32, {3, 2}, 8),
                  convolve(c, c.input({1, 6, 7, 15}), 21, {1}, 3)};
  });
}

TEST_P(Backends, ConvDepthwise) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 13, 15, 48});
    return Values{relu(convolve(c, x, 48, {}, 48)), convolve(c, x, 48, {5, 2}, 48),
                  convolve(c, c.input({1, 9, 9, 7}), 14, {3, 1, 2}, 7),
                  conv_layer(c, c.input({1, 16, 20, 20}), 16, {}, 16)};
  });
}

TEST_P(Backends, ConvDepthwiseOnLongLines) {
  check([](Case& c) {
    const Value x = c.input({1, 5, c.open({83, 12, 13, 24, 35}), 72});
    const Value two =
        conv(x, c.weights({72, 3, 3, 1}, 9), {{3, 3}, {1, 1}, {1, 1}, {0, 1}}, 72, {3, x.dim(2) + 3});
    return Values{relu(convolve(c, x, 72, {}, 72)),     minimum(convolve(c, x, 72, {}, 72), 0.5),
                  convolve(c, x, 72, {3, 2}, 72),       convolve(c, x, 72, {3, 1, 2}, 72),
                  convolve(c, x, 72, {3, 1, 1, 0}, 72), two};
  });
}

TEST_P(Backends, ConvOfOneChannel) {
  check([](Case& c) {
    const Value x = c.input({c.open({2, 1, 0}), c.open({19, 1}), c.open({37, 16, 5}), 3});
    return Values{sigmoid(convolve(c, slice(x, 3, 1, 1), 1)), convolve(c, c.input({1, 20, 40, 1}), 1, {5})};
  });
}

TEST_P(Backends, ConvOnLongAndShortLines) {
  check([](Case& c) {
    const Dim width = c.open({301, 66, 32, 3});
    const Value x = c.input({2, 7, width, 64}), planes = c.input({2, 3, 9, width});
    return Values{convolve(c, x, 24, {3, 2}), convolve(c, x, 128, {}, 8), convolve(c, x, 64, {5, 2}, 16),
                  conv_layer(c, planes, 16, {3, 2}), conv_layer(c, planes, 6, {5}, 3)};
  });
}

TEST_P(Backends, ConvInThreeDimensions) {
  check_precisions([](Case& c) {
    return Values{convolve(c, c.input({2, 5, 6, 7, 8}), 16),
                  conv_layer(c, c.input({1, 4, 5, 7, 6}), 6, {2, 2}, 2)};
  });
}

TEST_P(Backends, ConvAtOpenLengths) {
  check_precisions([](Case& c) {
    const Value x = c.input({c.open({2, 1, 3, 0}), c.open({9, 1, 20}), c.open({12, 31, 1}), 32});
    const ir::Sliding same{{3, 3}, {2, 2}, {1, 1}, {x.dim(1) - floor_div(x.dim(1), 2) * 2, 0}};
    return Values{
        relu(convolve(c, x, 32) + x), convolve(c, x, 16, {1, 2}), convolve(c, x, 32, {}, 32),
        conv(x, c.weights({8, 3, 3, 32}, 288), same, 1, {ceil_div(x.dim(1), 2), ceil_div(x.dim(2), 2)})};
  });
}

TEST_P(Backends, ConvThroughViews) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 9, 10, 48});
    const Value a = convolve(c, slice(x, 3, 16, 32), 16), b = convolve(c, slice(x, 3, 3, 16), 5, {1});
    return Values{concat({b, relu(a)}, 3), convolve(c, slice(x, 1, 1, 4, 2), 16),
                  pixel_shuffle(move_axis(a, -1, 1), 2)};
  });
}

TEST_P(Backends, ConvWithWeightsThatAreInputs) {
  check_precisions([](Case& c) {
    const Value x = c.input({1, 8, 9, 16}), w = move_axis(c.input({24, 16, 3, 3}), 1, -1),
                d = c.input({16, 3, 3, 1});
    const ir::Sliding sliding{{3, 3}, {1, 1}, {1, 1}, {1, 1}};
    return Values{conv(x, w, sliding, 1, {8, 9}), conv(x, d, sliding, 16, {8, 9})};
  });
}

TEST_P(Backends, ConvOfOtherTypes) {
  check([](Case& c) {
    Values results;
    for (const DType type : {F16, BF16, F64, I32})
      results.push_back(conv_layer(c, c.input({1, 16, 7, 9}, type), 24));
    return results;
  });
}

Value attend(Case& c, const Dims& batch, const Dim& queries, const Dim& keys, std::int64_t width,
             std::int64_t value_width, Value bias = {}, DType stored = F32) {
  const auto matrices = [&](const Dim& rows, std::int64_t columns) {
    Dims shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return cast(c.input(shape, stored), F32);
  };
  const Value q = matrices(queries, width), k = matrices(keys, width), v = matrices(keys, value_width);
  const Value scores = matmul(q, move_axis(k, -1, -2)) * 0.5;
  return matmul(softmax(bias ? scores + bias : scores, -1), v);
}

TEST_P(Backends, Attention) {
  check_precisions([](Case& c) {
    return Values{attend(c, {2, 3}, 128, 128, 64, 64), attend(c, {2}, 37, 197, 32, 32),
                  attend(c, {}, 1, 70, 128, 128), attend(c, {2}, 9, 11, 20, 7)};
  });
}

TEST_P(Backends, AttentionWithMasks) {
  check_precisions([](Case& c) {
    const Dim n = c.open({70, 1, 130});
    const Value positions = c.builder.iota(n), zero = c.builder.scalar(0, F32);
    const Value later =
        where(reshape(positions, {n, 1}) <= positions, zero, -std::numeric_limits<double>::infinity());
    const Value padding = where(c.input({2, 1, 1, n}, Bool), zero, std::numeric_limits<float>::lowest());
    return Values{attend(c, {1, 2}, n, n, 64, 64, later), attend(c, {2, 2}, 5, n, 32, 32, padding),
                  attend(c, {2, 2}, 16, 24, 64, 64, c.weights({2, 16, 24}))};
  });
}

TEST_P(Backends, AttentionOnHalves) {
  for (const auto& [precision, type] : {std::pair{Precision::FP16, F16}, {Precision::BF16, BF16}}) {
    check([&, precision = precision, type = type](Case& c) {
      c.builder.precision = precision;
      return Values{attend(c, {35}, 130, 197, 40, 24, {}, type),
                    attend(c, {2}, c.open({300, 1, 5}), c.open({700, 129, 0}), 128, 80, {}, type)};
    });
  }
}

TEST_P(Backends, AttentionSkipsOnlyKeysThatHaveNoWeight) {
  check([](Case& c) {
    c.builder.precision = Precision::FP16;
    const Dim n = c.open({523, 70, 300});
    const Value key = c.builder.iota(n), query = reshape(key, {n, 1}), zero = c.builder.scalar(0, F32);
    const Value near = where(key <= query, where(key > query - 200, zero, -HUGE_VAL), -HUGE_VAL);
    // Some queries see no key at all, and then weigh all alike.
    const Value padded = where(key <= query, where(key > 140, zero, -3e38), -3e38);
    const Value lengths = c.given(tensor_of({65, 290}, I64, {2, 1, 1, 1}));
    return Values{attend(c, {2}, n, n, 64, 64, near, F16), attend(c, {2}, n, n, 32, 32, padded, F16),
                  attend(c, {2}, n, n, 16, 16, near + c.input({n, n}), F16),
                  attend(c, {2, 2}, n, n, 16, 16, where(key < lengths, zero, -3e38), F16)};
  });
}

TEST_P(Backends, AttentionWithSharedKeysAndHugeScores) {
  check([](Case& c) {
    c.builder.precision = Precision::FP16;
    const auto heads = [&](std::int64_t count) {
      const Value rows = cast(c.input({2, 270, 3, count, 64}, F16), F32);
      return broadcast_to(transpose(rows, {0, 2, 3, 1, 4}), {2, 3, 2, 270, 64});
    };
    const Value q = heads(2), k = heads(1), v = heads(1);
    return Values{matmul(softmax(matmul(q, move_axis(k, -1, -2)) * 0.5, -1), v),
                  matmul(softmax(matmul(v, move_axis(v, -1, -2)) * 1e12, -1), k)};
  });
}

TEST_P(Backends, AttentionWhoseScoresRiseOrFall) {
  check([](Case& c) {
    c.builder.precision = Precision::FP16;
    const Value key = cast(c.builder.iota(700), F32), slope = c.input({2, 200, 1}) * 0.3;
    return Values{attend(c, {2}, 200, 700, 64, 40, key * slope, F16),
                  attend(c, {2}, 200, 700, 64, 8, where(key < 300, key * 0 - 1e4, key * 0.02), F16)};
  });
}

TEST_P(Backends, PoolsAfterFirstLayers) {
  check_precisions([](Case& c) {
    const Value x = c.input({2, 3, c.open({45, 9, 70}), c.open({67, 8, 33})});
    const Value first = pool_layer(conv_layer(c, x, 40, {7, 2}) - 3, ir::Combine::Max, {3, 2});
    const Value second = pool_layer(tanh(conv_layer(c, x, 6, {5})), ir::Combine::Sum, {2, 2, 1, 0}) * 0.25;
    return Values{linear(c, move_axis(first, 1, -1), 16), conv_layer(c, second, 5), second};
  });
}

/// A long short-term memory, or with `stages` = 2 a gated unit whose second product needs the first.
Values recur(Case& c, const Dim& steps, const Dim& batch, std::int64_t hidden, int stages, DType type = F32) {
  const std::int64_t slices = stages == 1 ? 4 : 3;
  const Value x = c.input({steps, batch, slices, hidden}, type), initial = c.input({2, batch, hidden}, type);
  const auto weights = [&](std::int64_t gates) { return c.weights({gates, hidden, hidden}, hidden, type); };
  if (stages == 1) {
    const ir::Expr update = ir::trace_expr(std::vector(10, type), [](const Values& v) {
      const Value cell = sigmoid(v[1] + v[5]) * v[9] + sigmoid(v[0] + v[4]) * tanh(v[2] + v[6]);
      return Values{sigmoid(v[3] + v[7]) * tanh(cell), cell};
    });
    return recurrent(x, initial, {weights(4)}, {{0, update}});
  }
  const ir::Expr reset = ir::trace_expr(
      std::vector(6, type), [](const Values& v) { return Values{v[4], sigmoid(v[0] + v[3]) * v[4]}; });
  const ir::Expr update = ir::trace_expr(std::vector(6, type), [](const Values& v) {
    return Values{v[4] + sigmoid(v[1]) * (tanh(v[2] + v[3]) - v[4]), v[5]};
  });
  return recurrent(x, initial, {weights(1), weights(1)}, {{0, reset}, {1, update}});
}

TEST_P(Backends, Recurrences) {
  check([](Case& c) { return recur(c, c.open({7, 1, 0, 3}), c.open({3, 1, 2, 40}), 24, 1); });
  check([](Case& c) { return recur(c, 5, 2, 257, 1); });
  check([](Case& c) { return recur(c, 6, 3, 13, 2); });
  for (const int stages : {1, 2}) check([&](Case& c) { return recur(c, 4, c.open({2, 1}), 320, stages); });
}

TEST_P(Backends, RecurrencesOfOtherTypes) {
  for (const DType type : {F16, F64}) check([&](Case& c) { return recur(c, 3, 2, 8, 1, type); });
}

}  // namespace
}  // namespace tempra::test
