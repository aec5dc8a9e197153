#pragma once

#include "cpu/kernels/windows.h"

namespace tempra::cpu {

/// A copy of the input that a block of padded windows reads, with its zeros. It has a line for each tap line,
/// which is far less than a copy of each window. Short lines are copied whole, and then serve all the lines
/// of the result that read them. It keeps the input's order of channels and positions, so plain copies fill
/// it.
class Patch {
 public:
  Patch(const Windows& windows, Index groups, Index most_rows);

  /// Where a window's taps lie.
  Axes taps() const;
  Index channel_stride() const { return channel_; }

  /// Copies some channels for some rows of the result. Returns the place that the offsets count from.
  const float* fill(const Call& call, Range rows, Range channels, Index* row_offsets, Worker& worker) const;

 private:
  /// The input positions that some consecutive pixels of a line span.
  Index span(Index pixels) const;
  /// Copies positions `from` of an input line, which may reach beyond it. A null line is all zeros.
  void fill_line(float* to, const float* line, Range from, Index channels) const;

  const Windows& windows_;
  /// Strides, and the floats in all.
  Index pixel_, channel_, line_, size_;
  /// If lines are copied whole, how many of them a step down the result moves on by. Otherwise 0.
  Index shift_ = 0;
};

}  // namespace tempra::cpu
