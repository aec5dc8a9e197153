#pragma once

#include "lower/scope.h"

namespace tempra::lower {

/// Lowers a node whose operator is the kernel of a registered plugin.
Items call_plugin_kernel(const onnx::Node& source, Scope::State& scope, const Items& inputs);

}  // namespace tempra::lower
