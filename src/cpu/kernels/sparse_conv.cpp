#include "cpu/kernels/conv.h"
#include "cpu/kernels/windows.h"

namespace tempra::cpu {
namespace {

/// A convolution whose taps lie largely in the padding, as a dilated one's do on a small map. It takes one
/// tap at a time, and multiplies only the pixels for which that tap lies inside the input.
class SparseConv final : public Gemm {
 public:
  SparseConv(const plan::Step& step, const Weights& weights, Windows windows, int threads)
      : Gemm(step, weights, 1, {}, threads), windows_(std::move(windows)) {
    set_depth_offsets(spaced(windows_.channels(), windows_.channel_stride()));
  }

  std::string name() const override { return "sparse conv gemm"; }
  std::optional<int> reusable_buffer() const override { return {}; }
  Index granule() const override { return windows_.slab(); }
  Range needs(Range rows) const override { return windows_.needs(rows); }

 private:
  /// Finds the runs of a block's rows that have a tap inside the input, and where it lies for each such row.
  void find_runs(Range rows, Index tap, Index* lines, Index* row_offsets, std::vector<Range>& runs) const {
    const Windows::Side& side = windows_.last();
    const Range inside = side.positions_with(tap % side.taps);
    runs.clear();
    windows_.for_each_line(rows, [&](Index line, Range pixels) {
      windows_.find_lines(line, lines);
      const Index offset = lines[tap / side.taps], start = line * side.output - rows.first;
      const Range run{start + std::max(pixels.first, inside.first),
                      start + std::min(pixels.last, inside.last)};
      if (offset == Windows::kOutside || run.size() <= 0) return;
      for (Index row = run.first; row < run.last; ++row) {
        row_offsets[row] = offset + side.source(row - start, tap % side.taps) * side.input_stride;
      }
      if (runs.empty() || runs.back().last < run.first) runs.push_back(run);
      runs.back().last = run.last;
    });
  }

  void multiply_block(const Call& call, const float* weights, Range rows, Range panels,
                      const simd::Destination& to, Worker& worker) const override {
    auto* lines = worker.scratch<Index>(Use::Lines, windows_.tap_lines());
    auto* row_offsets = worker.scratch<Index>(Use::Offsets, rows.size());
    std::fill_n(row_offsets, rows.size(), 0);
    // Products of no depth start and finish the sums, since no tap is sure to reach every pixel.
    simd::Product product{windows_.input(call), row_offsets, depth_offsets_.data(), nullptr, rows.size()};
    product.suspends = true;
    multiply_slice(product, weights, {}, panels, to);

    product.resumes = true;
    std::vector<Range> runs;
    for (Index tap = 0; tap < windows_.tap_lines() * windows_.last().taps; ++tap) {
      find_runs(rows, tap, lines, row_offsets, runs);
      if (runs.empty()) continue;
      const Index first = tap * windows_.channels();
      for_each_slice(rows.size(), windows_.channels(), [&](Range depth) {
        product.depth_offsets = depth_offsets_.data() + depth.first;
        multiply_slice(product, weights, {first + depth.first, first + depth.last}, panels, to, runs);
      });
    }
    product.suspends = false;
    multiply_slice(product, weights, {}, panels, to);
  }

  Windows windows_;
};

}  // namespace

std::unique_ptr<Gemm> make_sparse_conv(const plan::Step& step, const Weights& weights, int threads) {
  const auto& op = std::get<ir::Conv>(*step.op);
  Windows windows(step, op.sliding);
  double share_inside = 1;
  for (const Windows::Side& side : windows.sides()) {
    Index inside = 0;
    for (Index tap = 0; tap < side.taps; ++tap) inside += side.positions_with(tap).size();
    share_inside *= static_cast<double>(inside) / static_cast<double>(side.taps * side.output);
  }
  if (op.groups > 1 || windows.channels() < 32 || share_inside > 0.72) return nullptr;
  return std::make_unique<SparseConv>(step, weights, std::move(windows), threads);
}

}  // namespace tempra::cpu
