#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "core/error.h"
#include "ir/build_ops.h"

namespace tempra::test {

using ir::concat;
using ir::Value;
using ir::Values;

/// Seeded numbers that are the same with every standard library.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  double real(double low, double high);
  /// Both ends are included.
  int between(int low, int high);
  bool chance(double probability) { return real(0, 1) < probability; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[between(0, static_cast<int>(choices.size()) - 1)];
  }
  /// Integers are rounded down, and wrap if they are unsigned.
  Tensor tensor(DType type, const Shape& shape, double low, double high);

 private:
  std::uint64_t state_;
};

/// A host tensor with these elements, converted.
Tensor tensor_of(const std::vector<double>& elements, DType type, const Shape& shape);

/// A graph under test, and how to make inputs for it.
class Case {
 public:
  explicit Case(std::uint64_t seed = 1) : random(seed) {}

  /// Random floats in [-1, 1), or small integers.
  Value input(const Dims& shape, DType type = DType::F32);
  Value input(const Dims& shape, DType type, double low, double high);
  /// The same elements in every run.
  Value given(const Tensor& tensor);
  /// Valid indices for an axis of this length, half of them negative.
  Value indices(const Dims& shape, const Dim& length);
  /// A random constant, scaled so that a sum of `terms` products stays near 1.
  Value weights(const Shape& shape, std::int64_t terms = 1, DType type = DType::F32);
  /// An open length, which takes these values in turn. It must be a length of some input.
  Dim open(std::vector<std::int64_t> values);

  /// How many different sizes it is to be run at.
  std::size_t runs() const;
  std::vector<Tensor> inputs_for(std::size_t run);

  ir::Builder builder;
  Random random;
  /// An element may be wrong by a tolerance times the sum of its own size and this, which is otherwise the
  /// root mean square of its tensor.
  std::optional<double> scale;

 private:
  std::vector<std::pair<Symbol, std::vector<std::int64_t>>> open_;
  std::vector<std::function<Tensor(const Sizes&)>> makers_;
};

/// Builds a case's graph, and returns its outputs.
using Recipe = std::function<Values(Case&)>;

}  // namespace tempra::test
