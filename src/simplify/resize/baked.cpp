#include "simplify/resize/baked.h"

#include <algorithm>

#include "core/dtype.h"
#include "ir/build_ops.h"

namespace tempra::simplifier {
namespace {

/// Whether a fixed distance is too long to be a margin, such as a class token or a border.
bool is_long(std::int64_t distance, std::int64_t length) {
  return distance > std::max<std::int64_t>(1, length / 4);
}

bool cuts_at_fixed_place(ir::Value result, ir::Value data, const Sizes& native) {
  Sizes larger = native;
  for (auto& entry : larger) entry.second *= 4;
  for (; !result.same_as(data) && result.producer() != nullptr && result.producer()->is<ir::Slice>();
       result = result.operand(0)) {
    const ir::Slice& slice = *result.producer()->as<ir::Slice>();
    for (int axis = 0; axis < result.rank(); ++axis) {
      const Dim& whole = result.operand(0).shape()[axis];
      const std::optional<std::int64_t> length = native_length(whole, native);
      if (!length) continue;
      const Dim span = (result.shape()[axis] - 1) * slice.steps[axis];
      const Dim first = min(slice.starts[axis], slice.starts[axis] + span), extent = max(span, -span) + 1;
      for (const Dim& distance : {first, extent, whole - first - extent}) {
        const Dim now = distance.substitute(native);
        if (!now.is_constant() || now != distance.substitute(larger)) continue;
        if (is_long(now.value(), *length) || now == *length) return true;
      }
    }
  }
  return false;
}

bool picks_fixed_places(const Node& gather, ir::Value data, ir::Value indices, const Sizes& native) {
  const std::optional<std::int64_t> length = native_length(data.dim(integer(gather, "axis")), native);
  const std::optional<Tensor> places = length ? data.builder().constant_value(indices) : std::nullopt;
  return places && std::ranges::any_of(to_integers(*places), [&](std::int64_t place) {
           return is_long(place < 0 ? -(place + 1) : place, *length);
         });
}

bool pools_everything(ir::Value result, ir::Value data, const Sizes& native) {
  for (int axis = 2; axis < data.rank(); ++axis) {
    if (native_length(data.dim(axis), native) > 3 && result.dim(axis).substitute(native) == 1) return true;
  }
  return false;
}

}  // namespace

std::optional<std::int64_t> native_length(const Dim& length, const Sizes& native) {
  const Dim value = length.substitute(native);
  return !length.is_constant() && value.is_constant() ? std::optional(value.value()) : std::nullopt;
}

void refuse_baked_positions(const Node& node, const lower::Scope& scope, const Sizes& native) {
  if (!is(node, "Slice", "Gather", "AveragePool", "MaxPool") || node.outputs.empty()) return;
  const std::optional<ir::Value> data = scope.find(input(node, 0)), result = scope.find(node.outputs[0]);
  if (!data || !result) return;
  const bool baked = is(node, "Slice") ? cuts_at_fixed_place(*result, *data, native)
                     : is(node, "Gather")
                         ? picks_fixed_places(node, *data, *scope.find(node.inputs[1]), native)
                         : pools_everything(*result, *data, native);
  if (baked) {
    fail(
        "node \"{}\" ({}) has positions that seem worked out for the model's own size, and the file does not "
        "tell what they would be at another",
        node.label(), node.op_type);
  }
}

}  // namespace tempra::simplifier
