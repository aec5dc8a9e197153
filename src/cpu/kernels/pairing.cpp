#include "cpu/kernels/pairing.h"

#include <cstdlib>

#include "core/error.h"
#include "cpu/kernels/panels.h"

namespace tempra::cpu {
namespace {

bool is_wanted() {
  const char* setting = std::getenv("TEMPRA_CPU_PAIRS");
  const std::string_view choice = setting != nullptr ? setting : "";
  if (choice.empty()) return simd::machine().has_spare_adders;
  if (choice != "on" && choice != "off") fail("TEMPRA_CPU_PAIRS is \"{}\". Set it to on or off.", choice);
  return choice == "on";
}

}  // namespace

bool Pairing::suits(const Panels& panels) {
  // Smaller products would not repay copying their rows.
  const bool is_large = panels.depth() >= 64 && panels.columns() >= 128;
  return is_large && panels.matrices() == 1 && panels.depth() % 16 == 0 && simd::paired_tile_rows() > 0 &&
         is_wanted();
}

Pairing::Pairing(const Panels& panels) : width_(panels.width()) {
  const Index count = divide_up(panels.depth(), simd::kMostPairedDepth);
  for (Index i = 0; i < count; ++i) slices_.push_back(Range{0, panels.depth()}.part(i, count, 16));
  has_scales_.resize(panels.count());
  has_surplus_.resize(panels.count() * count);
  scales_.resize(has_scales_.size() * width_);
  surplus_.resize(has_surplus_.size() * width_);
}

Index Pairing::place(Index panel, std::size_t slice) const {
  return static_cast<Index>(panel * slices_.size() + slice);
}

void Pairing::balance(Index panel, float* weights) {
  if (!simd::balance_panel(weights, slices_.back().last, &scales_[panel * width_])) return;
  has_scales_[panel] = 1;
  for (std::size_t i = 0; i < slices_.size(); ++i) {
    const Index at = place(panel, i);
    has_surplus_[at] =
        simd::find_surplus(weights + slices_[i].first * width_, slices_[i].size(), &surplus_[at * width_])
            ? 1
            : 0;
  }
}

const float* Pairing::surplus(Index panel, std::size_t slice) const {
  const Index at = place(panel, slice);
  return has_surplus_[at] ? &surplus_[at * width_] : nullptr;
}

BalancedRows::BalancedRows(const simd::Product& product, Worker& worker)
    : rows_(worker.scratch<float>(Use::Balanced, product.rows * simd::kPairedPitch)) {
  // Whole tiles take one form, since lone rows are slow in either.
  const Range all{0, product.rows};
  const Index tiles = divide_up(product.rows, simd::paired_tile_rows());
  for (Index tile = 0; tile < tiles; ++tile) {
    const Range rows = all.part(tile, tiles);
    Index row = rows.first;
    while (row < rows.last && simd::balance_row(rows_ + row * simd::kPairedPitch, product, row)) ++row;
    if (row == rows.last) continue;
    if (plain_.empty() || plain_.back().last < rows.first) plain_.push_back(rows);
    plain_.back().last = rows.last;
  }
}

void BalancedRows::multiply(const simd::Product& product, const float* surplus,
                            const simd::Destination& to) const {
  if (surplus == nullptr) return simd::multiply(product, to);
  const auto in_pairs = [&](Range rows) {
    simd::Product part = product;
    part.a = rows_ + rows.first * simd::kPairedPitch;
    part.rows = rows.size();
    if (part.rows > 0) simd::multiply_pairs(part, surplus, to.from(rows.first, 0));
  };
  Index done = 0;
  for (const Range& run : plain_) {
    in_pairs({done, run.first});
    simd::multiply(product.for_rows(run), to.from(run.first, 0));
    done = run.last;
  }
  in_pairs({done, product.rows});
}

}  // namespace tempra::cpu
