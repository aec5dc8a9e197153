#include "core/interrupt.h"
#include "ir/reference/support.h"

namespace tempra::ir::reference {
namespace {

/// Calls `f(to, tap, from)` for each pixel of the result, and each of its taps that falls on an input pixel.
void for_each_tap(const Sliding& sliding, const Shape& input, const Shape& result, const Sizes& sizes,
                  const std::function<void(Index, Index, Index)>& f) {
  if (element_count(result) == 0) return;
  const Shape pads = evaluate(sliding.pads, sizes), pixels(result.begin(), result.end() - 1);
  const Index pixel_count = element_count(pixels), tap_count = element_count(sliding.taps);
  Odometer pixel(pixels), tap(sliding.taps);
  for (Index to = 0; to < pixel_count; ++to, pixel.advance()) {
    check_interrupt();
    for (Index t = 0; t < tap_count; ++t, tap.advance()) {
      Index from = pixel[0];
      bool inside = true;
      for (std::size_t i = 0; inside && i < pads.size(); ++i) {
        const Index position = pixel[i + 1] * sliding.strides[i] + tap[i] * sliding.dilations[i] - pads[i];
        inside = position >= 0 && position < input[i + 1];
        from = from * input[i + 1] + position;
      }
      if (inside) f(to, t, from);
    }
  }
}

Tensor resample_axis(const Tensor& x, int axis, const Tensor& positions, const Tensor& weights) {
  const Around from(x.shape(), axis);
  const Index length = positions.shape()[0], taps = positions.shape()[1];
  Shape shape = x.shape();
  shape[axis] = length;
  Tensor result = filled(shape, 0.0);
  for (Index row = 0; row < from.outer * length; ++row) {
    double* y = elements<double>(result) + row * from.inner;
    for (Index tap = row % length * taps; tap < (row % length + 1) * taps; ++tap) {
      const Index position = elements<Index>(positions)[tap];
      ensure(position >= 0 && position < from.length, "Resample reads out of range");
      const double* line = elements<double>(x) + (row / length * from.length + position) * from.inner;
      for (Index i = 0; i < from.inner; ++i) y[i] += elements<double>(weights)[tap] * line[i];
    }
  }
  return result;
}

template <class T>
bool overlap_exceeds(const T* a, const T* b, T threshold) {
  const T height = std::min(a[2], b[2]) - std::max(a[0], b[0]),
          width = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (height <= 0 || width <= 0) return false;
  const T both = height * width;
  return both / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both) > threshold;
}

/// Works in the boxes' own precision, in which an overlap may equal the threshold.
template <class T>
Tensor suppress(const Tensors& in, const Shape& shape) {
  const Tensor boxes = convert(in[0], dtype_of<T>());
  const auto threshold = static_cast<T>(to_doubles(in[2])[0]);
  const Index limit = *elements<Index>(in[3]), length = shape[1];
  Tensor result = filled(shape, false);
  for (Index problem = 0; problem < shape[0]; ++problem) {
    const Index first = problem * length, last = first + std::min(elements<Index>(in[1])[problem], length);
    std::vector<const T*> kept;
    for (Index i = first; i < last && std::ssize(kept) < limit; ++i) {
      const T* box = elements<T>(boxes) + 4 * i;
      const auto covers = [&](const T* other) { return overlap_exceeds(box, other, threshold); };
      if (std::any_of(kept.begin(), kept.end(), covers)) continue;
      kept.push_back(box);
      elements<bool>(result)[i] = true;
    }
  }
  return result;
}

}  // namespace

Tensor run(const Window& op, const Tensors& in, const Shape& shape, const Sizes& sizes) {
  const DType type = in[0].dtype();
  return dispatch_wide(type, [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>()), result = filled(shape, identity<T>(op.combine, type));
    const Index channels = shape.back();
    for_each_tap(op.sliding, wide.shape(), shape, sizes, [&](Index to, Index /*tap*/, Index from) {
      const T* x = elements<T>(wide) + from * channels;
      T* y = elements<T>(result) + to * channels;
      for (Index c = 0; c < channels; ++c) y[c] = combined(op.combine, y[c], x[c]);
    });
    return convert(result, type);
  });
}

Tensor run(const Conv& op, const Tensors& in, const Shape& shape, const Sizes& sizes) {
  return dispatch_wide(in[0].dtype(), [&]<class T>(T) {
    const Tensor wide = convert(in[0], dtype_of<T>()), weights = convert(in[1], dtype_of<T>());
    const Tensor result = filled(shape, T{0});
    const Index outputs = shape.back(), depth = weights.shape().back(), taps = element_count(op.sliding.taps);
    for_each_tap(op.sliding, wide.shape(), shape, sizes, [&](Index to, Index tap, Index from) {
      T* y = elements<T>(result) + to * outputs;
      for (Index output = 0; output < outputs; ++output) {
        const T* x = elements<T>(wide) + (from * op.groups + output / (outputs / op.groups)) * depth;
        const T* w = elements<T>(weights) + (output * taps + tap) * depth;
        T sum = y[output];
        for (Index c = 0; c < depth; ++c) sum = scalar::add(sum, scalar::mul(x[c], w[c]));
        y[output] = sum;
      }
    });
    return convert(result, in[0].dtype());
  });
}

Tensor run(const Resample& op, const Tensors& in, const Shape& /*shape*/) {
  Tensor x = convert(in[0], DType::F64);
  for (std::size_t i = 0; i < op.axes.size(); ++i) {
    x = resample_axis(x, op.axes[i], in[1 + 2 * i], convert(in[2 + 2 * i], DType::F64));
  }
  return convert(x, in[0].dtype());
}

Tensor run(const Suppress& /*op*/, const Tensors& in, const Shape& shape) {
  return in[0].dtype() == DType::F64 ? suppress<double>(in, shape) : suppress<float>(in, shape);
}

}  // namespace tempra::ir::reference
