// The argument of the packing kernel. The host compiler and NVRTC both read this file.
#pragma once

namespace tempra::cuda {

struct PackRequest {
  enum Type { kFloat, kHalf, kBFloat, kTF32 };
  enum Layout {
    kByRow,     // [row][depth]
    kByDepth,   // [depth][row]
    kSwizzled,  // [128 bytes of depth][row, permuted for `run`], in the 128-byte swizzle
    kThirds,    // [32 of depth][eight rows, permuted for `run`][third], as hopper_thirds.cuh reads them
  };
  static constexpr int kMostAxes = 12;

  unsigned long long from, to;
  Type from_type, to_type;
  Layout layout;
  int run;
  // The source is [rows][taps][channels], seen through this view.
  int rank;
  long long shape[kMostAxes], strides[kMostAxes];
  long long rows, taps, channels;
  // Groups of `group_rows` rows are joined `merged_groups` at a time into block-diagonal matrices.
  long long group_rows, merged_groups;
  long long padded_rows, padded_channels, padded_depth;
};

}  // namespace tempra::cuda
