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
        vectors_(divide_up(windows_.channels(), simd::machine().lanes)) {}

  std::string name() const override { return weights_ ? "depthwise" : "pool"; }
  const Output& output() const override { return output_; }
  Index granule() const override { return windows_.slab(); }
  Range needs(Range rows) const override { return windows_.needs(rows); }
  Index weight_floats() const override { return weights_ ? weights_->panels().size() : 0; }

  double cycles() const override {
    return 0.8 * static_cast<double>(vectors_ * taps()) +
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
          run_line(windows_.input(call), weights, line, pixels,
                   to.from(line * width + pixels.first - block.rows.first, 0), worker);
        });
      });
    });
  }

 private:
  Index taps() const { return windows_.tap_lines() * windows_.last().taps; }

  void run_line(const float* input, const float* weights, Index line, Range pixels,
                const simd::Destination& to, Worker& worker) const {
    const Windows::Side& side = windows_.last();
    const Index weight_stride = weights_ ? weights_->panels().width() : 0;
    auto* lines = worker.scratch<Index>(Use::Lines, windows_.tap_lines());
    auto* offsets = worker.scratch<Index>(Use::Offsets, 2 * taps());
    Index* weight_offsets = offsets + taps();
    windows_.find_lines(line, lines);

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
