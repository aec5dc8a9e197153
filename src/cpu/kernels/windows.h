#pragma once

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {

/// Where the windows of a Conv or a Window lie in its input. A line is the result's pixels along the last
/// spatial axis, and a tap line is a window's taps along that axis.
class Windows {
 public:
  /// One spatial axis.
  struct Side {
    Index input, output, input_stride, taps, stride, dilation, pad;

    /// The input position that a tap reads.
    Index source(Index position, Index tap) const { return position * stride + tap * dilation - pad; }
    /// The taps of a position that lie inside the input.
    Range taps_inside(Index position) const;
    /// The same for a window that has no end.
    Range steps_inside(Index position) const;
    /// The positions that have this tap inside the input.
    Range positions_with(Index tap) const;
    /// The positions that have all their taps inside the input.
    Range interior() const;
  };

  Windows(const plan::Step& step, const ir::Sliding& sliding);

  const std::vector<Side>& sides() const { return sides_; }
  const Side& last() const { return sides_.back(); }
  Index images() const { return images_; }
  Index image_stride() const { return image_stride_; }
  Index channels() const { return channels_; }
  Index channel_stride() const { return channel_stride_; }
  Index tap_lines() const { return tap_lines_; }
  const float* input(const Call& call) const { return input_.at(call); }

  /// Whether some tap lies outside the input.
  bool is_padded() const;
  /// The offset of the input line that each tap line of a result line reads, or kOutside.
  void find_lines(Index line, Index* offsets) const;
  static constexpr Index kOutside = std::numeric_limits<Index>::min();

  /// The result's pixels that share one position along the first spatial axis.
  Index slab() const { return slab_; }
  /// The input's pixels, in whole slabs, that some of the result's pixels read.
  Range needs(Range pixels) const;

  /// Calls `f(line, positions in it)` for each line that a range of the result's pixels touches.
  template <class F>
  void for_each_line(Range pixels, const F& f) const {
    const Index width = last().output;
    for (Index line = pixels.first / width; line * width < pixels.last; ++line) {
      f(line,
        Range{std::max<Index>(pixels.first - line * width, 0), std::min(pixels.last - line * width, width)});
    }
  }

 private:
  Start input_;
  std::vector<Side> sides_;
  Index images_, image_stride_, channels_, channel_stride_, tap_lines_ = 1, slab_ = 1, input_slab_ = 1;
};

}  // namespace tempra::cpu
