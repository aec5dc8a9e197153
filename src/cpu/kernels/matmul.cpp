#include "cpu/kernels/gemm.h"

namespace tempra::cpu {
namespace {

/// Packs each distinct matrix of b once, however often its view repeats it.
Weights describe_weights(const plan::Step& step) {
  const plan::View& view = step.operands[1].view;
  const std::size_t batch_axes = view.shape.size() - 2;
  Grid source = Grid::of(step.operands[1]);
  source.rows = {};
  for (std::size_t i = 0; i < batch_axes; ++i) {
    if (view.strides[i] != 0) source.rows.append({view.shape[i].value(), view.strides[i].value()});
  }
  const Panels panels(source.rows.count(), view.shape[batch_axes].value(), view.shape.back().value());
  source.rows.append({panels.depth(), view.strides[batch_axes].value()});
  return {panels, source};
}

/// Where each batch finds its matrix among those. With one matrix, the batches are only more rows.
Axes matrix_numbers(const plan::View& view, Index matrices) {
  Axes numbers;
  if (matrices == 1) return numbers;
  for (std::size_t i = 0; i + 2 < view.shape.size(); ++i) {
    const Index length = view.shape[i].value();
    if (view.strides[i] != 0) matrices /= length;
    numbers.append({length, view.strides[i] != 0 ? matrices : 0});
  }
  return numbers;
}

class MatMul final : public Gemm {
 public:
  MatMul(const plan::Step& step, const Weights& weights, int threads)
      : Gemm(step, weights, 1, matrix_numbers(step.operands[1].view, weights.panels().matrices()), threads),
        a_(Grid::of(step.operands[0])),
        is_batched_(weights.panels().matrices() > 1) {
    set_depth_offsets(spaced(weights.panels().depth(), a_.columns.inner().stride));
  }

  std::string name() const override { return gemm_name(); }
  Index granule() const override { return is_batched_ ? output().rows() : 1; }
  Range needs(Range rows) const override { return rows; }

 private:
  void multiply_block(const Call& call, const float* weights, Range rows, Range panels,
                      const simd::Destination& to, Worker& worker) const override {
    auto* row_offsets = worker.scratch<Index>(Use::Offsets, rows.size());
    a_.rows.offsets(rows, row_offsets);
    multiply_all({.a = a_.at(call), .row_offsets = row_offsets, .rows = rows.size()}, weights, panels, to,
                 worker);
  }

  Grid a_;
  bool is_batched_;
};

}  // namespace

Recipe prepare_matmul(const plan::Step& step, const Setup& setup) {
  const int threads = setup.call.team.size();
  return recipe_with_weights(step, setup, describe_weights,
                             [=](const plan::Step& sized, const Weights& weights) {
                               return std::make_unique<MatMul>(sized, weights, threads);
                             });
}

}  // namespace tempra::cpu
