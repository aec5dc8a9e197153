#pragma once

#include "cpu/kernels/kernel.h"

// Winograd's inner product: a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1. The last two terms, the
// surplus, belong to one row or one column, so a pair of terms takes one multiplication and two additions.
// That pays on a CPU whose adders work beside its multipliers.
//
// It rounds like the plain form only if a and b are of one size. So rows and columns are first balanced, by
// powers of two. The plain form keeps those with outliers or many tiny elements, and whole-number weights.
namespace tempra::cpu {

class Panels;

/// What the paired product needs to know of one constant matrix.
class Pairing {
 public:
  /// Whether this CPU and these panels gain from it.
  static bool suits(const Panels& panels);

  explicit Pairing(const Panels& panels);

  /// Balances a panel that has just been packed, if it can.
  void balance(Index panel, float* weights);

  /// The parts of the depth that are multiplied at a time.
  const std::vector<Range>& slices() const { return slices_; }
  /// What the sums over a panel must be multiplied by, or null.
  const float* scales(Index panel) const { return has_scales_[panel] ? &scales_[panel * width_] : nullptr; }
  /// Null if this part needs the plain form.
  const float* surplus(Index panel, std::size_t slice) const;

 private:
  Index place(Index panel, std::size_t slice) const;

  Index width_;
  std::vector<Range> slices_;
  std::vector<float> scales_, surplus_;
  std::vector<char> has_scales_, has_surplus_;
};

/// The balanced copy of a product's rows, for one slice of the depth.
class BalancedRows {
 public:
  /// Runs of 16 elements are contiguous.
  BalancedRows(const simd::Product& product, Worker& worker);

  /// Multiplies them by the panel of `product`, in pairs where both allow it.
  void multiply(const simd::Product& product, const float* surplus, const simd::Destination& to) const;

 private:
  float* rows_;
  /// The runs of rows that are not balanced.
  std::vector<Range> plain_;
};

}  // namespace tempra::cpu
