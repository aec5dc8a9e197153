#pragma once

#include <optional>

#include "ir/builder.h"

// Follows small tensors whose elements are functions of the inputs' sizes. That is what removes the Shape,
// Gather and Concat chains that exporters leave.
namespace tempra::ir {

/// The elements that an operation would give, if they are integers known in terms of symbols.
std::optional<Dims> dims_of_result(const Op& op, const Values& inputs, const Type& result);

/// The same for a value that exists.
std::optional<Dims> dims_of_value(Value value);

}  // namespace tempra::ir
