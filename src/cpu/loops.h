#pragma once

#include <span>
#include <vector>

#include "cpu/simd/simd.h"

namespace tempra::cpu {

/// One loop over a chunk, and the instructions whose results it reads.
struct Pass {
  simd::Loop loop = nullptr;
  std::vector<int> operands;
  /// An estimate, for one element.
  double cycles = 0;
};

/// A pass for each instruction. It has no loop if the instruction is a source, is not needed, or is done
/// within a later pass.
std::vector<Pass> select_passes(const ir::Expr& expr);

/// The earlier instructions that one reads.
std::span<const int> operands_of(const ir::Instruction& instruction);
/// How many instructions and results read each instruction. Readers that are not needed do not count.
std::vector<int> count_uses(const ir::Expr& expr);

}  // namespace tempra::cpu
