#pragma once

#include <map>
#include <span>
#include <string>

#include "plan/backend.h"

// The tensors of the layers in a profile.
namespace tempra::plan {

/// What an executor calls the inputs and the outputs of its graph, and a plan those of its schedule.
std::string input_name(std::size_t position);
std::string output_name(std::size_t position);

/// Adds what a step reads and writes. What it takes from an earlier step of the layer is left out.
void add_tensors(Layer& layer, const Step& step, std::span<const Buffer> buffers, const Sizes& sizes);

/// Gives tensors the names in `names`, and puts `prefix` before those of the others.
void rename_tensors(std::span<Layer> layers, const std::map<std::string, std::string>& names,
                    const std::string& prefix = "");

}  // namespace tempra::plan
