#include "simplify/resize/relation.h"

#include <algorithm>

namespace tempra::simplifier {
namespace {

/// The product of the lengths before each axis, and last that of all.
Ints prefix_products(const Shape& shape) {
  Ints products{1};
  for (const std::int64_t length : shape) products.push_back(products.back() * length);
  return products;
}

/// The axes of length 1 that have `prefix` elements before them.
Ints unit_axes_at(const Ints& prefixes, std::int64_t prefix) {
  Ints axes;
  for (std::int64_t axis = 0; axis + 1 < std::ssize(prefixes); ++axis) {
    if (prefixes[axis] == prefix && prefixes[axis + 1] == prefix) axes.push_back(axis);
  }
  return axes;
}

/// One Reshape at the native size.
struct Layout {
  Ints from, to;
  const Dims& target;

  /// The only candidate, or the one that the file leaves open.
  std::optional<std::int64_t> choose(const Ints& axes) const {
    const auto open = std::ranges::find_if(axes, [&](std::int64_t axis) { return target[axis] == -1; });
    if (open != axes.end()) return *open;
    return axes.size() == 1 ? std::optional(axes[0]) : std::nullopt;
  }

  /// For a factor that is 1 at the native size, as a batch mostly is. It covers no range.
  std::optional<std::int64_t> place_unit(std::int64_t axis, std::int64_t start) const {
    const auto after = std::ranges::lower_bound(to, start) - to.begin();
    if (to[after] != start) return after - 1;
    const Ints before = unit_axes_at(from, start), candidates = unit_axes_at(to, start);
    const auto own = std::ranges::find(before, axis);
    if (own != before.end() && before.size() == candidates.size()) return candidates[own - before.begin()];
    if (candidates.empty()) {
      for (const std::int64_t beside : {after - 1, after}) {
        if (beside >= 0 && beside < std::ssize(target) && target[beside] == -1) return beside;
      }
      return std::nullopt;
    }
    if (axis == 0 && start == 1) return choose(candidates).value_or(0);
    return before.size() <= 1 ? choose(candidates) : std::nullopt;
  }

  /// A factor that is split among several axes goes to the one beside which the rest always divides it.
  std::optional<std::int64_t> place(const Factor& factor, std::int64_t start) const {
    const std::int64_t end = start * factor.native;
    Ints candidates;
    for (std::int64_t axis = 0; axis + 1 < std::ssize(to); ++axis) {
      const std::int64_t low = std::max(start, to[axis]), high = std::min(end, to[axis + 1]);
      if (low >= high) continue;
      if (low % to[axis] != 0 || high % low != 0 || to[axis + 1] % high != 0) return std::nullopt;
      if (exact_div(factor.length, factor.native / (high / low))) candidates.push_back(axis);
    }
    return choose(candidates);
  }
};

/// Whether the file computes its target from this length by itself.
bool follows(const Dims& target, const Dim& length) {
  std::vector<Symbol> used, own;
  for (const Dim& entry : target) entry.collect_symbols(used);
  length.collect_symbols(own);
  return std::ranges::all_of(own, [&](Symbol symbol) { return std::ranges::contains(used, symbol); });
}

}  // namespace

Factors ReshapeRelations::factors_of(const Dim& length) const {
  if (length.is_constant()) return {};
  if (const auto known = merged_.find(length); known != merged_.end()) return known->second;
  return {{length, length.evaluate(native_)}};
}

void ReshapeRelations::remember(const Factors& factors, std::int64_t native_length) {
  Dim length = native_length;
  for (const Factor& factor : factors) length = floor_div(length * factor.length, factor.native);
  if (factors.size() < 2 && (factors.empty() || length == factors[0].length)) return;
  const auto [entry, is_new] = merged_.emplace(length, factors);
  // Height by width in one place and width by height in another: the length alone no longer tells which.
  if (!is_new && entry->second != factors) entry->second = {{length, native_length}};
}

std::optional<std::vector<Factors>> ReshapeRelations::relate(const Dims& from, const Dims& target,
                                                             const Shape& to) {
  const Layout layout{prefix_products(evaluate(from, native_)), prefix_products(to), target};
  std::vector<Factors> result(to.size());
  std::vector<bool> whole(to.size(), true);
  for (std::int64_t axis = 0; axis < std::ssize(from) && layout.from.back() != 0; ++axis) {
    for (Factor factor : factors_of(from[axis])) {
      const std::int64_t start = layout.from[axis] * factor.outer;
      const auto place = factor.native == 1 ? layout.place_unit(axis, start) : layout.place(factor, start);
      if (!place && follows(target, factor.length)) continue;
      if (!place) return std::nullopt;
      if (start < layout.to[*place] || start * factor.native > layout.to[*place + 1]) whole[*place] = false;
      factor.outer = start / layout.to[*place];
      result[*place].push_back(factor);
    }
  }
  for (std::size_t axis = 0; axis < to.size(); ++axis) {
    if (whole[axis]) remember(result[axis], to[axis]);
  }
  return result;
}

}  // namespace tempra::simplifier
