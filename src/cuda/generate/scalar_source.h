#pragma once

#include <string>
#include <vector>

#include "ir/ops.h"

namespace tempra::cuda {

/// The device type that holds an element in memory, and the one that holds it in a register.
std::string_view stored_type(DType type);
std::string_view wide_type(DType type);

/// The functor of prelude.cuh.
std::string_view functor_for(ir::Combine combine);

std::string float_literal(float value);

/// Statements that compute `expr` from `inputs` and assign its results to `outputs`. With `quick`, functions
/// need only be good enough for results that are stored in 16 bits.
std::string statements_for(const ir::Expr& expr, const std::vector<std::string>& inputs,
                           const std::vector<std::string>& outputs, bool quick);

}  // namespace tempra::cuda
