#pragma once

#include <array>
#include <limits>
#include <span>
#include <string_view>

#include "cpu/index.h"
#include "ir/expr.h"

// The vector routines. Each is compiled for every instruction set, and runs on the best that the CPU has.
// They know nothing of steps, views or threads, and touch no element beyond those that they are given.
namespace tempra::cpu::simd {

struct Machine {
  /// "AVX2".
  std::string_view name;
  /// The floats in a vector.
  Index lanes;
  /// The columns of a full panel of packed weights. The last panel may have one vector more.
  Index panel_width;
  /// Whether its adders are free while it multiplies and adds at its peak.
  bool has_spare_adders;
};
Machine machine();

/// Rules out the instruction sets above "avx512", "avx2" or "baseline", for the whole process.
void limit_to(std::string_view instruction_set);

/// Where rows of results go, and what is done to them while they are still in registers:
/// clamp(result + bias + residual, low, high).
struct Destination {
  float* data = nullptr;
  Index stride = 0;
  /// One for each column, or null.
  const float* bias = nullptr;
  const float* residual = nullptr;
  Index residual_stride = 0;
  bool clamps = false;
  float low = -std::numeric_limits<float>::infinity(), high = std::numeric_limits<float>::infinity();

  /// The same from a later row and column on.
  Destination from(Index row, Index column) const {
    Destination moved = *this;
    moved.data += row * stride + column;
    if (bias != nullptr) moved.bias += column;
    if (residual != nullptr) moved.residual += row * residual_stride + column;
    return moved;
  }
};

// gemm.cpp

/// A matrix times one panel. Element (m, k) of the matrix is a[row_offsets[m] + depth_offsets[k]], which
/// covers the windows of a convolution as well as any strides.
struct Product {
  const float* a;
  const Index *row_offsets, *depth_offsets;
  /// [depth, columns rounded up to whole vectors]
  const float* panel;
  Index rows, depth, columns;
  /// The panel to fetch into the cache meanwhile, or null.
  const float* next = nullptr;
  /// Whether this adds to partial sums at the destination, and whether it leaves such sums there.
  bool resumes = false, suspends = false;
  /// What each column's sums are multiplied by if the panel is balanced, or null.
  const float* scales = nullptr;

  Product for_rows(Range some) const {
    Product part = *this;
    part.row_offsets += some.first;
    part.rows = some.size();
    return part;
  }
};
void multiply(const Product& product, const Destination& to);
/// One contiguous row times some full panels that follow each other.
void multiply_row(const float* row, Index depth, const float* panels, Index count, const Destination& to);
/// The rows that one register tile has, for a panel of this many columns.
Index tile_rows(Index columns);

// pairs.cpp: the product of kernels/pairing.h, for panels of the full width.

/// A balanced row holds its elements, and after room for the most, its surplus and its scale.
constexpr Index kMostPairedDepth = 768, kPairedPitch = kMostPairedDepth + 16;
constexpr Index kSurplusPlace = kMostPairedDepth, kScalePlace = kSurplusPlace + 1;

// These three return false for what needs the plain form, and leave their operand as it is.
bool balance_panel(float* panel, Index depth, float* scales);
bool find_surplus(const float* panel, Index depth, float* surplus);
bool balance_row(float* to, const Product& product, Index row);
/// The matrix is a run of balanced rows, and has no offsets.
void multiply_pairs(const Product& product, const float* surplus, const Destination& to);
/// The rows of its register tile, or 0 if this instruction set has no vectors.
Index paired_tile_rows();

// taps.cpp

enum class Fold : std::uint8_t { Sum, Max, Min, Product };

/// A window that slides over pixels and keeps channels apart. Tap t of pixel p starts at
/// input[p * step + offsets[t]], and its weights at weights[weight_offsets[t]].
struct Taps {
  const float *input, *weights;
  const Index *offsets, *weight_offsets;
  Index count, step, pixels, channels;
};
/// The weights of a tap are padded to whole vectors.
void depthwise(const Taps& taps, const Destination& to);
/// By Sum or Max.
void pool(Fold fold, const Taps& taps, const Destination& to);

// depthwise.cpp

/// A faster form of `depthwise` for common windows, which loads each input once for all taps of a line.
/// In line i, position j is at input[offsets[i] + j * step] and tap t has weights at
/// weights[weight_offsets[i] + t * tap_stride]. Tap t of pixel p reads position p * stride + t.
struct Sweep {
  const float *input, *weights;
  const Index *offsets, *weight_offsets;
  Index lines, taps, stride, step, tap_stride, pixels, channels;
  /// The positions that exist. It starts below `taps`.
  Range inside;
  /// Whether the weights and the bias are one vector, which serves all channels.
  bool is_uniform = false;
};
/// There must also be at least a vector of channels, or 8 of them for three taps.
constexpr bool can_sweep(Index taps, Index stride) {
  return (taps == 3 || taps == 5 || taps == 7) && stride <= 2;
}
void sweep(const Sweep& sweep, const Destination& to);

// winograd.cpp: F(m x m, 3 x 3) for m = 2 or 4, on patches of (m + 2) x (m + 2) pixels.

/// Row `i` of the matrix that transforms three taps.
std::array<double, 3> winograd_filter(int m, int i);
/// Sums of squares over all channels.
struct Energies {
  float patch, least_probe;
};
struct WinogradPatch {
  /// Each pixel's channels start `shift` elements after its pointer. There is at least a vector of them.
  std::array<const float*, 36> pixels;
  std::array<const float*, 4> probes;
  Index shift, channels;
};
/// Writes position i of the transformed patch to to[i * stride].
Energies winograd_input(int m, const WinogradPatch& patch, float* to, Index stride);

/// The products for a row of tiles: position i of tile t starts at data[i * stride + t * tile_stride].
struct WinogradProducts {
  const float* data;
  Index stride, tile_stride;
  /// How much of the tiles lies inside the picture.
  Index lines, pixels, columns;
};
/// There is a destination for each line.
void winograd_output(int m, const WinogradProducts& products, const Destination* to);

// elementwise.cpp

/// Computes `count` results from as many elements of each operand. The results overlap no operand.
using Loop = void (*)(void* results, const void* const* operands, Index count);
constexpr std::size_t kMostOperands = 5;

/// A function of F32 that has a vector form. Its text is in prefix notation, such as "Mul $0 Sigmoid $0",
/// where $i is operand i, and #i an operand that is a constant and not NaN.
struct Formula {
  std::string_view text;
  Loop loop;
};
/// Longer ones come before their parts.
std::span<const Formula> formulas();

// copy.cpp

/// Element (i, j) is at `data` plus i * row + j * column elements.
struct Strided {
  void* data;
  Index row, column;
};
/// Copies rows x columns elements of `size` bytes.
void copy(Strided to, Strided from, Index rows, Index columns, std::size_t size);
inline void clear(float* to, Index stride, Index rows, Index columns) {
  float zero = 0;
  copy({to, stride, 1}, {&zero, 0, 0}, rows, columns, sizeof(float));
}

// rows.cpp

/// Rows of scale * data + bias.
struct Scores {
  const float* data;
  Index stride, rows, columns;
  float scale = 1;
  const float* bias = nullptr;
  Index bias_stride = 0;
};
/// Of each row. The destination only stores, and may be the scores' own place.
void softmax(const Scores& scores, const Destination& to);
/// In place, down each column of a dense matrix.
void column_softmax(float* x, Index rows, Index columns);
void log_softmax(float* to, const float* x, Index count);
float fold_row(Fold fold, const float* x, Index count);
/// Folds `rows` rows of `count` into one.
void fold_rows(Fold fold, float* to, const float* x, Index stride, Index rows, Index count);
/// The first row in each column that holds what is wanted, or NaN. There are at most 2^24 rows.
void find_in_columns(float* to, const float* x, Index stride, Index rows, Index count, const float* wanted);
/// The sum of (x - mean)^2.
float squares(const float* x, Index count, float mean);
/// The same for each column, about its own mean.
void column_squares(float* to, const float* x, Index stride, Index rows, Index count, const float* means);
/// to = (x - mean) * scale
void standardize(float* to, const float* x, Index count, float mean, float scale);
void standardize_columns(float* to, const float* x, Index count, const float* means, const float* scales);
/// to[i] = sum over t of weights[t] * x[offsets[t] + i]
void blend(float* to, const float* x, const Index* offsets, const float* weights, Index terms, Index count);

}  // namespace tempra::cpu::simd
