#include "cpu/kernels/windows.h"

namespace tempra::cpu {
namespace {

/// How many of start, start + step, ... lie below `limit`, but at most `most`.
Index count_below(Index start, Index step, Index limit, Index most) {
  if (start >= limit) return 0;
  return std::min(step == 1 ? limit - start : divide_up(limit - start, step), most);
}

}  // namespace

Range Windows::Side::taps_inside(Index position) const {
  const Index start = source(position, 0);
  return {count_below(start, dilation, 0, taps), count_below(start, dilation, input, taps)};
}

Range Windows::Side::steps_inside(Index position) const {
  constexpr Index kAll = std::numeric_limits<Index>::max();
  const Index start = source(position, 0);
  return {count_below(start, dilation, 0, kAll), count_below(start, dilation, input, kAll)};
}

Range Windows::Side::positions_with(Index tap) const {
  return {count_below(source(0, tap), stride, 0, output), count_below(source(0, tap), stride, input, output)};
}

Range Windows::Side::interior() const {
  const Index first = positions_with(0).first;
  return {first, std::max(first, positions_with(taps - 1).last)};
}

Windows::Windows(const plan::Step& step, const ir::Sliding& sliding) : input_(step.operands[0]) {
  const plan::View& view = step.operands[0].view;
  const Shape in = evaluate(view.shape), strides = evaluate(view.strides), out = shape_of(step.results[0]);
  images_ = in.front();
  image_stride_ = strides.front();
  channels_ = in.back();
  channel_stride_ = channels_ == 1 ? 1 : strides.back();
  for (std::size_t i = 0; i < sliding.taps.size(); ++i) {
    const Side side{in[i + 1],          out[i + 1],           strides[i + 1],         sliding.taps[i],
                    sliding.strides[i], sliding.dilations[i], sliding.pads[i].value()};
    // An axis that does nothing, as in a one-dimensional convolution, would only shorten the lines.
    const bool is_idle = side.input == 1 && side.output == 1 && side.taps == 1 && side.pad == 0;
    if (!is_idle || (sides_.empty() && i + 1 == sliding.taps.size())) sides_.push_back(side);
  }
  for (std::size_t i = 1; i < sides_.size(); ++i) {
    tap_lines_ *= sides_[i - 1].taps;
    slab_ *= sides_[i].output;
    input_slab_ *= sides_[i].input;
  }
}

bool Windows::is_padded() const {
  return std::ranges::any_of(sides_, [](const Side& side) { return side.interior().size() < side.output; });
}

void Windows::find_lines(Index line, Index* offsets) const {
  // Each axis, from the innermost on, repeats the offsets found so far once for each of its taps.
  Index found = 1;
  offsets[0] = 0;
  for (std::size_t axis = sides_.size() - 1; axis-- > 0;) {
    const Side& side = sides_[axis];
    const Index position = line < side.output ? line : line % side.output;
    line = line < side.output ? 0 : line / side.output;
    for (Index tap = side.taps; tap-- > 0;) {
      const Index source = side.source(position, tap);
      for (Index i = 0; i < found; ++i) {
        const bool is_inside = source >= 0 && source < side.input && offsets[i] != kOutside;
        offsets[tap * found + i] = is_inside ? offsets[i] + source * side.input_stride : kOutside;
      }
    }
    found *= side.taps;
  }
  for (Index i = 0; i < found; ++i) {
    if (offsets[i] != kOutside) offsets[i] += line * image_stride_;
  }
}

Range Windows::needs(Range pixels) const {
  const Side& side = sides_.front();
  const auto input_pixel = [&](Index slab, Index tap, Index beyond) {
    const Index position = std::clamp<Index>(side.source(slab % side.output, tap) + beyond, 0, side.input);
    return (slab / side.output * side.input + position) * input_slab_;
  };
  return {input_pixel(pixels.first / slab_, 0, 0), input_pixel((pixels.last - 1) / slab_, side.taps - 1, 1)};
}

}  // namespace tempra::cpu
