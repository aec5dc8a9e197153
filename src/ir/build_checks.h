#pragma once

#include "ir/builder.h"

// What the functions of ir/build_ops.h share.
namespace tempra::ir {

void expect_type(Value x, DType type, const char* what);
void expect_rank(Value x, int rank, const char* what);

/// Requires two lengths to be equal, and returns the better known. The message shows the values' shapes.
Dim agree(const Dim& a, const Dim& b, const char* message, Value x, Value y);

/// `x` under a shape whose lengths have been required to equal its own.
Value restated(Value x, const Dims& shape);

}  // namespace tempra::ir
