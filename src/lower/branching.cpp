#include "lower/branching.h"

#include <algorithm>

#include "lower/support.h"

namespace tempra::lower {
namespace {

/// One side is invalid for the shapes at hand.
struct Invalid {
  bool side;
  std::string message;
};

bool same_ranks(const Values& a, const Values& b) {
  return a.size() != b.size() || std::ranges::equal(a, b, {}, &Value::rank, &Value::rank);
}

}  // namespace

std::optional<bool> known_truth(Value condition) {
  const std::optional<Dims> known = condition.builder().known_dims(condition);
  return known && is_constant(*known) ? std::optional(known->at(0) != 0) : std::nullopt;
}

Items branch(Value condition, const std::function<Items(bool)>& body) {
  Builder& builder = condition.builder();
  Values first;
  const auto trace = [&](bool side) {
    Items items;
    try {
      items = body(side);
    } catch (const UnsupportedError&) {
      throw;
    } catch (const Error& error) {
      throw Invalid{side, error.what()};
    }
    const auto is_tensor = [](const Item& item) { return std::holds_alternative<Value>(item); };
    if (!std::ranges::all_of(items, is_tensor)) throw Divergence{condition};
    Values results = tensors_of(items);
    if (side) first = results;
    if (!same_ranks(first, results)) throw Divergence{condition};
    return results;
  };
  try {
    return items_of(builder.if_else(condition, [&] { return trace(true); }, [&] { return trace(false); }));
  } catch (const Invalid& invalid) {
    // Models guard code with conditions, so the fault counts only if that side is taken.
    builder.require_equal(builder.read_dims(condition)[0], invalid.side ? 0 : 1, invalid.message);
    return body(!invalid.side);
  }
}

}  // namespace tempra::lower
