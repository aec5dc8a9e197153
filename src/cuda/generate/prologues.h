#pragma once

#include "cuda/generate/jobs.h"

namespace tempra::cuda {

/// Gives each norm the element-wise job before it as a prologue. Where the job before is a deep product with
/// too few tiles to fill the GPU, that gets its depth split, and the prologue adds up the parts.
/// A small pool gets the convolution before it, if that reads only a few channels.
void make_prologues(Work& work, const Gpu& gpu);

}  // namespace tempra::cuda
