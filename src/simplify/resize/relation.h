#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/dim.h"
#include "simplify/nodes.h"

namespace tempra::simplifier {

/// An open length that another is proportional to, and its value at the size that the file was made for.
struct Factor {
  Dim length;
  std::int64_t native;
  /// The product of the native lengths that come before it in its axis.
  std::int64_t outer = 1;

  bool operator==(const Factor&) const = default;
};
using Factors = std::vector<Factor>;

/// Works out which axes of a Reshape's result the open axes of its input end up in. Reshape keeps the order
/// of elements, so each covers a range of positions that the native lengths tell.
class ReshapeRelations {
 public:
  explicit ReshapeRelations(Sizes native) : native_(std::move(native)) {}

  /// The factors of each axis of the result, or nothing if that is ambiguous. `target` is what the file asks
  /// for, with its 0 and -1, and `to` the result's native shape.
  std::optional<std::vector<Factors>> relate(const Dims& from, const Dims& target, const Shape& to);

 private:
  Factors factors_of(const Dim& length) const;
  void remember(const Factors& factors, std::int64_t native_length);

  Sizes native_;
  /// What merged axes were made of, in order, so that they can be taken apart again.
  std::map<Dim, Factors, ByForm> merged_;
};

}  // namespace tempra::simplifier
