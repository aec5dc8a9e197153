#pragma once

#include "cpu/kernels/pairing.h"

namespace tempra::cpu {

/// The layout of matrices that are packed for simd::multiply. Each is cut into panels of columns, and a
/// panel's rows, padded with zeros to whole vectors, follow each other.
class Panels {
 public:
  /// A `width` of 0 is that of the register tile.
  Panels(Index matrices, Index depth, Index columns, Index width = 0);

  Index matrices() const { return matrices_; }
  Index depth() const { return depth_; }
  Index columns() const { return columns_; }
  Index width() const { return width_; }
  /// The panels of one matrix.
  Index count() const { return count_; }
  /// The floats of all matrices.
  Index size() const { return matrices_ * depth_ * padded_; }

  Range columns_of(Index panel) const {
    return {panel * width_, panel + 1 < count_ ? (panel + 1) * width_ : columns_};
  }
  Index stride_of(Index panel) const { return panel + 1 < count_ ? width_ : padded_ - panel * width_; }
  /// Where row `k` of a panel starts.
  Index offset(Index matrix, Index panel, Index k = 0) const {
    return (matrix * padded_ + panel * width_) * depth_ + k * stride_of(panel);
  }

  /// The rows of `source` are those of one matrix after another.
  void pack(const Call& call, const Grid& source, float* to) const;
  void pack_panel(const Call& call, const Grid& source, Index matrix, Index panel, float* to) const;
  /// These multiply the rows of `product` by the one matrix at `packed`, or by a panel of it, on this thread.
  void multiply(const simd::Product& product, const float* packed, const simd::Destination& to) const;
  void multiply(simd::Product product, const float* packed, const simd::Destination& to, Index panel) const;

 private:
  Index matrices_, depth_, columns_, padded_, width_, count_;
};

/// An operand in panels. A constant one is packed once, and any other at each run.
class Weights {
 public:
  Weights(const Panels& panels, Grid source) : panels_(panels), source_(std::move(source)) {}

  const Panels& panels() const { return panels_; }
  const Grid& source() const { return source_; }
  /// Packs now, for good. Copies share the result.
  void fix(const Call& call);
  /// The same for a Gemm, which may then multiply in pairs.
  void fix_for_gemm(const Call& call);
  const Pairing* pairing() const { return pairing_.get(); }
  /// Unless they are fixed, they are packed into `scratch`.
  const float* packed(const Call& call, Memory& scratch) const;

 private:
  Panels panels_;
  Grid source_;
  Memory memory_;
  std::shared_ptr<Pairing> pairing_;
};

/// The recipe of a kernel whose second operand becomes the weights that `describe` gives for its step.
template <class Describe, class Make>
Recipe recipe_with_weights(const plan::Step& step, const Setup& setup, Describe describe, Make make) {
  if (!is_fixed(step.operands[1], setup.schedule)) {
    return {[=](const plan::Step& sized) { return make(sized, describe(sized)); }};
  }
  Weights weights = describe(step);
  const bool is_gemm = std::holds_alternative<ir::MatMul>(*step.op) || !is_depthwise(step);
  is_gemm ? weights.fix_for_gemm(setup.call) : weights.fix(setup.call);
  return {[=](const plan::Step& sized) { return make(sized, weights); }, 1};
}

/// The offsets 0, stride, 2 * stride, ...
std::vector<Index> spaced(Index count, Index stride = 1);

}  // namespace tempra::cpu
