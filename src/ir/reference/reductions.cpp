#include <cmath>
#include <utility>

#include "ir/reference/support.h"

namespace tempra::ir::reference {
namespace {

/// The order of TopK, in which NaN is the largest.
template <class T>
bool below(T a, T b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

/// Calls `f(i, j)` for each element i of `shape`, with the element j of `reduced` that it falls into.
template <class F>
void for_each_reduced(const Shape& shape, const Shape& reduced, F f) {
  Odometer at(shape, strides_of(reduced));
  const Index size = element_count(shape);
  for (Index i = 0; i < size; ++i, at.advance()) f(i, at.offset());
}

}  // namespace

Tensor run(const Reduce& op, const Tensors& in, const Shape& shape) {
  const DType type = in[0].dtype();
  return dispatch_wide(type, [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>()), result = filled(shape, identity<T>(op.combine, type));
    const T* x = elements<T>(wide);
    T* y = elements<T>(result);
    for_each_reduced(wide.shape(), shape, [&](Index i, Index j) { y[j] = combined(op.combine, y[j], x[i]); });
    return convert(result, type);
  });
}

Tensor run(const ArgReduce& op, const Tensors& in, const Shape& shape) {
  return dispatch_wide(in[0].dtype(), [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>());
    const auto [outer, length, inner] = Around(wide.shape(), op.axis);
    Tensor result = filled(shape, Index{0});
    for (Index i = 0; i < outer * inner; ++i) {
      const T* x = elements<T>(wide) + i / inner * length * inner + i % inner;
      Index& best = elements<Index>(result)[i];
      for (Index j = 1; j < length && !std::isnan(x[best * inner]); ++j) {
        const T value = x[j * inner];
        if (std::isnan(value) || (op.largest ? value > x[best * inner] : value < x[best * inner])) best = j;
      }
    }
    return result;
  });
}

Tensor run(const Cumulate& op, const Tensors& in, const Shape& shape) {
  return dispatch_wide(in[0].dtype(), [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>()), result(wide.dtype(), shape);
    const Around along(shape, op.axis);
    const T* x = elements<T>(wide);
    T* y = elements<T>(result);
    for (Index i = 0; i < result.size(); ++i) {
      y[i] = i / along.inner % along.length == 0 ? x[i] : combined(op.combine, y[i - along.inner], x[i]);
    }
    return convert(result, in[0].dtype());
  });
}

Tensors run(const TopK& op, const Tensors& in, const Shape& shape) {
  const Index length = in[0].shape().back(), k = shape.back();
  ensure(k <= length, "TopK takes more elements than there are");
  const Tensor positions(DType::I64, shape);
  const Tensor values = dispatch_wide(in[0].dtype(), [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>()), result(wide.dtype(), shape);
    std::vector<Index> order(length);
    for (Index first = 0; first < result.size(); first += k) {
      const T* x = elements<T>(wide) + first / k * length;
      std::ranges::iota(order, 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](Index a, Index b) { return op.largest ? below(x[b], x[a]) : below(x[a], x[b]); });
      for (Index i = 0; i < k; ++i) {
        elements<Index>(positions)[first + i] = order[i];
        elements<T>(result)[first + i] = x[order[i]];
      }
    }
    return convert(result, in[0].dtype());
  });
  return {values, positions};
}

Tensor run(const Softmax& op, const Tensors& in, const Shape& shape) {
  const Tensor wide = convert(in[0], DType::F64), result(DType::F64, shape);
  const Index length = shape.back();
  for (Index first = 0; first < result.size(); first += length) {
    const double* x = elements<double>(wide) + first;
    double* y = elements<double>(result) + first;
    const double* peak = std::max_element(x, x + length);
    double rest = 0;  // The sum less the peak's own 1, which would swallow the small terms.
    for (Index i = 0; i < length; ++i) {
      y[i] = std::exp(x[i] - *peak);
      rest += x + i == peak ? y[i] - 1 : y[i];
    }
    for (Index i = 0; i < length; ++i) y[i] = op.log ? x[i] - *peak - std::log1p(rest) : y[i] / (1 + rest);
  }
  return convert(result, in[0].dtype());
}

Tensor run(const Normalize& op, const Tensors& in, const Shape& shape) {
  Shape reduced = shape;
  double count = 1;
  for (const int axis : op.axes) count *= std::exchange(reduced[axis], 1);
  const Tensor wide = convert(in[0], DType::F64), result(DType::F64, shape);
  const double* x = elements<double>(wide);
  double* y = elements<double>(result);

  std::vector<double> sums(element_count(reduced)), squares(sums.size());
  if (op.center) for_each_reduced(shape, reduced, [&](Index i, Index j) { sums[j] += x[i]; });
  for_each_reduced(shape, reduced, [&](Index i, Index j) {
    y[i] = x[i] - sums[j] / count;
    squares[j] += y[i] * y[i];
  });
  for_each_reduced(shape, reduced,
                   [&](Index i, Index j) { y[i] /= std::sqrt(squares[j] / count + op.epsilon); });
  return convert(result, in[0].dtype());
}

}  // namespace tempra::ir::reference
