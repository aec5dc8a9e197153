#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "tempra/engine.h"

namespace tempra::cli {

/// The option -i, which fills `files`.
Option input_option(std::vector<std::string>& files);

/// Reads every input from `files`, each "name=path" or, for a model's only input, "path". `shapes` tells
/// those of raw files.
std::vector<Tensor> read_inputs(const Engine& engine, const std::vector<std::string>& files,
                                const Shapes& shapes);

/// The calls to measure: one for each set of shapes, or failing that for each that the engine was tuned for.
/// Inputs that `files` leaves out are seeded random numbers.
std::vector<std::vector<Tensor>> sample_inputs(const Engine& engine, const std::vector<std::string>& files,
                                               const std::vector<Shapes>& shapes);

/// "a=1x3x224x224,b=1x128".
std::string shapes_text(const Engine& engine, const std::vector<Tensor>& inputs);

}  // namespace tempra::cli
