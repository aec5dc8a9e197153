#pragma once

#include <optional>
#include <string_view>

#include "tempra/tensor.h"

namespace tempra::engine {

/// Parses a .npy file. Opaque elements, which is how NumPy saves bfloat16, are taken to be `expected`.
Tensor parse_npy(std::string_view bytes, std::optional<DType> expected);

}  // namespace tempra::engine
