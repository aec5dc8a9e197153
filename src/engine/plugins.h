#pragma once

#include <string>
#include <vector>

#include "onnx/graph.h"
#include "plugins/key.h"
#include "tempra/options.h"

namespace tempra::engine {

/// Looks up each operator that is not built in, and makes the formulas among them functions of the model.
/// Returns a note for each that several plugins define.
std::vector<std::string> link_plugins(onnx::Model& model, const Log& log = {});
onnx::Model linked(onnx::Model model);

/// The kernels that a model's nodes call.
std::vector<plugins::Need> plugins_needed(const onnx::Model& model);
/// Refuses an engine whose kernels are not all registered. It loads nothing.
void check_plugins(const std::vector<plugins::Need>& needs, const Log& log);

}  // namespace tempra::engine
