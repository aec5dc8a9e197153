#pragma once

#include "simplify/rewriter.h"

// Each rule looks at one node and at those that make its inputs. It returns whether it changed or removed the
// node. No rule may undo another's work, or the sweeps would never settle.
namespace tempra::simplifier {

// no_ops.cpp
bool remove_no_op(Rewriter& graph, Node& node);
bool remove_neutral_operand(Rewriter& graph, Node& node);
bool remove_zero_state(Rewriter& graph, Node& node);
bool resolve_cast_like(Rewriter& graph, Node& node);

// constants.cpp
bool fold_constant(Rewriter& graph, Node& node);

// lengths.cpp
bool reuse_lengths(Rewriter& graph, Node& node);
bool gather_lengths(Rewriter& graph, Node& node);

// layers.cpp
bool fold_into_weights(Rewriter& graph, Node& node);
bool fold_pad(Rewriter& graph, Node& node);
bool form_gemm(Rewriter& graph, Node& node);
bool fold_transpose_into_gemm(Rewriter& graph, Node& node);

// views.cpp
bool merge_views(Rewriter& graph, Node& node);
bool form_gemm_between_views(Rewriter& graph, Node& node);
bool merge_transposes(Rewriter& graph, Node& node);

// slices.cpp
bool merge_slices(Rewriter& graph, Node& node);
bool slice_of_concat(Rewriter& graph, Node& node);
bool merge_concats(Rewriter& graph, Node& node);
bool rejoin_slices(Rewriter& graph, Node& node);

// duplicates.cpp
bool remove_duplicate(Rewriter& graph, Node& node);

using Rule = bool (*)(Rewriter&, Node&);

/// The first that applies is taken, and then they are tried again from the top.
inline constexpr Rule kRules[] = {
    // clang-format off
    remove_no_op, fold_constant, remove_neutral_operand, remove_zero_state, resolve_cast_like,
    reuse_lengths, gather_lengths,
    fold_into_weights, fold_pad, form_gemm, fold_transpose_into_gemm,
    merge_views, merge_transposes, form_gemm_between_views,
    slice_of_concat, merge_slices, rejoin_slices, merge_concats,
    remove_duplicate,
    // clang-format on
};

}  // namespace tempra::simplifier
