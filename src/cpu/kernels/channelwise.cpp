#include "cpu/kernels/panels.h"
#include "cpu/kernels/windows.h"

namespace tempra::cpu {
namespace {

/// Depthwise convolutions and pools. The pixels of a line that have the same taps inside the input go
/// together.
class Channelwise final : public RowKernel {
 public:
  /// A pool has no weights.
  Channelwise(const plan::Step& step, const ir::Sliding& sliding, simd::Fold fold,
              std::optional<Weights> weights)
      : windows_(step, sliding),
        output_(step, Output::Fuses::All),
        fold_(fold),
        weights_(std::move(weights)),
        interior_(windows_.last().interior()),
        vectors_(divide_up(windows_.channels(), simd::machine().lanes)) {
    const Windows::Side& side = windows_.last();
    sweeps_ = weights_ && simd::can_sweep(side.taps, side.stride) &&
              (side.stride == 1 || side.dilation == 1) && side.pad <= (side.taps - 1) * side.dilation &&
              windows_.channels() >= std::min<Index>(simd::machine().lanes, side.taps == 3 ? 8 : 16);
  }

  std::string name() const override { return weights_ ? "depthwise" : "pool"; }
  const Output& output() const override { return output_; }
  Index granule() const override { return windows_.slab(); }
  Range needs(Range rows) const override { return windows_.needs(rows); }
  Index ring_unit() const override { return windows_.sides().size() > 1 ? windows_.last().input : 0; }
  Index weight_floats() const override { return weights_ ? weights_->panels().size() : 0; }

  double cycles() const override {
    return (sweeps_ ? 0.75 : 1.2) * static_cast<double>(vectors_ * taps()) +
           output_.cycles() * static_cast<double>(output_.columns());
  }

  void run_rows(const Call& call, Range rows) const override {
    const float* weights =
        weights_ ? weights_->packed(call, call.team.leader().memory(Use::Packed)) : nullptr;
    // Whole lines, unless they are too long for the cache.
    const Index width = windows_.last().output;
    const Index unit = windows_.slab() > 1 && width * output_.columns() <= 16 * kBlockElements ? width : 1;
    const Index most = std::max<Index>(2 * kBlockElements / output_.columns(), 12) / unit;
    const Range units{rows.first / unit, rows.last / unit};
    call.team.split(units, most, cycles() * static_cast<double>(unit), [&](Range part, Worker& worker) {
      const Block block{{part.first * unit, part.last * unit}, {0, output_.columns()}};
      output_.produce(call, block, worker, [&](const simd::Destination& to) {
        windows_.for_each_line(block.rows, [&](Index line, Range pixels) {
          run_line(call, weights, line, pixels, to.from(line * width + pixels.first - block.rows.first, 0),
                   worker);
        });
      });
    });
  }

 private:
  Index taps() const { return windows_.tap_lines() * windows_.last().taps; }

  /// With dilation, every d-th pixel reads every d-th position, which makes d sweeps without dilation.
  void sweep_line(const float* input, const float* weights, Index* lines, Index* weight_offsets, Range pixels,
                  const simd::Destination& to) const {
    const Windows::Side& side = windows_.last();
    const Index d = side.dilation;
    simd::Sweep sweep{input,
                      weights,
                      lines,
                      weight_offsets,
                      0,
                      side.taps,
                      side.stride,
                      d * side.input_stride,
                      weights_->panels().width(),
                      0,
                      windows_.channels()};
    for (Index i = 0; i < windows_.tap_lines(); ++i) {
      if (lines[i] == Windows::kOutside) continue;
      lines[sweep.lines] = lines[i];
      weight_offsets[sweep.lines++] = i * side.taps * sweep.tap_stride;
    }
    for (Index first = 0; first < std::min(d, pixels.size()); ++first) {
      simd::Destination spread = to.from(first, 0);
      spread.stride *= d;
      spread.residual_stride *= d;
      sweep.input = input + side.source(pixels.first + first, 0) * side.input_stride;
      sweep.pixels = d == 1 ? pixels.size() : divide_up(pixels.size() - first, d);
      sweep.inside = side.steps_inside(pixels.first + first);
      simd::sweep(sweep, spread);
    }
  }

  void run_line(const Call& call, const float* weights, Index line, Range pixels, const simd::Destination& to,
                Worker& worker) const {
    const Windows::Side& side = windows_.last();
    const Index weight_stride = weights_ ? weights_->panels().width() : 0;
    auto* lines = worker.scratch<Index>(Use::Lines, windows_.tap_lines());
    auto* offsets = worker.scratch<Index>(Use::Offsets, 2 * taps());
    Index* weight_offsets = offsets + taps();
    const float* input = windows_.input(call);
    windows_.find_lines(line, lines);
    for (Index& offset : std::span(lines, call.ring > 0 ? windows_.tap_lines() : 0)) {
      if (offset != Windows::kOutside) offset %= call.ring;
    }
    if (sweeps_) return sweep_line(input, weights, lines, offsets, pixels, to);

    for (Index pixel = pixels.first; pixel < pixels.last;) {
      const bool is_interior = pixel >= interior_.first && pixel < interior_.last;
      const Index length = is_interior ? std::min(interior_.last, pixels.last) - pixel : 1;
      const Range inside = side.taps_inside(pixel);
      Index count = 0;
      for (Index i = 0; i < windows_.tap_lines(); ++i) {
        if (lines[i] == Windows::kOutside) continue;
        for (Index tap = inside.first; tap < inside.last; ++tap, ++count) {
          offsets[count] = lines[i] + side.source(pixel, tap) * side.input_stride;
          weight_offsets[count] = (i * side.taps + tap) * weight_stride;
        }
      }
      const simd::Taps run{input,   weights,
                           offsets, weight_offsets,
                           count,   side.stride * side.input_stride,
                           length,  windows_.channels()};
      const simd::Destination from_pixel = to.from(pixel - pixels.first, 0);
      weights_ ? simd::depthwise(run, from_pixel) : simd::pool(fold_, run, from_pixel);
      pixel += length;
    }
  }

  Windows windows_;
  Output output_;
  simd::Fold fold_;
  std::optional<Weights> weights_;
  Range interior_;
  Index vectors_;
  bool sweeps_;
};

/// One panel of [taps, channels].
Weights describe_weights(const plan::Step& step) {
  const plan::View& view = step.operands[1].view;
  const Grid source{step.operands[1].buffer, sizeof(float), view.offset.value(),
                    Axes(view, 1, view.shape.size()), Axes(view, 0, 1)};
  const Index channels = source.columns.count();
  return {Panels(1, source.rows.count(), channels, channels), source};
}

}  // namespace

Recipe prepare_depthwise(const plan::Step& step, const Setup& setup) {
  return recipe_with_weights(step, setup, describe_weights,
                             [](const plan::Step& sized, const Weights& weights) {
                               return std::make_unique<Channelwise>(
                                   sized, std::get<ir::Conv>(*sized.op).sliding, simd::Fold::Sum, weights);
                             });
}

std::unique_ptr<Kernel> make_pool(const plan::Step& step) {
  const auto& op = std::get<ir::Window>(*step.op);
  const simd::Fold fold = op.combine == ir::Combine::Max ? simd::Fold::Max : simd::Fold::Sum;
  return std::make_unique<Channelwise>(step, op.sliding, fold, std::nullopt);
}

}  // namespace tempra::cpu
