#include "cpu/kernels/conv.h"

#include "cpu/kernels/windows.h"

namespace tempra::cpu {
namespace {

/// The pixels that repay multiplying the few at a line's ends on their own.
constexpr Index kLongLine = 64;

/// A product whose rows are windows. Without padding, and in the middle of long lines, it reads them where
/// they lie. Otherwise it first copies the stretches of input that it reads, with their zeros, into a patch
/// that has one line for each tap line. That is far less than a copy of each window.
class Conv final : public Gemm {
 public:
  Conv(const plan::Step& step, const ir::Conv& op, const Weights& weights, int threads)
      : Gemm(step, weights, op.groups, {}, threads),
        windows_(step, op.sliding),
        is_padded_(windows_.is_padded()) {
    const auto offsets_of = [&](Axes depth, Index channel_stride) {
      depth.append({windows_.channels() / op.groups, channel_stride});
      std::vector<Index> offsets(depth.count());
      depth.offsets({0, depth.count()}, offsets.data());
      return offsets;
    };
    input_offsets_ = offsets_of(lay_out_input(), windows_.channel_stride());
    const Axes patch = lay_out_patch();
    group_stride_ =
        windows_.channels() / op.groups * (is_padded_ ? patch_channel_ : windows_.channel_stride());
    set_depth_offsets(is_padded_ ? offsets_of(patch, patch_channel_) : input_offsets_);
    const bool groups_agree = op.groups == 1 || windows_.channel_stride() == 1;
    if (is_padded_ && groups_agree && !in_pairs() && windows_.last().interior().size() >= kLongLine)
      interior_ = windows_.last().interior();
  }

  std::string name() const override { return "conv " + gemm_name(); }
  Index granule() const override { return windows_.slab(); }
  Range needs(Range rows) const override { return windows_.needs(rows); }

 private:
  /// The input positions that some consecutive pixels of a line span.
  Index span(Index pixels) const {
    return (pixels - 1) * windows_.last().stride + (windows_.last().taps - 1) * windows_.last().dilation + 1;
  }

  // These return where a window's taps lie.

  Axes lay_out_input() {
    Axes taps;
    pixels_.append({windows_.images(), windows_.image_stride()});
    for (const Windows::Side& side : windows_.sides()) {
      pixels_.append({side.output, side.stride * side.input_stride});
      taps.append({side.taps, side.dilation * side.input_stride});
      first_tap_ += side.source(0, 0) * side.input_stride;
    }
    return taps;
  }

  /// The patch keeps the input's order of channels and positions, so that it is filled by plain copies.
  Axes lay_out_patch() {
    const Windows::Side& side = windows_.last();
    const Index rows = std::min(kMostRows, output().rows());
    const Index lines = std::min(rows, divide_up(rows, side.output) + 1);
    const Index positions = rows * side.stride + lines * span(1);
    const bool is_planar = windows_.channel_stride() != 1;
    patch_pixel_ = is_planar ? 1 : windows_.channels();
    patch_channel_ = is_planar ? positions : 1;
    patch_line_ = round_up(positions * windows_.channels(), 16);
    return Axes()
        .append({windows_.tap_lines(), patch_line_})
        .append({side.taps, side.dilation * patch_pixel_});
  }

  /// Copies positions `from` of an input line, which may reach beyond it. A null line is all zeros.
  void fill(float* to, const float* line, Range from) const {
    const Index stride = windows_.last().input_stride, length = line != nullptr ? windows_.last().input : 0;
    const Index first = std::clamp<Index>(0, from.first, from.last),
                last = std::clamp(length, from.first, from.last);
    const Index before = (first - from.first) * patch_pixel_, inside = (last - first) * patch_pixel_;
    const Index planes = patch_pixel_ == 1 ? windows_.channels() : 1;
    const Index after = from.size() * patch_pixel_ - before - inside;
    if (before > 0) simd::clear(to, patch_channel_, planes, before);
    if (after > 0) simd::clear(to + before + inside, patch_channel_, planes, after);
    if (inside == 0) return;
    auto* source = const_cast<float*>(line + first * stride);
    if (patch_pixel_ > 1) {
      simd::copy({to + before, patch_pixel_, 1}, {source, stride, 1}, last - first, patch_pixel_,
                 sizeof(float));
    } else {
      simd::copy({to + before, patch_channel_, 1}, {source, windows_.channel_stride(), stride}, planes,
                 inside, sizeof(float));
    }
    // A picture comes from afar, in stretches too short for the hardware to fetch ahead.
    if (windows_.channels() > 8) return;
    const Index ahead = windows_.sides()[0].stride * windows_.sides()[0].input_stride;
    for (Index i = 0; i < planes; ++i) prefetch(source + i * windows_.channel_stride() + ahead, inside);
  }

  void multiply_block(const Call& call, const float* weights, Range rows, Range panels,
                      const simd::Destination& to, Worker& worker) const override {
    auto* row_offsets = worker.scratch<Index>(Use::Offsets, rows.size());
    const auto multiply = [&](Range some, bool in_place) {
      if (some.size() == 0) return;
      simd::Product product{.row_offsets = row_offsets, .rows = some.size()};
      if (in_place) {
        pixels_.offsets(some, row_offsets);
        product.a = windows_.input(call) + first_tap_;
        product.depth_offsets = input_offsets_.data();
      } else {
        product.a = fill_patch(call, some, row_offsets, worker);
      }
      multiply_all(product, weights, panels, to.from(some.first - rows.first, 0), worker);
    };
    if (interior_.size() == 0) return multiply(rows, !is_padded_);

    Index done = rows.first;
    auto* lines = worker.scratch<Index>(Use::Lines, windows_.tap_lines());
    windows_.for_each_line(rows, [&](Index line, Range pixels) {
      const Index start = line * windows_.last().output;
      const Range inner{start + std::max(pixels.first, interior_.first),
                        start + std::min(pixels.last, interior_.last)};
      windows_.find_lines(line, lines);
      if (inner.size() <= 0 || std::count(lines, lines + windows_.tap_lines(), Windows::kOutside) > 0) return;
      multiply({done, inner.first}, false);
      multiply(inner, true);
      done = inner.last;
    });
    multiply({done, rows.last}, false);
  }

  /// Returns the place that the offsets count from.
  const float* fill_patch(const Call& call, Range rows, Index* row_offsets, Worker& worker) const {
    const float* input = windows_.input(call);
    const Index tap_lines = windows_.tap_lines(), step = windows_.last().stride * patch_pixel_;
    auto* patch = worker.scratch<float>(Use::Patch, tap_lines * patch_line_);
    auto* lines = worker.scratch<Index>(Use::Lines, tap_lines);
    Index start = 0;
    windows_.for_each_line(rows, [&](Index line, Range pixels) {
      windows_.find_lines(line, lines);
      const Index first = windows_.last().source(pixels.first, 0);
      for (Index i = 0; i < tap_lines; ++i) {
        fill(patch + i * patch_line_ + start, lines[i] == Windows::kOutside ? nullptr : input + lines[i],
             {first, first + span(pixels.size())});
      }
      for (Index i = 0; i < pixels.size(); ++i) *row_offsets++ = start + i * step;
      start += span(pixels.size()) * patch_pixel_;
    });
    return patch;
  }

  Windows windows_;
  bool is_padded_;
  /// The pixels of a long line that need no patch, or none.
  Range interior_;
  Axes pixels_;
  std::vector<Index> input_offsets_;
  Index first_tap_ = 0, patch_line_ = 0, patch_pixel_ = 0, patch_channel_ = 0;
};

}  // namespace

Weights conv_weights(const plan::Step& step) {
  const plan::View& view = step.operands[1].view;
  const Index groups = std::get<ir::Conv>(*step.op).groups;
  const Axis outputs{view.shape[0].value() / groups, view.strides[0].value()};
  Grid source{step.operands[1].buffer, sizeof(float), view.offset.value()};
  source.rows.append({groups, outputs.length * outputs.stride});
  for (std::size_t i = 1; i < view.shape.size(); ++i)
    source.rows.append({view.shape[i].value(), view.strides[i].value()});
  source.columns.append(outputs);
  return {Panels(groups, product(view.shape, 1, view.shape.size()).value(), outputs.length), source};
}

std::unique_ptr<Gemm> make_conv(const plan::Step& step, const Weights& weights, int threads) {
  if (std::unique_ptr<Gemm> sparse = make_sparse_conv(step, weights, threads)) return sparse;
  return std::make_unique<Conv>(step, std::get<ir::Conv>(*step.op), weights, threads);
}

Recipe prepare_conv(const plan::Step& step, const Setup& setup) {
  const int threads = setup.call.team.size();
  return recipe_with_weights(step, setup, conv_weights, [=](const plan::Step& sized, const Weights& weights) {
    return make_conv(sized, weights, threads);
  });
}

}  // namespace tempra::cpu
