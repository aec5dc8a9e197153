#pragma once

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {

/// What the kernels can fuse.
const plan::Abilities& kernel_abilities();

/// Whether the step's kernel takes that operand's view. If not, the operand must first be made dense.
bool can_read(const plan::Step& step, std::size_t operand);

/// Chooses a step's kernel, and packs its constant weights. Each operand is in memory, and can be read.
Recipe prepare(const plan::Step& step, const Setup& setup);

}  // namespace tempra::cpu
