#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/copy.cpp"
#include <hwy/foreach_target.h>

#include <cstring>
#include <utility>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

template <Index kSize>
void copy_elements(Strided to, Strided from, Index rows, Index columns) {
  const Index to_step = to.column * kSize, from_step = from.column * kSize;
  for (Index i = 0; i < rows; ++i) {
    char* y = static_cast<char*>(to.data) + i * to.row * kSize;
    const char* x = static_cast<const char*>(from.data) + i * from.row * kSize;
    for (Index j = 0; j < columns; ++j) std::memcpy(y + j * to_step, x + j * from_step, kSize);
  }
}

/// Copies rows of at least one vector of `d`. A column stride of 0 repeats each row's first word.
template <class D>
HWY_INLINE void copy_rows(D d, Strided to, Strided from, Index rows, Index columns) {
  constexpr Index kWidth = hn::MaxLanes(D());
  for (Index i = 0; i < rows; ++i) {
    float* y = static_cast<float*>(to.data) + i * to.row;
    const float* x = static_cast<const float*>(from.data) + i * from.row;
    const Index last = columns - kWidth;
    if (from.column == 0) {
      float word = 0;
      std::memcpy(&word, x, sizeof word);
      for (Index j = 0; j < last; j += kWidth) hn::StoreU(hn::Set(d, word), d, y + j);
      hn::StoreU(hn::Set(d, word), d, y + last);
    } else {
      for (Index j = 0; j < last; j += kWidth) hn::StoreU(hn::LoadU(d, x + j), d, y + j);
      hn::StoreU(hn::LoadU(d, x + last), d, y + last);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR
/// Four words from each of the rows 0, 4, 8, ... that the vector has room for.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* from, Index stride) {
  constexpr Index kWidth = hn::MaxLanes(D());
  if constexpr (kWidth == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_quads(half, from + kWidth / 2 * stride, stride),
                       load_quads(half, from, stride));
  }
}

/// Turns a vector's worth of rows of four words into four vectors.
template <class D>
HWY_INLINE void transpose_block(D d, float* to, Index to_stride, const float* from, Index stride) {
  const auto r0 = load_quads(d, from, stride), r1 = load_quads(d, from + stride, stride);
  const auto r2 = load_quads(d, from + 2 * stride, stride), r3 = load_quads(d, from + 3 * stride, stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2), low13 = hn::InterleaveLower(d, r1, r3);
  const auto high02 = hn::InterleaveUpper(d, r0, r2), high13 = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
}

/// For a source whose columns are contiguous. Blocks at the edges overlap their neighbours.
template <class D>
void transpose(D d, Strided to, Strided from, Index rows, Index columns) {
  constexpr Index kWidth = hn::MaxLanes(D());
  const auto block = [&](Index row, Index column) HWY_ATTR {
    const Index i = std::min(row, rows - 4), j = std::min(column, columns - kWidth);
    transpose_block(d, static_cast<float*>(to.data) + i * to.row + j, to.row,
                    static_cast<const float*>(from.data) + j * from.column + i, from.column);
  };
  // Lines that lie far apart may share a cache set, so that side is used up line by line.
  constexpr Index kStrip = 64;
  if (from.column > to.row) {
    for (Index first = 0; first < rows; first += kStrip) {
      for (Index j = 0; j < columns; j += kWidth) {
        for (Index i = first; i < std::min(rows, first + kStrip); i += 4) block(i, j);
      }
    }
  } else {
    for (Index first = 0; first < columns; first += kStrip) {
      for (Index i = 0; i < rows; i += 4) {
        for (Index j = first; j < std::min(columns, first + kStrip); j += kWidth) block(i, j);
      }
    }
  }
}

/// Between pixels of three words and three planes, either way. The last vector overlaps the one before it.
template <bool kToPlanes>
void regroup_triples(float* pixels, float* planes, Index stride, Index count) {
  for (Index next = 0; next < count; next += kLanes) {
    const Index i = std::min(next, count - kLanes);
    Tile<3, 1> three;
    if constexpr (kToPlanes) {
      hn::LoadInterleaved3(kFloats, pixels + 3 * i, three.at[0][0], three.at[1][0], three.at[2][0]);
      three.store(planes + i, stride);
    } else {
      three.load(planes + i, stride);
      hn::StoreInterleaved3(three.at[0][0], three.at[1][0], three.at[2][0], kFloats, pixels + 3 * i);
    }
  }
}

/// Returns false unless the copy is one of those.
bool copy_triples(Strided to, Strided from, Index rows, Index columns) {
  if (to.column != 1 || from.row != 1) return false;
  auto *y = static_cast<float*>(to.data), *x = static_cast<float*>(from.data);
  if (rows == 3 && from.column == 3 && columns >= kLanes) {
    regroup_triples<true>(x, y, to.row, columns);
  } else if (columns == 3 && to.row == 3 && rows >= kLanes) {
    regroup_triples<false>(y, x, from.column, rows);
  } else {
    return false;
  }
  return true;
}
#endif

/// Returns false if the strides have no vector form.
bool copy_words(Strided to, Strided from, Index rows, Index columns) {
#if HWY_TARGET != HWY_SCALAR
  if (copy_triples(to, from, rows, columns)) return true;
#endif
  if (to.column != 1 || columns < 4) return false;
  const hn::CappedTag<float, 4> four;
  if (from.column == 0 || from.column == 1) {
    columns >= kLanes ? copy_rows(kFloats, to, from, rows, columns)
                      : copy_rows(four, to, from, rows, columns);
    return true;
  }
#if HWY_TARGET != HWY_SCALAR
  if (from.row == 1 && rows >= 4) {
    const hn::CappedTag<float, 8> eight;
    columns >= 8 ? transpose(eight, to, from, rows, columns) : transpose(four, to, from, rows, columns);
    return true;
  }
#endif
  return false;
}

}  // namespace

void copy(Strided to, Strided from, Index rows, Index columns, std::size_t size) {
  const auto swap_axes = [&] {
    std::swap(rows, columns);
    std::swap(to.row, to.column);
    std::swap(from.row, from.column);
  };
  if (columns == 1 || (rows > 1 && to.row == 1)) swap_axes();
  if (to.row == columns * to.column && from.row == columns * from.column) columns *= std::exchange(rows, 1);
  if (size == sizeof(float) && copy_words(to, from, rows, columns)) return;

  const auto bytes = static_cast<Index>(size);
  if (to.column == 1 && from.column == 1 && columns * bytes >= 16) {
    for (Index i = 0; i < rows; ++i) {
      std::memcpy(static_cast<char*>(to.data) + i * to.row * bytes,
                  static_cast<const char*>(from.data) + i * from.row * bytes, columns * bytes);
    }
    return;
  }
  if (columns < 8 && rows > columns) swap_axes();
  switch (size) {
    case 1: return copy_elements<1>(to, from, rows, columns);
    case 2: return copy_elements<2>(to, from, rows, columns);
    case 4: return copy_elements<4>(to, from, rows, columns);
    default: return copy_elements<8>(to, from, rows, columns);
  }
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(copy);

void copy(Strided to, Strided from, Index rows, Index columns, std::size_t size) {
  if (rows > 0 && columns > 0) HWY_DYNAMIC_DISPATCH(copy)(to, from, rows, columns, size);
}

}  // namespace tempra::cpu::simd
#endif
