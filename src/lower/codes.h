#pragma once

#include "lower/node.h"

// Conversions from and to the 8-, 4- and 2-bit types, which primitives see only as bytes.
namespace tempra::lower {

constexpr bool is_coded_integer(DType type) { return type >= DType::I4; }

/// What becomes of numbers that a coded float cannot hold.
struct Rounding {
  bool saturate = true;
  /// For F8E8M0: "up", "down" or "nearest". The other types round to nearest even.
  std::string_view mode = "up";
};

/// A coded float as float32, a coded integer as int8, and anything else as it is.
Value decoded(Value x);
/// Casts between any two types.
Value converted(Value x, DType type, Rounding rounding = {});

}  // namespace tempra::lower
