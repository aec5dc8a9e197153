#include "cpu/kernels/conv.h"

#include "cpu/kernels/patch.h"

namespace tempra::cpu {
namespace {

/// The pixels that repay multiplying the few at a line's ends on their own.
constexpr Index kLongLine = 64;

/// A product whose rows are windows. Without padding, and in the middle of long lines, it reads them where
/// they lie. Otherwise it reads them from a patch.
class Conv final : public Gemm {
 public:
  Conv(const plan::Step& step, const ir::Conv& op, const Weights& weights, int threads)
      : Gemm(step, weights, op.groups, {}, threads),
        windows_(step, op.sliding),
        group_channels_(windows_.channels() / op.groups) {
    Axes taps;
    pixels_.append({windows_.images(), windows_.image_stride()});
    for (const Windows::Side& side : windows_.sides()) {
      pixels_.append({side.output, side.stride * side.input_stride});
      taps.append({side.taps, side.dilation * side.input_stride});
      first_tap_ += side.source(0, 0) * side.input_stride;
    }
    input_offsets_ = offsets_of(taps, windows_.channel_stride());
    if (windows_.is_padded()) patch_.emplace(windows_, op.groups, std::min(kMostRows, output().rows()));
    group_stride_ = group_channels_ * (patch_ ? patch_->channel_stride() : windows_.channel_stride());
    set_depth_offsets(patch_ ? offsets_of(patch_->taps(), patch_->channel_stride()) : input_offsets_);
    if (patch_ && op.groups == 1 && !in_pairs() && windows_.last().interior().size() >= kLongLine)
      interior_ = windows_.last().interior();
  }

  std::string name() const override { return "conv " + gemm_name(); }
  Index granule() const override { return windows_.slab(); }
  Range needs(Range rows) const override { return windows_.needs(rows); }

 private:
  std::vector<Index> offsets_of(Axes taps, Index channel_stride) const {
    taps.append({group_channels_, channel_stride});
    std::vector<Index> offsets(taps.count());
    taps.offsets({0, taps.count()}, offsets.data());
    return offsets;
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
        const Range groups = groups_of(panels);
        product.a = patch_->fill(call, some, {groups.first * group_channels_, groups.last * group_channels_},
                                 row_offsets, worker);
      }
      multiply_all(product, weights, panels, to.from(some.first - rows.first, 0), worker);
    };
    if (interior_.size() == 0) return multiply(rows, !patch_);

    Index done = rows.first;
    windows_.for_each_line(rows, [&](Index line, Range pixels) {
      const Index start = line * windows_.last().output;
      const Range inner{start + std::max(pixels.first, interior_.first),
                        start + std::min(pixels.last, interior_.last)};
      auto* lines = worker.scratch<Index>(Use::Lines, windows_.tap_lines());
      windows_.find_lines(line, lines);
      if (inner.size() <= 0 || std::count(lines, lines + windows_.tap_lines(), Windows::kOutside) > 0) return;
      multiply({done, inner.first}, false);
      multiply(inner, true);
      done = inner.last;
    });
    multiply({done, rows.last}, false);
  }

  Windows windows_;
  Index group_channels_, first_tap_ = 0;
  Axes pixels_;
  std::vector<Index> input_offsets_;
  std::optional<Patch> patch_;
  /// The pixels of a long line that need no patch, or none.
  Range interior_;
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
