#pragma once

#include "cpu/kernels/panels.h"

namespace tempra::cpu {

/// The blocked, threaded product behind MatMul and Conv. They differ in how they find the left operand's
/// rows.
class Gemm : public RowKernel {
 public:
  const Output& output() const override { return output_; }
  double cycles() const override;
  Index weight_floats() const override { return weights_.panels().size(); }
  void run_rows(const Call& call, Range rows) const override;
  /// Makes only the columns of some panels, for at most kMostRows rows, on this thread. The weights are
  /// fixed.
  void run_part(const Call& call, Range rows, Range panels, Worker& worker) const {
    run_block(call, weights_.packed(call, worker.memory(Use::Packed)), rows, panels, worker);
  }

 protected:
  /// The result has `groups` matrices side by side, or one for each of `batches` below each other. A position
  /// of `batches` lies at the number of its matrix among the weights.
  Gemm(const plan::Step& step, Weights weights, Index groups, Axes batches, int threads);

  /// Returns the place that `row_offsets`, which it fills, and the depth offsets count from.
  virtual const float* find_rows(const Call& call, Range rows, Index* row_offsets, Worker& worker) const = 0;

  /// The most rows that it is asked for at once.
  static constexpr Index kMostRows = 240;

  std::vector<Index> depth_offsets_;
  /// From one group's part of a row to the next one's.
  Index group_stride_ = 0;

 private:
  /// How many parts the rows of a batch, and the panels of all groups, are cut into.
  struct Tiling {
    Index rows, panels;
  };

  Tiling tile_for_cache(Index rows) const;
  Tiling tile_for_threads(Index rows, int threads) const;
  Index column_of(Index panel) const;
  void run_block(const Call& call, const float* weights, Range rows, Range panels, Worker& worker) const;
  void run_slice(simd::Product product, const float* weights, Range depth, Range panels,
                 const simd::Destination& to) const;

  Weights weights_;
  Index groups_;
  Axes batches_;
  Output output_;
  Index tile_rows_, lanes_;
  Tiling shared_tiling_;
};

}  // namespace tempra::cpu
