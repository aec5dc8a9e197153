#pragma once

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {

/// What the kernels can fuse.
const plan::Abilities& kernel_abilities();

/// Chooses a step's kernel, and packs its constant weights. Each operand is in memory, and is dense or has a
/// view that the abilities allow.
Recipe prepare(const plan::Step& step, const Setup& setup);

}  // namespace tempra::cpu
