#pragma once

#include "cuda/generate/jobs.h"

namespace tempra::cuda {

/// Makes a product the partner of the only one that reads it, where Hopper's kernel can run both: if they are
/// summed, or have the same input, as in a gated layer. The job that had it is left without stores.
void join_products(Work& work);

}  // namespace tempra::cuda
