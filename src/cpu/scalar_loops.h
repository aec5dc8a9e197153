#pragma once

#include "cpu/simd/simd.h"

// Plain loops, for the types and opcodes that have no vector form.
namespace tempra::cpu {

/// `type` is that of the last operand.
simd::Loop scalar_loop(ir::Opcode opcode, DType type);
simd::Loop cast_loop(DType to, DType from);
simd::Loop copy_loop(DType type);

}  // namespace tempra::cpu
