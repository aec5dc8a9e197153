#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tempra/tensor.h"

namespace tempra {

/// Numbers an unknown integer within one model.
using Symbol = int;
/// The values of symbols.
using Sizes = std::map<Symbol, std::int64_t>;

/// An integer that may depend on symbols. It is kept as a polynomial in normal form, so that two ways to
/// spell one length usually compare equal. Arithmetic throws on overflow.
class Dim {
 public:
  Dim(std::int64_t value = 0) : constant_(value) {}
  /// An unknown length, which is never negative.
  static Dim symbol(Symbol symbol);
  /// An unknown integer of either sign.
  static Dim signed_symbol(Symbol symbol);

  bool is_constant() const { return terms_ == nullptr; }
  /// The value of a constant.
  std::int64_t value() const;
  /// The symbol, if this is nothing more.
  std::optional<Symbol> as_symbol() const;
  /// Adds the symbols that this mentions, if they are not yet there.
  void collect_symbols(std::vector<Symbol>& symbols) const;

  /// Every symbol must have a value.
  std::int64_t evaluate(const Sizes& sizes) const;
  /// Replaces the symbols that have a value.
  Dim substitute(const Sizes& sizes) const;

  /// Bounds that hold for all values of the symbols; the limits of int64 stand for none.
  std::int64_t lower_bound() const;
  std::int64_t upper_bound() const;

  /// "2*s0+1", or with the names that `name` gives.
  std::string to_string(const std::function<std::string(Symbol)>& name = {}) const;

  /// Compares forms: equal forms have equal values, but different forms may have too.
  friend bool operator==(const Dim& a, const Dim& b) { return compare(a, b) == 0; }
  /// An arbitrary total order of forms.
  static int compare(const Dim& a, const Dim& b);

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);

 private:
  friend struct DimAlgebra;
  struct Term;

  std::int64_t constant_;
  std::shared_ptr<const std::vector<Term>> terms_;
};

inline Dim operator-(const Dim& a) { return a * Dim(-1); }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
/// Rounds down. Division by zero gives zero.
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
/// a / b, if b divides a for all values of the symbols.
std::optional<Dim> exact_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
/// The length that two compatible lengths broadcast to: b if a is 1, and otherwise a.
Dim broadcast(const Dim& a, const Dim& b);

using Dims = std::vector<Dim>;

Dims to_dims(const Shape& shape);
Dim product(const Dims& dims);
/// The product of dims[first] up to, but without, dims[last].
Dim product(const Dims& dims, std::size_t first, std::size_t last);
bool is_constant(const Dims& dims);
Shape evaluate(const Dims& dims, const Sizes& sizes = {});
Dims substitute(const Dims& dims, const Sizes& sizes);
/// "1x3x(s0+2)", or "scalar".
std::string to_string(const Dims& dims);

}  // namespace tempra
