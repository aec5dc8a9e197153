#pragma once

#include <optional>

#include "ir/ops.h"
#include "plan/view.h"

// Movement as arithmetic on views. A view stands for its elements in row-major order, so it need not have the
// shape of the tensor that it holds.
namespace tempra::plan {

/// The view under `shape` if strides can express that, and otherwise merged.
View fitted(const View& view, const Dims& shape);

/// The same elements, with lengths whose product is `count` in form too. Kernels divide one shape by another,
/// so it is not enough that a requirement makes two counts equal.
std::optional<View> recounted(const View& view, const Dim& count);

/// Where the result of a Reshape, Transpose, Broadcast or Slice is, if its input of shape `from` is at
/// `view`.
std::optional<View> moved(const View& view, const ir::Op& op, const Dims& from, const Dims& to);

/// Where the part with shape `part` is that starts at `start` along `axis` of the tensor `whole` at `view`.
std::optional<View> part_of(const View& view, const Dims& whole, int axis, const Dim& start,
                            const Dims& part);

/// Whether the view visits a buffer's first elements once each, by nothing but transposing and reshaping.
bool is_permutation(const View& view);

/// For two views that are matched element by element, of which one is a permutation of a buffer: the other,
/// in the order of that buffer's memory.
std::optional<View> in_memory_order(const View& other, const View& permutation);

}  // namespace tempra::plan
