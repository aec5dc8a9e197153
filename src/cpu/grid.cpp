#include "cpu/grid.h"

#include "core/error.h"
#include "cpu/simd/simd.h"

namespace tempra::cpu {
namespace {

/// Calls `f(part)` for the parts of a block that have one stride along each side.
template <class F>
void for_each_run(const Grid& grid, const Block& block, const F& f) {
  for (Range rows = block.rows; rows.size() > 0;) {
    const Range row_run = grid.rows.first_run(rows);
    for (Range columns = block.columns; columns.size() > 0;) {
      const Range column_run = grid.columns.first_run(columns);
      f(Block{row_run, column_run});
      columns.first = column_run.last;
    }
    rows.first = row_run.last;
  }
}

simd::Strided in_buffer(const Grid& grid, const Call& call, const Block& part) {
  return {grid.at<std::byte>(call, part.rows.first, part.columns.first), grid.rows.inner().stride,
          grid.columns.inner().stride};
}

simd::Strided in_rows(const void* rows, Index stride, Index element_size, const Block& block,
                      const Block& part) {
  const Index place =
      (part.rows.first - block.rows.first) * stride + part.columns.first - block.columns.first;
  return {static_cast<std::byte*>(const_cast<void*>(rows)) + place * element_size, stride, 1};
}

void read_iota(const Grid& grid, const Block& block, Index* to, Index stride) {
  for (Index row = block.rows.first; row < block.rows.last; ++row, to += stride) {
    grid.columns.offsets(block.columns, to);
    const Index start = grid.offset + grid.rows.offset(row);
    for (Index i = 0; i < block.columns.size(); ++i) to[i] += start;
  }
}

}  // namespace

Axes::Axes(const plan::View& view, std::size_t first, std::size_t last) {
  for (std::size_t i = first; i < last; ++i) append({view.shape[i].value(), view.strides[i].value()});
}

Axes& Axes::append(Axis axis) {
  if (axis.length == 1) return *this;
  if (axis.length == 0 || count() == 0) {
    outer_.clear();
    inner_ = {0, 1};
  } else if (inner_.length == 1 || inner_.stride == axis.length * axis.stride) {
    inner_ = {inner_.length * axis.length, axis.stride};
  } else {
    outer_.push_back(inner_);
    inner_ = axis;
  }
  return *this;
}

Index Axes::count() const {
  Index count = inner_.length;
  for (const Axis& axis : outer_) count *= axis.length;
  return count;
}

Index Axes::outer_offset(Index position) const {
  Index offset = position % inner_.length * inner_.stride;
  position /= inner_.length;
  for (std::size_t i = outer_.size() - 1; i > 0; --i) {
    offset += position % outer_[i].length * outer_[i].stride;
    position /= outer_[i].length;
  }
  return offset + position * outer_[0].stride;
}

void Axes::offsets(Range positions, Index* to) const {
  const Index stride = inner_.stride;
  while (positions.size() > 0) {
    const Range run = first_run(positions);
    for (Index i = 0, place = offset(run.first); i < run.size(); ++i, place += stride) *to++ = place;
    positions.first = run.last;
  }
}

Grid Grid::of(const plan::Access& access, std::size_t column_axes) {
  const plan::View& view = access.view;
  const std::size_t rank = view.shape.size(), split = rank - std::min(column_axes, rank);
  return {access.buffer, static_cast<Index>(size_of(access.type.dtype)), view.offset.value(),
          Axes(view, 0, split), Axes(view, split, rank)};
}

Grid Grid::factored(const plan::Access& access, const Dims& counts) {
  const auto parts = access.view.factored(counts);
  ensure(parts.has_value(), "a view does not split into a kernel's rows and columns");
  Grid grid{access.buffer, static_cast<Index>(size_of(access.type.dtype)), access.view.offset.value()};
  for (std::size_t i = 0; i < parts->size(); ++i) {
    const plan::View& part = (*parts)[i];
    for (std::size_t axis = 0; axis < part.shape.size(); ++axis) {
      (i == 1 ? grid.columns : grid.rows).append({part.shape[axis].value(), part.strides[axis].value()});
    }
  }
  return grid;
}

bool Grid::is_plain(const Call& call, const Block& block) const {
  return call.buffers[buffer] != nullptr && (columns.inner().stride == 1 || block.columns.size() == 1) &&
         columns.first_run(block.columns).last == block.columns.last &&
         rows.first_run(block.rows).last == block.rows.last;
}

bool Grid::is_dense(const Call& call, const Block& block) const {
  return (block.rows.size() == 1 || rows.inner().stride == block.columns.size()) && is_plain(call, block);
}

void Grid::read(const Call& call, const Block& block, void* to, Index stride) const {
  if (call.buffers[buffer] == nullptr) return read_iota(*this, block, static_cast<Index*>(to), stride);
  for_each_run(*this, block, [&](const Block& part) {
    simd::copy(in_rows(to, stride, element_size, block, part), in_buffer(*this, call, part), part.rows.size(),
               part.columns.size(), element_size);
  });
}

void Grid::write(const Call& call, const Block& block, const void* from, Index stride) const {
  for_each_run(*this, block, [&](const Block& part) {
    simd::copy(in_buffer(*this, call, part), in_rows(from, stride, element_size, block, part),
               part.rows.size(), part.columns.size(), element_size);
  });
}

}  // namespace tempra::cpu
