#pragma once

#include "ir/graph.h"

namespace tempra::passes {

/// What a back end wants of the graph.
struct Target {
  /// Whether it runs an Attention with these lengths of a key and of a value, at this precision.
  bool (*takes_attention)(std::int64_t key_length, std::int64_t value_length, Precision precision) = nullptr;
  /// Whether it reads F16 and BF16 constants as they are, so that their casts to F32 stay unfolded.
  bool reads_half_constants = false;
  /// Whether pointwise convolutions of one input with a few channels each should share a vector.
  bool merges_thin_heads = false;
};

/// Runs every pass, inside branches and bodies too. Afterwards:
/// - F16 and BF16 appear only in movement and at either end of a Cast or a Bitcast. A product whose operands
///   had such a type has that precision.
/// - What depends only on constants is a Constant, or movement of one, unless that would take much
///   more memory.
/// - Transposes have been moved towards the outputs, so that those around convolutions cancel.
ir::Graph optimize(const ir::Graph& graph, const Target& target);

}  // namespace tempra::passes
