#include "plan/arena.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

namespace tempra::plan {
namespace {

constexpr std::size_t kAlignment = 256;
/// Placed blocks are filed by periods of this many steps, so that a block meets only its neighbours in time.
constexpr int kPeriod = 32;

using Range = std::pair<std::size_t, std::size_t>;

std::size_t padded(std::size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// The start of the smallest gap between `taken` that holds `bytes`, or else their end.
std::size_t best_fit(std::vector<Range>& taken, std::size_t bytes) {
  std::ranges::sort(taken);
  constexpr std::size_t kNone = std::numeric_limits<std::size_t>::max();
  std::size_t end = 0, best = 0, best_gap = kNone;
  for (const auto& [from, to] : taken) {
    if (from >= end + bytes && from - end < best_gap) {
      best = end;
      best_gap = from - end;
    }
    end = std::max(end, to);
  }
  return best_gap == kNone ? end : best;
}

}  // namespace

Arena plan_arena(const std::vector<Lifetime>& blocks) {
  std::vector<std::size_t> largest_first(blocks.size());
  std::ranges::iota(largest_first, 0);
  std::ranges::stable_sort(largest_first, [&](auto a, auto b) { return blocks[a].bytes > blocks[b].bytes; });

  Arena arena{std::vector<std::size_t>(blocks.size())};
  std::vector<std::vector<std::size_t>> periods;
  std::vector<Range> taken;
  for (const std::size_t i : largest_first) {
    const Lifetime& block = blocks[i];
    if (block.bytes == 0) break;
    const int last_period = std::max(block.last, 0) / kPeriod;
    periods.resize(std::max<std::size_t>(periods.size(), last_period + 1));
    taken.clear();
    for (int period = std::max(block.first, 0) / kPeriod; period <= last_period; ++period) {
      for (const std::size_t j : periods[period]) {
        if (j == i || blocks[j].first > block.last || blocks[j].last < block.first) continue;
        taken.emplace_back(arena.offsets[j], arena.offsets[j] + padded(blocks[j].bytes));
      }
      periods[period].push_back(i);
    }
    arena.offsets[i] = best_fit(taken, padded(block.bytes));
    arena.bytes = std::max(arena.bytes, arena.offsets[i] + padded(block.bytes));
  }
  return arena;
}

}  // namespace tempra::plan
