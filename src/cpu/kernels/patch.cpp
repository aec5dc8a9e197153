#include "cpu/kernels/patch.h"

namespace tempra::cpu {

Patch::Patch(const Windows& windows, Index groups, Index most_rows) : windows_(windows) {
  constexpr Index kShortLine = 32;
  const Windows::Side& side = windows.last();
  const Index channels = windows.channels(),
              lines = std::min(most_rows, divide_up(most_rows, side.output) + 1);
  if (windows.sides().size() > 1 && side.output <= kShortLine) {
    const Windows::Side& down = windows.sides()[windows.sides().size() - 2];
    if (down.dilation == 1 && down.stride < down.taps) shift_ = down.stride;
  }
  const bool is_planar = windows.channel_stride() != 1;
  // A group reads little of each pixel, and those parts would fight over a few sets of the cache.
  pixel_ = is_planar ? 1 : channels + (groups > 1 && channels % 64 == 0 ? 16 : 0);
  const Index positions = shift_ > 0 ? span(side.output) : most_rows * side.stride + lines * span(1);
  channel_ = is_planar ? positions : 1;
  line_ = round_up(positions * (is_planar ? channels : pixel_), 16);
  size_ = line_ * windows.tap_lines() * (shift_ > 0 ? lines : 1);
}

Index Patch::span(Index pixels) const {
  return (pixels - 1) * windows_.last().stride + (windows_.last().taps - 1) * windows_.last().dilation + 1;
}

Axes Patch::taps() const {
  return Axes()
      .append({windows_.tap_lines(), line_})
      .append({windows_.last().taps, windows_.last().dilation * pixel_});
}

void Patch::fill_line(float* to, const float* line, Range from, Index channels) const {
  const Index stride = windows_.last().input_stride, length = line != nullptr ? windows_.last().input : 0;
  const Index first = std::clamp<Index>(0, from.first, from.last),
              last = std::clamp(length, from.first, from.last);
  const auto copy = [&](Range positions, simd::Strided source) {
    simd::copy({to + (positions.first - from.first) * pixel_, pixel_, channel_}, source, positions.size(),
               channels, sizeof(float));
  };
  float zero = 0;
  copy({from.first, first}, {&zero, 0, 0});
  copy({last, from.last}, {&zero, 0, 0});
  if (first == last) return;
  auto* source = const_cast<float*>(line + first * stride);
  copy({first, last}, {source, stride, windows_.channel_stride()});

  // A picture comes from afar, in stretches too short for the hardware to fetch ahead.
  if (windows_.channels() > 8 || shift_ > 0) return;
  const Index ahead = windows_.sides()[0].stride * windows_.sides()[0].input_stride;
  for (Index i = 0; i < (pixel_ == 1 ? channels : 1); ++i)
    prefetch(source + i * windows_.channel_stride() + ahead, (last - first) * pixel_);
}

const float* Patch::fill(const Call& call, Range rows, Range channels, Index* row_offsets,
                         Worker& worker) const {
  const Windows::Side& side = windows_.last();
  const float* input = windows_.input(call) + channels.first * windows_.channel_stride();
  const Index tap_lines = windows_.tap_lines(), step = side.stride * pixel_;
  auto* patch = worker.scratch<float>(Use::Patch, size_);
  Index *lines = worker.scratch<Index>(Use::Lines, 2 * tap_lines), *above = lines + tap_lines;
  Index start = 0;
  windows_.for_each_line(rows, [&](Index line, Range pixels) {
    std::swap(lines, above);
    windows_.find_lines(line, lines);
    const bool overlaps = shift_ > 0 && start > 0 && std::equal(above + shift_, above + tap_lines, lines);
    const Index kept = overlaps ? tap_lines - shift_ : 0;
    start -= kept * line_;
    const Range copied = shift_ > 0 ? Range{0, side.output} : pixels;
    const Index first = side.source(copied.first, 0);
    for (Index i = kept; i < tap_lines; ++i) {
      fill_line(patch + start + i * line_ + channels.first * channel_,
                lines[i] == Windows::kOutside ? nullptr : input + lines[i],
                {first, first + span(copied.size())}, channels.size());
    }
    for (Index i = pixels.first; i < pixels.last; ++i) *row_offsets++ = start + (i - copied.first) * step;
    start += shift_ > 0 ? tap_lines * line_ : span(pixels.size()) * pixel_;
  });
  return patch;
}

}  // namespace tempra::cpu
