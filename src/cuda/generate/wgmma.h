#pragma once

#include <string>
#include <string_view>

#include "tempra/options.h"

namespace tempra::cuda {

/// Where a warpgroup's product finds its operands.
enum class Operands : std::uint8_t {
  /// Both are in shared memory, with the depth along their rows.
  Shared,
  /// The left one is in registers.
  Registers,
  /// The left one is in registers, and the right one has the depth down its columns.
  RegistersAndTransposed,
};

/// Defines `name(sums, left, right, add)` for 64 rows, these columns and 32 bytes of depth. The instruction
/// lists each sum, so no template can.
std::string define_wgmma(std::string_view name, Precision precision, int columns,
                         Operands operands = Operands::Shared);

}  // namespace tempra::cuda
