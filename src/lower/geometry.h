#pragma once

#include "lower/node.h"

// Sliding windows as ONNX describes them, on channels-first tensors.
namespace tempra::lower {

struct Geometry {
  Sliding sliding;
  /// The padding at the end of each spatial axis.
  Dims end_pads;
  /// The spatial lengths of the input and of the result.
  Dims input, result;

  int rank() const { return static_cast<int>(input.size()); }
  /// The distance from the first tap to the last, both included.
  Dim reach(int axis) const { return Dim(sliding.taps[axis] - 1) * sliding.dilations[axis] + 1; }
};

/// Reads strides, dilations and explicit pads. The result's lengths stay empty.
Geometry read_window(const Node& n, const Dims& input, const Ints& taps);
/// Also resolves auto_pad and ceil_mode, and works out the result's lengths.
Geometry read_geometry(const Node& n, const Dims& input, const Ints& taps);

/// The coordinate of each tap along one axis, in a shape that broadcasts to [taps..., result...].
Value tap_coordinates(Builder& builder, const Geometry& geometry, int axis);

/// Where the taps fall, with the shape [taps..., result...].
struct Taps {
  /// Row-major in the input's spatial axes, and 0 for taps outside.
  Value positions;
  Value inside;
};
Taps locate_taps(Builder& builder, const Geometry& geometry);

Value pool(Value x, Combine combine, const Geometry& geometry);
/// Takes and returns channels-last tensors, of one spatial axis or more.
Value convolve_channels_last(Value x, Value weights, const Geometry& geometry, std::int64_t groups);
/// The convolution of a Conv node with these operands, without the bias.
Value convolve(const Node& n, Value x, Value weights);

}  // namespace tempra::lower
