#pragma once

#include "onnx/graph.h"
#include "tempra/options.h"

namespace tempra::engine {

struct Agreement {
  Shapes shapes;
  /// The largest relative norm of a difference.
  double difference = 0;
};

/// Runs two models just as they are, unsimplified, on the CPU and on `count` random inputs. Throws if either
/// cannot be run, or if an output differs.
Agreement check_equivalence(const onnx::Model& before, const onnx::Model& after, int count);

}  // namespace tempra::engine
