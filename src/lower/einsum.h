#pragma once

#include <string_view>

#include "lower/node.h"

namespace tempra::lower {

/// NumPy's einsum, as matrix products taken from left to right.
Value einsum(std::string_view equation, const Values& operands);
/// NumPy's matmul, which takes vectors too.
Value numpy_matmul(Value a, Value b);

}  // namespace tempra::lower
