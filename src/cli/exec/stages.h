#pragma once

#include <vector>

#include "cli/exec/flags.h"
#include "cli/measure.h"
#include "tempra/engine.h"

// What tempra-exec does, in order.
namespace tempra::cli::exec {

/// Builds or loads the engine, and saves it if asked.
Engine make_engine(const Flags& flags);

/// Times the engine and prints the performance summary.
void report_times(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs);

/// The --dump and --export options for outputs, layers and the profile.
void report_outputs(const Flags& flags, const Engine& engine, Call& call);
void report_layers(const Flags& flags, const Engine& engine, Call& call);

}  // namespace tempra::cli::exec
