#pragma once

#include "cuda/generate/jobs.h"
#include "cuda/generate/kernel.h"

namespace tempra::cuda {

/// A Conv or a MatMul, seen as `batches` products of rows x depth by depth x columns.
struct Product {
  /// Absent for anything else, and for a depthwise convolution.
  static std::optional<Product> of(const plan::Step& step, const std::vector<plan::Buffer>& buffers);

  plan::Access a;
  /// Its axes are batch, column and then depth.
  plan::Access b;
  /// Absent if `a` is a plain matrix. A convolution's batches are its groups.
  std::optional<ir::Sliding> sliding;
  ir::Type result;
  Dim batches, rows, columns, depth;
  /// The depth is taps x channels.
  std::int64_t taps = 1;
  Dim channels;
  Precision precision;
  /// What the operands are rounded to.
  DType element;
  /// Whether b is float weights that can be packed.
  bool packable;

  /// How many groups Hopper's kernels join into one, if they can run this given an `a` that is_streamable.
  std::optional<std::int64_t> hopper_groups() const;
  /// Whether `a` holds Elements in aligned rows, as TMA and cp.async need.
  bool is_streamable(const std::vector<plan::Buffer>& buffers) const;
};

/// F16, BF16 or F32.
DType element_for(Precision precision);

/// A request to pack `weights`, which are rows x taps x channels, without padding.
Packed packing(const plan::Access& weights, std::int64_t rows, std::int64_t taps, std::int64_t channels,
               Precision precision);

/// The most neighbouring columns of a tile that a thread should finish. With 16 bytes each, the four threads
/// of a row fill whole sectors of memory with every store.
int longest_run(const plan::Step& step, const std::vector<plan::Buffer>& buffers);

/// The value of `dim` when every symbol is `value`.
std::int64_t sample(const Dim& dim, std::int64_t value);

inline bool divides(std::int64_t by, const Dim& dim) { return exact_div(dim, by).has_value(); }
inline std::int64_t round_up(std::int64_t value, std::int64_t to) { return (value + to - 1) / to * to; }

/// `access` with its axes in another order.
plan::Access permuted(const plan::Access& access, const std::vector<int>& order);

}  // namespace tempra::cuda
