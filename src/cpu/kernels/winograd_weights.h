#pragma once

#include <atomic>
#include <mutex>

#include "cpu/kernels/panels.h"

namespace tempra::cpu {

/// The constant weights of a 3 x 3 convolution, transformed for tiles of m x m.
class WinogradWeights {
 public:
  WinogradWeights(const plan::Step& step, const Setup& setup, Index m);

  Index m() const { return m_; }
  /// One [channels, outputs] matrix for each position of a patch.
  const Panels& panels() const { return panels_; }
  /// They are kept in the order that they are read in: all positions of one panel together.
  const float* panel(Index position, Index panel) const {
    return memory_.data<float>() + offset(position, panel);
  }

  /// Whether a few weights of some filter dwarf the others. Where those few meet zeros, the rounding errors
  /// that they spread over a tile would dwarf the result.
  bool have_outliers() const { return have_outliers_; }

  /// The same weights for the direct form. Most models never need them, so they are packed at first use.
  const Weights& direct() const;

 private:
  Index offset(Index position, Index panel) const {
    return (panel * panels_.width() * panels_.matrices() + position * panels_.stride_of(panel)) *
           panels_.depth();
  }
  void transform(const Call& call, Index panel, Worker& worker);

  Index m_;
  Tensor original_;
  mutable Weights direct_;
  mutable std::once_flag direct_packed_;
  Panels panels_;
  Memory memory_;
  std::atomic<bool> have_outliers_ = false;
};

}  // namespace tempra::cpu
