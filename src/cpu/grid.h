#pragma once

#include <vector>

#include "cpu/team.h"
#include "plan/schedule.h"

// Kernels see every tensor as a matrix, and work on blocks of it.
namespace tempra::cpu {

struct Axis {
  Index length, stride;
};

/// Numbers the positions of some axes in row-major order, and knows where each lies.
class Axes {
 public:
  /// One position.
  Axes() = default;
  /// The axes of a view without symbols, from `first` up to, but without, `last`.
  Axes(const plan::View& view, std::size_t first, std::size_t last);

  /// Adds an innermost axis, merged into the one before if strides allow.
  Axes& append(Axis axis);

  Index count() const;
  Axis inner() const { return inner_; }
  bool is_single() const { return outer_.empty(); }
  /// Whether all positions lie at one place.
  bool is_repeated() const { return is_single() && (inner_.stride == 0 || inner_.length == 1); }
  bool is_contiguous() const { return is_single() && (inner_.stride == 1 || inner_.length == 1); }

  Index offset(Index position) const {
    return is_single() ? position * inner_.stride : outer_offset(position);
  }
  void offsets(Range positions, Index* to) const;
  /// The first positions of `range` that are evenly spaced.
  Range first_run(Range range) const {
    if (is_single()) return range;
    return {range.first, std::min(range.last, round_up(range.first + 1, inner_.length))};
  }

 private:
  Index outer_offset(Index position) const;

  std::vector<Axis> outer_;
  Axis inner_{1, 1};
};

struct Block {
  Range rows, columns;
};

/// An access as a matrix: an element's place is the sum of its row's and its column's.
struct Grid {
  int buffer = 0;
  Index element_size = sizeof(float), offset = 0;
  Axes rows, columns;

  /// The last `column_axes` axes of the view make the columns.
  static Grid of(const plan::Access& access, std::size_t column_axes = 1);
  /// The view must factor into groups of axes with these counts. The second makes the columns, and the others
  /// the rows.
  static Grid factored(const plan::Access& access, const Dims& counts);

  template <class T = float>
  T* at(const Call& call, Index row = 0, Index column = 0) const {
    const Index place = offset + rows.offset(row) + columns.offset(column);
    return reinterpret_cast<T*>(static_cast<std::byte*>(call.buffers[buffer]) + place * element_size);
  }

  /// Whether the block lies in memory as contiguous rows, `rows.inner().stride` apart.
  bool is_plain(const Call& call, const Block& block) const;
  /// Whether those rows also follow each other.
  bool is_dense(const Call& call, const Block& block) const;

  /// These copy a block to and from rows that are `stride` elements apart.
  void read(const Call& call, const Block& block, void* to, Index stride) const;
  void write(const Call& call, const Block& block, const void* from, Index stride) const;
};

}  // namespace tempra::cpu
