#pragma once

#include <optional>

#include "core/dim.h"

namespace tempra::plan {

/// A strided window on a buffer, counted in elements. A stride may be zero or negative.
struct View {
  Dims shape, strides;
  Dim offset;

  static View dense(const Dims& shape);

  /// Whether the elements follow each other in row-major order, from `offset` on.
  bool is_dense() const;
  /// The same elements in the same order with as few axes as possible, and none of length 1.
  View merged() const;
  /// The same elements in the same order under another shape, if strides can express that.
  std::optional<View> reshaped(const Dims& new_shape) const;
  /// Cuts the axes into consecutive groups with these element counts, splitting axes where it must. Each
  /// group is merged, and the first has the offset. An element's place is then the sum of its places in the
  /// groups.
  std::optional<std::vector<View>> factored(const Dims& counts) const;
  View substitute(const Sizes& sizes) const;

  bool operator==(const View&) const = default;
};

}  // namespace tempra::plan
