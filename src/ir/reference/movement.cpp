#include "ir/reference/support.h"

namespace tempra::ir::reference {
namespace {

/// Copies the last two axes in square tiles, so that a transposition uses all of each cache line.
template <class T>
void copy_strided(T* to, const T* from, Shape shape, Shape strides) {
  constexpr Index kTile = 32;
  const std::size_t rank = shape.size() - 2;
  const Index rows = shape[rank], columns = shape[rank + 1];
  const Index row_stride = strides[rank], stride = strides[rank + 1];
  const Index width = stride > 1 ? kTile : columns;
  shape.resize(rank);
  Odometer plane(shape, std::move(strides));
  for (Index planes = element_count(shape); planes > 0; --planes, plane.advance(), to += rows * columns) {
    for (Index top = 0; top < rows; top += kTile) {
      for (Index left = 0; left < columns; left += width) {
        const Index right = std::min(left + width, columns);
        for (Index row = top; row < std::min(top + kTile, rows); ++row) {
          const T* line = from + plane.offset() + row * row_stride;
          for (Index column = left; column < right; ++column)
            to[row * columns + column] = line[column * stride];
        }
      }
    }
  }
}

/// The tensor of `shape` whose element at a position is that of x at `offset` + position . `strides`.
Tensor strided(const Tensor& x, const Shape& shape, const Shape& strides, Index offset = 0) {
  Tensor y(x.dtype(), shape);
  if (y.size() == 0) return y;
  Shape lengths{1, 1}, steps{0, 0};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (steps.back() == strides[axis] * shape[axis]) {
      lengths.back() *= shape[axis];
      steps.back() = strides[axis];
    } else {
      lengths.push_back(shape[axis]);
      steps.push_back(strides[axis]);
    }
  }
  const auto copy = [&]<class T>(T) {
    copy_strided(elements<T>(y), elements<T>(x) + offset, lengths, steps);
  };
  switch (size_of(x.dtype())) {
    case 1: copy(std::uint8_t{}); break;
    case 2: copy(std::uint16_t{}); break;
    case 4: copy(std::uint32_t{}); break;
    default: copy(std::uint64_t{});
  }
  return y;
}

Index checked_index(Index index, Index length) {
  if (index < -length || index >= length) {
    fail("the index {} is out of range for an axis of length {}", index, length);
  }
  return index < 0 ? index + length : index;
}

}  // namespace

Tensor run(const Transpose& op, const Tensors& in, const Shape& shape) {
  const Shape before = strides_of(in[0].shape());
  Shape strides;
  for (const int axis : op.order) strides.push_back(before[axis]);
  return strided(in[0], shape, strides);
}

Tensor run(const Broadcast& /*op*/, const Tensors& in, const Shape& shape) {
  const Shape& from = in[0].shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (from[axis] != 1 && from[axis] != shape[axis]) {
      fail("the shape {} does not broadcast to {}", tempra::to_string(from), tempra::to_string(shape));
    }
  }
  return strided(in[0], shape, strides_of(from));
}

Tensor run(const Slice& op, const Tensors& in, const Shape& shape, const Sizes& sizes) {
  if (element_count(shape) == 0) return {in[0].dtype(), shape};
  Shape strides = strides_of(in[0].shape());
  Index offset = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Index step = shape[axis] == 1 ? 0 : op.steps[axis];
    const Index first = op.starts[axis].evaluate(sizes), last = first + (shape[axis] - 1) * step;
    ensure(std::min(first, last) >= 0 && std::max(first, last) < in[0].shape()[axis],
           "a slice is out of range");
    offset += first * strides[axis];
    strides[axis] *= step;
  }
  return strided(in[0], shape, strides, offset);
}

Tensor run(const Concat& op, const Tensors& in, const Shape& shape) {
  Tensor y(in[0].dtype(), shape);
  if (y.size() == 0) return y;
  const Index outer = Around(shape, op.axis).outer;
  std::byte* to = elements<std::byte>(y);
  for (Index i = 0; i < outer; ++i) {
    for (const Tensor& part : in) {
      const std::size_t bytes = part.byte_size() / outer;
      to = std::copy_n(elements<std::byte>(part) + i * bytes, bytes, to);
    }
  }
  return y;
}

Tensor run(const Gather& op, const Tensors& in, const Shape& shape) {
  Tensor y(in[0].dtype(), shape);
  if (y.size() == 0) return y;
  const Around data(in[0].shape(), op.axis);
  const std::size_t bytes = data.inner * size_of(y.dtype());
  std::byte* to = elements<std::byte>(y);
  for (Index i = 0; i < data.outer; ++i) {
    for (const Index index : in[1].values<Index>()) {
      const Index row = i * data.length + checked_index(index, data.length);
      to = std::copy_n(elements<std::byte>(in[0]) + row * bytes, bytes, to);
    }
  }
  return y;
}

Tensor run(const Scatter& op, const Tensors& in, const Shape& shape) {
  const Around data(shape, 0);
  const std::span<const Index> indices = in[1].values<const Index>();
  Tensor y(in[0].dtype(), shape);
  std::copy_n(elements<std::byte>(in[0]), y.byte_size(), elements<std::byte>(y));
  dispatch(y.dtype(), [&]<class T>(T) {
    const T* update = elements<T>(in[2]);
    for (const Index index : indices) {
      T* row = elements<T>(y) + checked_index(index, data.length) * data.inner;
      for (Index i = 0; i < data.inner; ++i)
        row[i] = T(combined<Arithmetic<T>>(op.combine, row[i], *update++));
    }
  });
  return y;
}

}  // namespace tempra::ir::reference
