#pragma once

#include "cuda/generate/product.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {

/// A product as Hopper's kernels see it: its depth is taps, and for each some blocks of 128 bytes of
/// channels.
struct Term {
  /// Absent if they cannot run it.
  static std::optional<Term> of(const plan::Step& step, const Work& work);

  Product product;
  /// Of each joined group, and of all groups.
  std::int64_t group_columns, group_channels, columns;
  int blocks_per_tap, blocks;
  /// How many of a block's four 32-byte slices can hold channels.
  int slices;
  int longest_run;

  /// Whether it is in fp32, and so multiplied as thirds.cuh describes.
  bool in_thirds() const { return product.precision == Precision::FP32; }
  /// The weights of one column in one block.
  int column_bytes() const { return in_thirds() ? 3 * 64 : 128; }
  int run(int tile_columns) const { return tile_columns % 32 == 0 ? longest_run : 4; }

  /// Whether tiles of this width stay within one joined group, and are not mostly padding.
  bool takes_width(int tile_columns) const;
  /// A map that loads `rows` consecutive windows' worth of one tap.
  TensorMap map_of_rows(int rows) const;
  /// A map that loads a patch of the input.
  TensorMap map_of_patch(int width, int height) const;
  /// Defines the struct that hopper_product.cuh and hopper_halo.cuh read.
  void write(Writer& writer, std::string_view name, TensorMap map, int tile_columns) const;
  /// Defines what hopper_tile.cuh needs, the epilogue included.
  void write_common(Writer& writer, const Job& job, int tiles_down, int tile_columns) const;
};

}  // namespace tempra::cuda
