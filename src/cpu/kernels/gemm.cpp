#include "cpu/kernels/gemm.h"

#include <ranges>

namespace tempra::cpu {

Gemm::Gemm(const plan::Step& step, Weights weights, Index groups, Axes batches, int threads)
    : weights_(std::move(weights)),
      groups_(groups),
      batches_(std::move(batches)),
      output_(step, Output::Fuses::All),
      tile_rows_(simd::tile_rows(weights_.panels().stride_of(0))),
      lanes_(simd::machine().lanes),
      threads_(threads) {}

void Gemm::set_depth_offsets(std::vector<Index> offsets) {
  depth_offsets_ = std::move(offsets);
  pairs_ = weights_.pairing() != nullptr && output_.rows() >= 2 * simd::paired_tile_rows();
  for (std::size_t k = 0; pairs_ && k < depth_offsets_.size(); ++k)
    pairs_ = k % 16 == 0 || depth_offsets_[k] == depth_offsets_[k - 1] + 1;
  is_row_ = output_.rows() == batches_.count() && groups_ == 1 && weights_.pairing() == nullptr &&
            std::ranges::equal(depth_offsets_, std::views::iota(Index{0}, weights_.panels().depth()));
  if (pairs_) tile_rows_ = simd::paired_tile_rows();
  shared_tiling_ = tile_for_threads(output_.rows() / batches_.count(), threads_);
}

double Gemm::cycles() const {
  const Panels& b = weights_.panels();
  const Index products = groups_ * divide_up(b.columns(), lanes_) * (b.depth() + 4);
  return static_cast<double>(products) / 2 + output_.cycles() * static_cast<double>(output_.columns());
}

/// Weights that stay in the cache meet a few rows at a time. Larger ones meet as many as fit beside them.
Gemm::Tiling Gemm::tile_for_cache(Index rows) const {
  const Panels& b = weights_.panels();
  const Index panels = groups_ * b.count();
  // Narrow groups share no input, so a block takes a few of them and many rows.
  if (groups_ > 1 && b.columns() <= 32)
    return {divide_up(rows, kMostRows / 2), divide_up(output_.columns(), 64)};
  const bool are_cached = panels * b.stride_of(0) * b.depth() <= cache_floats() / 2;
  const Index few_rows = std::clamp<Index>(kBlockElements * 3 / (b.depth() + output_.columns()), 24, 192);
  const Index row_parts = divide_up(rows, are_cached ? few_rows / tile_rows_ * tile_rows_ : kMostRows / 2);
  const Index most_panels = std::max<Index>(cache_floats() / 4 / (divide_up(rows, row_parts) * b.width()), 1);
  return {row_parts, divide_up(panels, most_panels)};
}

Gemm::Tiling Gemm::tile_for_threads(Index rows, int threads) const {
  const Panels& b = weights_.panels();
  const Index panels = groups_ * b.count(), tiles = divide_up(rows, tile_rows_), batches = batches_.count();
  const Tiling least = tile_for_cache(rows);
  if (threads == 1 || batches * least.rows * least.panels >= 16 * threads ||
      !Team::is_worth_sharing(Gemm::cycles() * static_cast<double>(rows * batches))) {
    return least;
  }

  // The time of the busiest thread. A task waits for its rows, which another core may hold, far longer than
  // for its panels, which it fetches ahead. A share of one more task stands for the threads' uneven speed.
  const auto time = [&](Tiling tiling) {
    const auto m = static_cast<double>(divide_up(tiles, tiling.rows) * tile_rows_);
    const auto n = static_cast<double>(divide_up(panels, tiling.panels) * b.stride_of(0));
    const double step = m * n / static_cast<double>(2 * lanes_) + 0.5 * m + 0.12 * n;
    const auto rounds = static_cast<double>(divide_up(batches * tiling.rows * tiling.panels, threads));
    return (rounds + 0.3) * (static_cast<double>(b.depth() + 8) * step + 400);
  };
  Tiling best = least;
  const Index reach = std::min(2 * threads, 48);
  for (Index row_parts = least.rows; row_parts <= std::min(tiles, least.rows + reach); ++row_parts) {
    for (Index parts = least.panels; parts <= std::min(panels, least.panels + reach); ++parts) {
      if (time({row_parts, parts}) < time(best)) best = {row_parts, parts};
    }
  }
  return best;
}

Index Gemm::slice_depth(Index rows) const {
  return std::min(std::max<Index>(cache_floats() * 5 / 8 / (rows + 2 * weights_.panels().width()), 128),
                  most_depth_);
}

std::optional<int> Gemm::reusable_buffer() const {
  // Partial sums would overwrite the residual before it is read.
  const Index most = pairs_ ? simd::kMostPairedDepth : slice_depth(std::min(kMostRows, output_.rows()));
  const bool is_one_slice = weights_.panels().depth() <= most;
  return is_one_slice ? output_.residual_like_store() : std::nullopt;
}

Index Gemm::column_of(Index panel) const {
  const Panels& b = weights_.panels();
  if (groups_ == 1) return panel < b.count() ? panel * b.width() : b.columns();
  return panel / b.count() * b.columns() + panel % b.count() * b.width();
}

template <class F>
void Gemm::for_each_panel(simd::Product product, const float* weights, Range depth, Range panels,
                          const simd::Destination& to, const F& f) const {
  const Panels& b = weights_.panels();
  product.depth = depth.size();
  const float* a = product.a;
  const Index first_group = groups_ == 1 ? 0 : panels.first / b.count();
  const Index first_panel = panels.first - first_group * b.count();
  Index group = first_group, panel = first_panel, column = 0;
  for (Index i = panels.first; i < panels.last; ++i, column += product.columns) {
    product.a = a + group * group_stride_;
    product.panel = weights + b.offset(group, panel, depth.first);
    product.columns = b.columns_of(panel).size();
    if (const Pairing* pairing = weights_.pairing()) product.scales = pairing->scales(panel);
    if (++panel == b.count()) panel = 0, ++group;
    // After the block's last panel, this thread most likely takes the block beside it.
    const Index next = i + 1 < panels.last      ? b.offset(group, panel, depth.first)
                       : depth.last < b.depth() ? b.offset(first_group, first_panel, depth.last)
                                                : b.offset(group < groups_ ? group : 0, panel);
    product.next = b.size() > kBlockElements ? weights + next : nullptr;
    f(product, i, to.from(0, column));
  }
}

void Gemm::multiply_slice(const simd::Product& product, const float* weights, Range depth, Range panels,
                          const simd::Destination& to, std::span<const Range> runs) const {
  for_each_panel(product, weights, depth, panels, to,
                 [&](const simd::Product& part, Index, const simd::Destination& place) {
                   if (runs.empty()) simd::multiply(part, place);
                   for (const Range& run : runs) simd::multiply(part.for_rows(run), place.from(run.first, 0));
                 });
}

void Gemm::multiply_all(simd::Product product, const float* weights, Range panels,
                        const simd::Destination& to, Worker& worker) const {
  const Index all = weights_.panels().depth();
  const Index* offsets = product.depth_offsets != nullptr ? product.depth_offsets : depth_offsets_.data();
  const auto move_to = [&](Range depth) {
    product.depth = depth.size();
    product.depth_offsets = offsets + depth.first;
    product.resumes = depth.first > 0;
    product.suspends = depth.last < all;
  };
  if (is_row_ && panels.size() > 1) {
    const Panels& b = weights_.panels();
    const Index full = panels.size() - (b.columns_of(panels.last - 1).size() != b.width() ? 1 : 0);
    simd::multiply_row(product.a + product.row_offsets[0], all, weights + b.offset(0, panels.first), full,
                       to);
    move_to({0, all});
    return multiply_slice(product, weights, {0, all}, {panels.first + full, panels.last},
                          to.from(0, full * b.width()));
  }
  if (!pairs_) {
    return for_each_slice(product.rows, all, [&](Range depth) {
      move_to(depth);
      multiply_slice(product, weights, depth, panels, to);
    });
  }
  const Pairing& pairing = *weights_.pairing();
  for (std::size_t slice = 0; slice < pairing.slices().size(); ++slice) {
    move_to(pairing.slices()[slice]);
    const BalancedRows rows(product, worker);
    for_each_panel(product, weights, pairing.slices()[slice], panels, to,
                   [&](const simd::Product& part, Index panel, const simd::Destination& place) {
                     rows.multiply(part, pairing.surplus(panel, slice), place);
                   });
  }
}

void Gemm::run_block(const Call& call, const float* weights, Range rows, Range panels, Worker& worker) const {
  const Block block{rows, {column_of(panels.first), column_of(panels.last)}};
  output_.produce(call, block, worker, [&](const simd::Destination& to) {
    multiply_block(call, weights, rows, panels, to, worker);
  });
}

void Gemm::run_rows(const Call& call, Range rows) const {
  const Panels& b = weights_.panels();
  const float* weights = weights_.packed(call, call.team.leader().memory(Use::Packed));
  // Only a product without batches, and only one thread, is asked for a part of the rows.
  const Index batches = batches_.count(), batch_rows = rows.size() / batches;
  const Tiling tiling = call.team.size() > 1 ? shared_tiling_ : tile_for_cache(batch_rows);
  const Index blocks = tiling.rows * tiling.panels;
  call.team.run(
      batches * blocks, cycles() * static_cast<double>(rows.size()), [&](Index task, Worker& worker) {
        const Index batch = task / blocks, block = task % blocks, first = rows.first + batch * batch_rows;
        run_block(call, weights + b.offset(batches_.offset(batch), 0),
                  Range{first, first + batch_rows}.part(block / tiling.panels, tiling.rows, tile_rows_),
                  Range{0, groups_ * b.count()}.part(block % tiling.panels, tiling.panels), worker);
      });
}

}  // namespace tempra::cpu
