#pragma once

#include "passes/passes.h"

// The passes, each in the file of its name. None enters branches or bodies.
namespace tempra::passes {

/// Computes in F32 what was computed in F16 or BF16.
ir::Graph widen_halves(const ir::Graph& graph, const Target& target);
/// Computes what depends only on constants.
ir::Graph fold_constants(const ir::Graph& graph, const Target& target);
/// Keeps one of several nodes that compute the same.
ir::Graph merge_duplicates(const ir::Graph& graph, const Target& target);
/// Replaces element-wise code by cheaper code, on as few elements as possible.
ir::Graph simplify_arithmetic(const ir::Graph& graph, const Target& target);
/// Merges movement, and turns Gathers of evenly spaced rows into Slices.
ir::Graph simplify_movement(const ir::Graph& graph, const Target& target);
/// Finds Normalize and Softmax where they are spelled out.
ir::Graph recognize_norms(const ir::Graph& graph, const Target& target);
/// Finds Attention, however its scale and its masks are spelled.
ir::Graph recognize_attention(const ir::Graph& graph, const Target& target);
/// Moves Transposes towards the outputs.
ir::Graph sink_transposes(const ir::Graph& graph, const Target& target);
/// Lets a Conv or a Window skip the padding that was concatenated to its input.
ir::Graph absorb_padding(const ir::Graph& graph, const Target& target);
/// Moves Maps above the Concats and Slices that part them from the operations they could join.
ir::Graph hoist_maps(const ir::Graph& graph, const Target& target);
/// Makes one product of those that apply different weights to one input.
ir::Graph merge_siblings(const ir::Graph& graph, const Target& target);
/// Computes only the rows that a later Slice keeps, such as the one token that a classifier reads.
ir::Graph skip_unused_rows(const ir::Graph& graph, const Target& target);

}  // namespace tempra::passes
