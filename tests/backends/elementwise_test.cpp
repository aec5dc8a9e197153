#include <limits>

#include "backends/suite.h"
#include "core/dtype.h"

namespace tempra::test {
namespace {

using ir::Opcode;
using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

std::vector<double> edge_cases(DType type) {
  if (type == Bool) return {0, 1};
  if (is_float(type))
    return {0, -0.0, 1,     -1, 0.5, -0.5, 1.5,       2.5,        -2.5,
            3, 1e-3, -7.25, 10, 80,  -80,  kInfinity, -kInfinity, kNan};
  return {0,  1,   -1,   2,     -2,     3,          7,       8,          31,     32,     63,
          64, 127, -128, 32767, -32768, 0x1p31 - 1, -0x1p31, 0x1p40 + 5, 0x1p63, -0x1p63};
}

Values every_opcode(Value a, Value b, Value condition) {
  Values results;
  for (auto opcode = Opcode::Neg; opcode < Opcode::Select; opcode = Opcode(static_cast<int>(opcode) + 1)) {
    if (!info(opcode).takes(a.dtype())) continue;
    results.push_back(info(opcode).arity == 1 ? ir::apply(opcode, {a}) : ir::apply(opcode, {a, b}));
  }
  results.push_back(where(condition, a, b));
  return results;
}

/// On each pair of edge cases.
Recipe opcodes_on_edge_cases(DType type) {
  return [type](Case& c) {
    c.scale = 0.05;
    const std::vector<double> numbers = edge_cases(type);
    const std::int64_t n = std::ssize(numbers);
    const Value a = broadcast_to(c.given(tensor_of(numbers, type, {n, 1})), {n, n});
    const Value b = broadcast_to(c.given(tensor_of(numbers, type, {1, n})), {n, n});
    return every_opcode(a, b, c.input({n, n}, Bool));
  };
}

TEST_P(Backends, OpcodesOnFloat32) { check(opcodes_on_edge_cases(F32)); }
TEST_P(Backends, OpcodesOnFloat64) { check(opcodes_on_edge_cases(F64)); }
TEST_P(Backends, OpcodesOnFloat16) { check(opcodes_on_edge_cases(F16)); }
TEST_P(Backends, OpcodesOnBFloat16) { check(opcodes_on_edge_cases(BF16)); }
TEST_P(Backends, OpcodesOnBool) { check(opcodes_on_edge_cases(Bool)); }

TEST_P(Backends, OpcodesOnSignedIntegers) {
  for (const DType type : {I8, I16, I32, I64}) check(opcodes_on_edge_cases(type));
}

TEST_P(Backends, OpcodesOnUnsignedIntegers) {
  for (const DType type : {U8, U16, U32, U64}) check(opcodes_on_edge_cases(type));
}

TEST_P(Backends, OpcodesOnOrdinaryNumbers) {
  check([](Case& c) {
    c.scale = 0.05;
    const Value a = c.input({1031}, F32, -4, 4), b = c.input({1031}, F32, -4, 4);
    return every_opcode(a, b, c.input({1031}, Bool));
  });
}

Recipe casts_from(DType type) {
  return [type](Case& c) {
    c.scale = 0;
    std::vector<double> numbers = edge_cases(type);
    if (is_float(type))
      numbers.insert(numbers.end(), {255.9, 256, -129.5, 65519, 65520, 3e9, -3e9, 1e19, 1e30, 1 + 0x1p-11});
    const Value x = c.given(tensor_of(numbers, type, {std::ssize(numbers)}));
    Values results{cast(x, Bool)};
    for (const DType to : kNumbers) results.push_back(cast(x, to));
    return results;
  };
}

TEST_P(Backends, CastsFromFloats) {
  for (const DType type : kFloats) check(casts_from(type));
}

TEST_P(Backends, CastsFromIntegers) {
  check(casts_from(Bool));
  for (const DType type : kIntegers) check(casts_from(type));
}

TEST_P(Backends, CastsToHalvesRoundToEven) {
  check([](Case& c) {
    const Value x = c.given(
        tensor_of({1 + 0x1p-11, 1 + 0x3p-11, 1 + 0x1p-8, 1 + 0x3p-8, 0x1p-24, 0x3p-25, 0.1}, F32, {7}));
    return Values{bitcast(cast(x, F16), U16), bitcast(cast(x, BF16), U16),
                  bitcast(cast(cast(x, F16), F32), U32)};
  });
}

TEST_P(Backends, Bitcasts) {
  check([](Case& c) {
    return Values{
        bitcast(c.input({37}), I32),          bitcast(c.input({37}, F64), U64),
        bitcast(c.input({37}, F16), I16),     bitcast(c.input({37}, U32, 0x3F000000, 0x40000000), F32),
        bitcast(c.input({37}, U8), F8E4M3FN), bitcast(c.input({37}, I4), U8) + 1};
  });
}

TEST_P(Backends, ConstantsInExpressions) {
  check([](Case& c) {
    c.scale = 0;
    const Value x = c.input({19}),
                large = c.builder.constant(Tensor::from<std::int64_t>({(1LL << 62) + 1}, {}));
    const Value lowest =
        c.builder.constant(Tensor::from<std::int64_t>({std::numeric_limits<std::int64_t>::min()}, {}));
    const Value n = c.input({19}, I64);
    return Values{where(x > 0, kInfinity, where(x > -0.5, -kInfinity, c.builder.scalar(kNan, F32))),
                  x * 1e-30 * 1e30, c.input({19}, F64) + 0.1, where(n > 0, n + large, lowest),
                  c.input({19}, U64) + 0x1p63};
  });
}

TEST_P(Backends, MapsBroadcast) {
  check([](Case& c) {
    const Value x = c.input({3, 5, 7, 11});
    return Values{x + c.input({11}), x * c.input({5, 1, 1}) - c.weights({3, 1, 7, 1}),
                  c.input({7, 1}) * c.input({1, 33}), x + c.input({})};
  });
}

TEST_P(Backends, MapsOfManyLengths) {
  check([](Case& c) {
    const Dim n = c.open({1, 2, 15, 16, 17, 1000, 4097, 70001, 0});
    const Value x = c.input({n}), y = c.input({n}, F16);
    return Values{gelu(x) + cast(y, F32), cast(x, F16), x > 0};
  });
}

TEST_P(Backends, OpenLengthsBroadcastWhenTheyAreOne) {
  check([](Case& c) {
    const Value a = c.input({c.open({5, 1, 5, 1, 0}), 3}),
                b = c.input({c.open({5, 5, 1, 1, 1}), c.open({3, 1})});
    return Values{a + b};
  });
}

TEST_P(Backends, Scalars) {
  check([](Case& c) {
    const Value x = c.input({});
    return Values{exp(x) + c.input({}), x, c.builder.scalar(3, I32), reshape(x, {1, 1}),
                  c.input({}, I64) * 3};
  });
}

TEST_P(Backends, EmptyTensors) {
  check([](Case& c) {
    const Value x = c.input({3, 0, 2});
    return Values{exp(x),           transpose(x, {2, 0, 1}),
                  x + c.input({2}), concat({x, c.input({3, 2, 2})}, 1),
                  softmax(x, 1),    softmax(x, 2)};
  });
}

TEST_P(Backends, LongChainsAndManyInputs) {
  check([](Case& c) {
    Value x = c.input({5, 33}), y = x;
    for (int i = 0; i < 60; ++i) x = tanh(x) * 0.9 + 0.01 * i;
    for (int i = 0; i < 50; ++i) y = y + c.input({i % 2 == 0 ? 5 : 1, 33});
    return Values{x, y};
  });
}

TEST_P(Backends, PositionsAndLengths) {
  check([](Case& c) {
    const Dim n = c.open({4, 1, 37});
    const Value x = c.input({n, 3}), rows = reshape(c.builder.iota(n), {n, 1});
    return Values{x * cast(rows, F32) / cast(c.builder.dim(n), F32), c.builder.dims({n, 7, 3 - n * 2}),
                  c.builder.iota(n * 2), rows <= c.builder.iota(n),
                  slice(c.builder.iota(n), 0, n - 1, n, -1)};
  });
}

}  // namespace
}  // namespace tempra::test
