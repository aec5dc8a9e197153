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
  std::optional<int> reusable_buffer() const override;
  void run_rows(const Call& call, Range rows) const override;
  /// Makes only the columns of some panels, for at most kMostRows rows, on this thread. The weights are
  /// fixed.
  void run_part(const Call& call, Range rows, Range panels, Worker& worker) const {
    run_block(call, weights_.packed(call, worker.memory(Use::Packed)), rows, panels, worker);
  }

  /// Makes it add up short slices of the depth apart, which rounds less where large terms cancel.
  void sum_carefully() { most_depth_ = 64; }

 protected:
  /// The result has `groups` matrices side by side, or one for each of `batches` below each other. A position
  /// of `batches` lies at the number of its matrix among the weights.
  Gemm(const plan::Step& step, Weights weights, Index groups, Axes batches, int threads);

  /// Computes the columns of some panels for some rows.
  virtual void multiply_block(const Call& call, const float* weights, Range rows, Range panels,
                              const simd::Destination& to, Worker& worker) const = 0;

  /// Multiplies the rows of `product`, or only some runs of them, by rows `depth` of some panels.
  void multiply_slice(const simd::Product& product, const float* weights, Range depth, Range panels,
                      const simd::Destination& to, std::span<const Range> runs = {}) const;
  /// The same for the whole depth, with `depth_offsets_` unless the product has its own.
  void multiply_all(simd::Product product, const float* weights, Range panels, const simd::Destination& to,
                    Worker& worker) const;

  /// Calls `f(part of the depth)` for slices in which `rows` stay in the cache while the panels pass.
  template <class F>
  void for_each_slice(Index rows, Index depth, const F& f) const {
    const Index most = slice_depth(rows);
    if (depth <= most) return f(Range{0, depth});
    const Index slices = divide_up(depth, most);
    for (Index i = 0; i < slices; ++i) f(Range{0, depth}.part(i, slices, 16));
  }

  /// The most rows in a block.
  static constexpr Index kMostRows = 240;

  /// Each constructor calls this. The tiling depends on where the elements of a row lie.
  void set_depth_offsets(std::vector<Index> offsets);
  Range groups_of(Range panels) const {
    return {panels.first / weights_.panels().count(), divide_up(panels.last, weights_.panels().count())};
  }
  bool in_pairs() const { return pairs_; }
  std::string gemm_name() const { return pairs_ ? "gemm in pairs" : "gemm"; }

  std::vector<Index> depth_offsets_;
  /// From one group's part of a row to the next one's.
  Index group_stride_ = 0;

 private:
  /// How many parts the rows of a batch, and the panels of all groups, are cut into.
  struct Tiling {
    Index rows, panels;
  };

  /// Calls `f(product, panel, destination)` with the product of each panel's rows `depth`.
  template <class F>
  void for_each_panel(simd::Product product, const float* weights, Range depth, Range panels,
                      const simd::Destination& to, const F& f) const;
  Tiling tile_for_cache(Index rows) const;
  Tiling tile_for_threads(Index rows, int threads) const;
  Index slice_depth(Index rows) const;
  Index column_of(Index panel) const;
  void run_block(const Call& call, const float* weights, Range rows, Range panels, Worker& worker) const;

  Weights weights_;
  Index groups_;
  Axes batches_;
  Output output_;
  Index tile_rows_, lanes_;
  Tiling shared_tiling_;
  Index most_depth_ = std::numeric_limits<Index>::max();
  bool pairs_ = false;
  /// Whether each product is of one contiguous row.
  bool is_row_ = false;
  int threads_;
};

}  // namespace tempra::cpu
