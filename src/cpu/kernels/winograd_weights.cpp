#include "cpu/kernels/winograd_weights.h"

#include <cmath>

#include "core/files.h"
#include "cpu/kernels/conv.h"

namespace tempra::cpu {
namespace {

/// Whether in some column fewer than one weight in 16 comes within a factor of 200 of the largest.
bool has_outliers(const float* weights, Index rows, Index columns, Index stride) {
  std::vector<float> peaks(columns), troughs(columns);
  simd::fold_rows(simd::Fold::Max, peaks.data(), weights, stride, rows, columns);
  simd::fold_rows(simd::Fold::Min, troughs.data(), weights, stride, rows, columns);
  for (Index j = 0; j < columns; ++j) {
    const float floor = std::max(peaks[j], -troughs[j]) / 200;
    if (!std::isfinite(floor)) return true;
    Index missing = divide_up(rows, 16);
    for (Index i = 0; i < rows && missing > 0; ++i)
      missing -= std::abs(weights[i * stride + j]) >= floor ? 1 : 0;
    if (missing > 0) return true;
  }
  return false;
}

}  // namespace

WinogradWeights::WinogradWeights(const plan::Step& step, const Setup& setup, Index m)
    : m_(m),
      original_(detached(setup.schedule.buffers[step.operands[1].buffer].constant)),
      direct_(conv_weights(step)),
      panels_((m + 2) * (m + 2), direct_.panels().depth() / 9, direct_.panels().columns()) {
  memory_.reserve<float>(panels_.size());
  setup.call.team.run(panels_.count(), static_cast<double>(panels_.size()),
                      [&](Index panel, Worker& worker) { transform(setup.call, panel, worker); });
}

void WinogradWeights::transform(const Call& call, Index panel, Worker& worker) {
  const Index stride = panels_.stride_of(panel), rows = 9 * panels_.depth(),
              tap_floats = panels_.depth() * stride;
  auto* taps = worker.scratch<float>(Use::Packed, rows * stride);
  direct_.panels().pack_panel(call, direct_.source(), 0, panel, taps);
  if (has_outliers(taps, rows, panels_.columns_of(panel).size(), stride)) have_outliers_ = true;

  const std::vector<Index> offsets = spaced(9, tap_floats);
  const auto m = static_cast<int>(m_);
  for (int position = 0; position < panels_.matrices(); ++position) {
    const auto down = simd::winograd_filter(m, position / (m + 2)),
               along = simd::winograd_filter(m, position % (m + 2));
    std::array<float, 9> factors;
    for (std::size_t i = 0; i < 9; ++i) factors[i] = static_cast<float>(down[i / 3] * along[i % 3]);
    simd::blend(memory_.data<float>() + offset(position, panel), taps, offsets.data(), factors.data(), 9,
                tap_floats);
  }
}

const Weights& WinogradWeights::direct() const {
  std::call_once(direct_packed_, [&] {
    const std::vector<void*> buffers(direct_.source().buffer + 1, original_.data());
    Worker worker;
    direct_.fix({buffers.data(), Team(worker)});
  });
  return direct_;
}

}  // namespace tempra::cpu
