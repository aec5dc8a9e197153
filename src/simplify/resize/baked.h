#pragma once

#include "lower/lower.h"
#include "simplify/nodes.h"

namespace tempra::simplifier {

/// Throws if a lowered node holds a position or a window that was probably worked out for the native size. At
/// another size such a node would raise no error, and quietly compute something else.
void refuse_baked_positions(const Node& node, const lower::Scope& scope, const Sizes& native);

/// The native value of a length that depends on the input's size, and on nothing else.
std::optional<std::int64_t> native_length(const Dim& length, const Sizes& native);

}  // namespace tempra::simplifier
