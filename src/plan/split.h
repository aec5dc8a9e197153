#pragma once

#include <vector>

#include "ir/graph.h"

namespace tempra::plan {

/// A straight run of kernels, or one decision of the host.
struct Piece {
  /// The If, Loop, ReadSizes or Call. Null for kernels.
  const ir::Node* decision = nullptr;
  /// The kernels, with the requirements that stand among them.
  ir::Graph graph;
  /// Values of the whole graph. An operand of a decision that the host knows by itself is -1.
  std::vector<ir::ValueId> inputs, outputs;
};

/// Cuts a graph at the host's decisions. Constants and movement never cross a cut: each piece that needs them
/// gets them anew, so that they still fuse. With `writes_outputs` the last piece is kernels or a Call, whose
/// outputs are exactly the graph's.
std::vector<Piece> split(const ir::Graph& graph, bool writes_outputs);

/// The element of a scalar, if no device is needed to know it.
std::optional<Dim> known_scalar(const ir::Graph& graph, ir::ValueId value);
/// Null unless the value is a Constant.
const Tensor* constant_of(const ir::Graph& graph, ir::ValueId value);

}  // namespace tempra::plan
