#pragma once

#include "cuda/program.h"

namespace tempra::cuda {

/// Chooses, compiles, loads and tunes the kernels of a schedule. Without a context it only compiles, and the
/// program cannot run.
std::unique_ptr<Program> compile_program(const plan::Schedule& schedule, const std::vector<Sizes>& tuned,
                                         const Gpu& gpu, const Context* context, FaultNames& names,
                                         const plan::BackendOptions& options);

}  // namespace tempra::cuda
