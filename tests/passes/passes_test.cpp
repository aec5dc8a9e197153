#include "passes/passes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/reference.h"
#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {
namespace {

using ir::Combine;
using enum DType;

constexpr passes::Target kTarget{
    .takes_attention = [](std::int64_t, std::int64_t, Precision) { return true; }, .merges_thin_heads = true};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// The optimised graph, once it has been verified and its results checked.
ir::Graph optimized(const Recipe& recipe, const passes::Target& target = kTarget, std::uint64_t seed = 1) {
  Case c(seed);
  const ir::Graph graph = c.builder.finish(recipe(c));
  ir::Graph result = passes::optimize(graph, target);
  EXPECT_NO_THROW(ir::verify(result)) << to_string(result);
  for (std::size_t run = 0; run < c.runs(); ++run) {
    const std::vector<Tensor> inputs = c.inputs_for(run);
    EXPECT_EQ(differences(ir::evaluate(result, inputs), ir::evaluate(graph, inputs), graph, c.scale), "")
        << "seed " << seed << "\n"
        << to_string(graph) << to_string(result);
  }
  return result;
}

/// The nodes that work on the inputs' elements, as in "Transpose Conv Map". Reshapes and Broadcasts are left
/// out.
std::string work(const Recipe& recipe) {
  const ir::Graph graph = optimized(recipe);
  std::vector<bool> varies(graph.values.size());
  for (const ir::ValueId input : graph.inputs) varies[input] = true;
  std::string names;
  for (const ir::Node& node : graph.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ir::ValueId input) { return varies[input]; })) continue;
    for (const ir::ValueId output : node.outputs) varies[output] = true;
    if (!node.is<ir::Reshape, ir::Broadcast>())
      names += std::string(names.empty() ? "" : " ") + std::string(name_of(node.op));
  }
  return names;
}

int count(const std::string& text, const std::string& word) {
  int found = 0;
  for (std::size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++found;
  return found;
}

int count(const ir::Graph& graph, const std::string& word) { return count(to_string(graph), word); }

TEST(WidenHalves, RoundsOnlyAtTheEnds) {
  Case c;
  const Value x = c.given(tensor_of({300}, F16, {1}));
  const ir::Graph graph = passes::optimize(c.builder.finish({x * x / x}), kTarget);
  EXPECT_EQ(differences(ir::evaluate(graph, c.inputs_for(0)), c.inputs_for(0), graph), "");
}

TEST(WidenHalves, GivesProductsTheirPrecision) {
  const auto layer = [](Case& c) { return Values{linear(c, c.input({2, 80}, BF16), 70)}; };
  EXPECT_EQ(count(optimized(layer), " in bf16"), 1);
  EXPECT_EQ(count(optimized(layer), "bfloat16[70x80] = Constant"), 0);
  EXPECT_EQ(count(optimized(layer, {.reads_half_constants = true}), "bfloat16[70x80] = Constant"), 1);
}

TEST(FoldConstants, ComputesLargeWeightsButNoLargeBroadcast) {
  const auto quantized = [](Case& c) {
    return Values{c.input({100, 100}) + cast(c.weights({100, 100}, 1, I8), F32) * c.weights({100, 1})};
  };
  EXPECT_EQ(count(optimized(quantized), "Map"), 1);
  const auto outer = [](Case& c) { return Values{c.weights({600, 1}) * c.weights({1, 600})}; };
  EXPECT_EQ(count(optimized(outer), "Map"), 1);
}

TEST(FoldConstants, LeavesAnErrorToTheBranchThatHasIt) {
  optimized([](Case& c) {
    const Value x = c.input({2});
    return c.builder.if_else(
        c.given(tensor_of({1}, Bool, {})), [&] { return Values{x}; },
        [&] { return Values{gather(c.weights({3}), c.builder.dims({0, 7}), 0) + x}; });
  });
}

TEST(MergeDuplicates, KeepsOneOfEach) {
  EXPECT_EQ(work([](Case& c) {
              const Value x = c.input({3, 4});
              return Values{reduce(exp(x), Combine::Max, {0}), reduce(exp(x), Combine::Max, {0}),
                            reduce(exp(x), Combine::Min, {0})};
            }),
            "Map Reduce Reduce");
}

TEST(SimplifyArithmetic, DropsAndCheapensOperations) {
  EXPECT_EQ(work([](Case& c) {
              return Values{c.input({2}) * c.builder.constant(tensor_of({1, 1}, F32, {2})) - 0};
            }),
            "");
  EXPECT_EQ(
      count(optimized([](Case& c) { return Values{pow(c.input({5}), 2), erf(c.input({5}) / 1.4)}; }), "mul("),
      2);
}

TEST(SimplifyArithmetic, KeepsADivisionWhoseLastBitMatters) {
  const ir::Graph graph =
      optimized([](Case& c) { return Values{exp(floor(c.given(tensor_of({41, 82}, F32, {2})) / 41 + 0))}; });
  EXPECT_EQ(count(graph, "div("), 1);
}

TEST(SimplifyMovement, EvenGathersBecomeSlices) {
  const auto picked = [](const Dims& rows) {
    return work(
        [&](Case& c) { return Values{gather(c.input({c.open({6, 9}), 2}), c.builder.dims(rows), 0)}; });
  };
  EXPECT_EQ(picked({1, 3, 5}), "Slice");
  EXPECT_EQ(picked({-1, -2}), "Slice");
  EXPECT_EQ(picked({1, 0, -1}), "Gather");
  EXPECT_EQ(picked({0, 1, 3}), "Gather");
}

TEST(SimplifyMovement, AGatherOutOfRangeStillFails) {
  Case c;
  const ir::Graph graph = c.builder.finish({gather(c.input({c.open({3})}), c.builder.dim(3), 0)});
  EXPECT_THROW(ir::evaluate(passes::optimize(graph, kTarget), c.inputs_for(0)), Error);
}

TEST(RecognizeNorms, FindsEachSpelling) {
  const auto found = [](const std::function<Value(Value)>& spell) {
    return work([&](Case& c) { return Values{spell(c.input({c.open({3}), 7}))}; });
  };
  EXPECT_EQ(
      found([](Value x) { return (x - mean(x, {1})) / sqrt(mean(pow(x - mean(x, {1}), 2), {1}) + 1e-5); }),
      "Normalize");
  EXPECT_EQ(found([](Value x) { return x * (1 / sqrt(mean(x * x, {0}) + 1e-6)); }), "Normalize");
  EXPECT_EQ(found([](Value x) { return pow(1e-6 + mean(x * x, {1}), -0.5) * x; }), "Normalize");
  EXPECT_EQ(found([](Value x) { return x / sqrt(reduce(x * x, Combine::Sum, {1}) / 6); }),
            "Map Reduce Map Map Map");
  EXPECT_EQ(found([](Value x) {
              const Value powers = exp(x - reduce(x, Combine::Max, {1}));
              return powers / reduce(powers, Combine::Sum, {1});
            }),
            "Softmax");
}

TEST(RecognizeNorms, FindsTensorFlowsSpellings) {
  const auto found = [](bool scaled, const std::function<Value(Value, Value, Value)>& shift) {
    return work([&](Case& c) {
      const Value x = c.input({c.open({3}), 7}), center = mean(x, {1}), centered = x - center;
      const Value inverse = 1 / sqrt(mean(centered * centered, {1}) + 1e-3);
      const Value factor = scaled ? inverse * c.input({7}) : inverse;
      return Values{x * factor + shift(center, factor, c.input({7}))};
    });
  };
  EXPECT_EQ(found(true, [](Value m, Value f, Value b) { return b - m * f; }), "Normalize Map Map");
  EXPECT_EQ(found(true, [](Value m, Value f, Value b) { return -m * f + b; }), "Normalize Map Map");
  EXPECT_EQ(found(false, [](Value m, Value f, Value) { return -(m * f); }), "Normalize");
  EXPECT_EQ(count(found(true, [](Value m, Value f, Value b) { return b + m * f; }), "Normalize"), 0);
}

/// What remains of attention whose weights `weigh` makes from queries and transposed keys.
std::string attention_with(const std::function<Value(Case&, Value, Value)>& weigh) {
  const std::string names = work([&](Case& c) {
    const Value q = c.input({2, 3, 5, 4}), k = c.input({2, 3, 6, 4}), v = c.input({2, 3, 6, 7});
    return Values{matmul(weigh(c, q, move_axis(k, -1, -2)), v)};
  });
  return count(names, "MatMul") > 0 ? "spelled out" : names.substr(names.find("Attention"));
}

TEST(RecognizeAttention, FindsEachScale) {
  EXPECT_EQ(attention_with([](Case&, Value q, Value k) { return softmax(matmul(q, k) / 3, -1); }),
            "Attention");
  EXPECT_EQ(attention_with([](Case&, Value q, Value k) { return softmax(matmul(q * 0.7, k * 0.7), -1); }),
            "Attention");
}

TEST(RecognizeAttention, FindsEachMask) {
  EXPECT_EQ(attention_with([](Case& c, Value q, Value k) {
              return softmax((c.input({5, 6}) + matmul(q, k)) * 0.5, -1);
            }),
            "Attention");
  EXPECT_EQ(attention_with([](Case& c, Value q, Value k) {
              const Value causal =
                  where(c.input({5, 6}, Bool), matmul(q, k) / 2, std::numeric_limits<float>::lowest());
              return softmax(causal + c.input({2, 1, 1, 6}), -1);
            }),
            "Attention");
  EXPECT_EQ(attention_with([](Case& c, Value q, Value k) {
              const Value scores =
                  reshape(matmul(reshape(q, {6, 5, 4}), reshape(k, {6, 4, 6})), {2, 3, 5, 6});
              const Value weights = softmax(where(c.input({2, 1, 5, 1}, Bool), -kInfinity, scores), -1);
              return where(~equal(weights, weights), 0, weights);
            }),
            "Attention Map Map");
}

TEST(RecognizeAttention, AWhollyMaskedRowStaysUniformUnderLargeScores) {
  EXPECT_EQ(attention_with([](Case& c, Value q, Value k) {
              return softmax(where(c.input({2, 3, 5, 1}, Bool), -1e9, matmul(q, k) * 50), -1);
            }),
            "Attention");
}

TEST(RecognizeAttention, LeavesWhatIsNotAttention) {
  EXPECT_EQ(attention_with([](Case&, Value q, Value k) { return softmax(tanh(matmul(q, k)), -1); }),
            "spelled out");
  EXPECT_EQ(attention_with([](Case& c, Value q, Value k) {
              return softmax(where(c.input({5, 6}, Bool), matmul(q, k), -1), -1);
            }),
            "spelled out");
}

/// How many Transposes remain when `between` stands between two convolutions.
int transposes_around(const std::function<Value(Case&, Value)>& between) {
  return count(work([&](Case& c) {
                 const Value x = conv_layer(c, c.input({c.open({2}), 3, c.open({5}), 6}), 8);
                 return Values{conv_layer(c, between(c, x), 2)};
               }),
               "Transpose");
}

TEST(SinkTransposes, ConvolutionsStayChannelsLast) {
  EXPECT_EQ(transposes_around([](Case& c, Value x) { return relu(x * c.weights({8, 1, 1})); }), 2);
  EXPECT_EQ(transposes_around([](Case&, Value x) { return concat({slice(x, 1, 2, 3), x}, 1); }), 2);
  EXPECT_EQ(transposes_around([](Case&, Value x) { return x * sigmoid(mean(x, {2, 3})); }), 2);
  EXPECT_EQ(transposes_around([](Case& c, Value x) { return gather(x, c.indices({4}, 6), 3); }), 2);
  EXPECT_EQ(transposes_around([](Case&, Value x) {
              return reshape(normalize(reshape(x, {x.dim(0), 2, x.dim(2) * 24}), {2}, 1e-5F), x.shape());
            }),
            2);
}

TEST(SinkTransposes, AShuffleIsOneTranspose) {
  EXPECT_EQ(transposes_around([](Case&, Value x) { return relu(pixel_shuffle(x, 2)); }), 3);
  EXPECT_EQ(transposes_around([](Case&, Value x) { return relu(channel_shuffle(x, 2)); }), 3);
}

TEST(AbsorbPadding, ZerosBecomePads) {
  const auto padded = [](double fill) {
    return work([&](Case& c) {
      Value x = c.input({1, 4, 5, 3});
      x = concat({x, broadcast_to(c.builder.scalar(fill, F32), {1, 1, 5, 3})}, 1);
      const Value border = broadcast_to(c.builder.scalar(fill, F32), {1, 5, 2, 3});
      return Values{convolve(c, concat({border, x, border}, 2), 4, {3, 2, 1, 0})};
    });
  };
  EXPECT_EQ(padded(0), "Conv");
  EXPECT_EQ(padded(1), "Concat Concat Conv");
}

TEST(MergeSiblings, QueriesKeysAndValuesAreOneProduct) {
  EXPECT_EQ(count(work([](Case& c) { return Values{encoder_block(c, c.input({2, 3, 8}), 2)}; }), "MatMul"),
            4);
}

TEST(MergeSiblings, ThinHeadsAreOneConvolution) {
  const std::string names = work([](Case& c) {
    const Value x = c.input({1, 8, 5, 6});
    return Values{conv_layer(c, conv_layer(c, x, 1, {1}), 1),
                  conv_layer(c, conv_layer(c, x, 4, {1}), 4, {}, 4)};
  });
  EXPECT_EQ(count(names, "Conv"), 3) << names;
}

TEST(MergeSiblings, AProductMayEndAsAScalar) {
  EXPECT_EQ(
      work([](Case& c) { return Values{exp(reshape(matmul(c.input({1, 5}), c.weights({5, 1})), {}))}; }),
      "MatMul Map");
}

TEST(MergeSiblings, OneMayCountItsRowsInAnotherWay) {
  const std::string names = work([](Case& c) {
    const Dim n = c.open({5, 1});
    const Value x = c.input({2, n, 8});
    const Value q = linear(c, x, 4), k = reshape(linear(c, reshape(x, {2 * n, 8}), 4), {2, n, 4});
    return Values{matmul(q, transpose(k, {0, 2, 1}))};
  });
  EXPECT_EQ(count(names, "MatMul"), 2) << names;
}

TEST(RecognizeAttention, FindsItInAModelOfHalves) {
  const std::string names = work([](Case& c) {
    const Value q = c.input({2, 5, 4}, F16), k = c.input({2, 4, 6}, F16), v = c.input({2, 6, 4}, F16);
    return Values{matmul(cast(softmax(cast(matmul(q, k) * 0.5, F32), -1), F16), v)};
  });
  EXPECT_EQ(count(names, "Attention"), 1);
}

TEST(HoistMaps, MapsMoveAboveConcatenationsAndCrops) {
  EXPECT_EQ(work([](Case& c) {
              return Values{concat({c.weights({1, 4}), exp(c.input({3, 4}))}, 0) + c.weights({4, 4})};
            }),
            "Map Map Concat");
  EXPECT_EQ(work([](Case& c) { return Values{slice(exp(c.input({5, 4})), 0, 1, 3) * c.weights({4})}; }),
            "Map Map Slice");
  EXPECT_EQ(work([](Case& c) { return Values{slice(exp(c.input({5, 4})), 0, 1, 3) * c.weights({3, 1})}; }),
            "Map Slice Map");
}

TEST(SkipUnusedRows, AClassifierComputesOneTokenAfterItsKeys) {
  for (const int token : {0, -1}) {
    const ir::Graph graph = optimized([&](Case& c) {
      const Value x = encoder_block(c, c.input({2, c.open({5, 1}), 8}), 2);
      return Values{gather(x, c.builder.dim(token), 1)};
    });
    EXPECT_EQ(count(graph, "[2xs0x24] = MatMul"), 1);
    EXPECT_EQ(count(graph, "[2x2x1x4] = Attention"), 1);
    EXPECT_EQ(count(graph, "[2x1x16] = MatMul"), 1);
  }
}

TEST(Passes, RandomGraphsKeepTheirResults) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) optimized(random_graph, kTarget, 5000 + seed);
}

TEST(Verify, NamesTheMalformedPrimitive) {
  Case c;
  const Value wrong = c.builder.add(ir::Transpose{{1, 0}}, {c.input({2, 3})}, ir::Type{F32, {2, 3}});
  try {
    ir::verify(c.builder.finish({wrong}));
    FAIL() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(count(error.what(), "Transpose"), 1);
    EXPECT_EQ(count(error.what(), "float32[3x2]"), 1);
  }
}

}  // namespace
}  // namespace tempra::test
