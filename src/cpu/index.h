#pragma once

#include <cstdint>

namespace tempra::cpu {

/// A count, a position or a distance, in elements.
using Index = std::int64_t;

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index multiple) { return divide_up(a, multiple) * multiple; }

/// From `first` up to, but without, `last`.
struct Range {
  Index first = 0, last = 0;

  Index size() const { return last - first; }

  /// Part `i` of `parts` that are as equal as whole units allow.
  Range part(Index i, Index parts, Index unit = 1) const {
    const Index units = divide_up(size(), unit);
    const auto start = [&](Index k) {
      const Index place = first + units * k / parts * unit;
      return place < last ? place : last;
    };
    return {start(i), start(i + 1)};
  }
};

}  // namespace tempra::cpu
