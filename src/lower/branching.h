#pragma once

#include <functional>

#include "lower/node.h"

namespace tempra::lower {

/// Two branches give results that no one tensor can stand for: they differ in rank, or are not tensors.
struct Divergence {
  Value condition;
};

/// The value of a condition, if it is known while lowering.
std::optional<bool> known_truth(Value condition);

/// Lowers `body` for both values of a condition, and chooses between them when the graph runs. Throws a
/// Divergence if it cannot.
Items branch(Value condition, const std::function<Items(bool)>& body);

}  // namespace tempra::lower
