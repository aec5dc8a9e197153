#include "core/interrupt.h"
#include "ir/reference/support.h"

namespace tempra::ir::reference {
namespace {

Tensor with_last_axes_swapped(const Tensor& x) {
  Shape shape = x.shape();
  const std::size_t last = shape.size() - 1;
  std::vector<int> order(shape.size());
  std::ranges::iota(order, 0);
  std::swap(order[last - 1], order[last]);
  std::swap(shape[last - 1], shape[last]);
  return run(Transpose{order}, {x}, shape);
}

/// Element `index` along `axis`, without that axis.
Tensor take(const Tensor& x, int axis, Index index) {
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return run(Gather{axis}, {x, filled({}, index)}, shape);
}

/// The states after one stage, given the slices of x[t].
Tensors run_stage(const Recurrent::Stage& stage, const Tensor& weights, Tensors arguments,
                  const Tensors& states) {
  const Tensor& source = states[stage.source];
  for (Index gate = 0; gate < weights.shape()[0]; ++gate) {
    arguments.push_back(run(MatMul{}, {source, take(weights, 0, gate)}, source.shape()));
  }
  arguments.append_range(states);
  return map(stage.update, arguments, source.shape());
}

}  // namespace

Tensor run(const MatMul& /*op*/, const Tensors& in, const Shape& shape) {
  return dispatch_wide(in[0].dtype(), [&]<class T>(T) {
    const Tensor left = convert(in[0], dtype_of<T>()), right = convert(in[1], dtype_of<T>());
    const Tensor result = filled(shape, T{0});
    const Index m = shape[shape.size() - 2], n = shape.back(), depth = left.shape().back();
    const Index batch_stride = right.shape().size() == 2 ? 0 : depth * n;
    for (Index row = 0; row * n < result.size(); ++row) {
      check_interrupt();
      const T* a = elements<T>(left) + row * depth;
      const T* b = elements<T>(right) + row / m * batch_stride;
      T* y = elements<T>(result) + row * n;
      for (Index k = 0; k < depth; ++k, b += n) {
        const T factor = a[k];
        for (Index j = 0; j < n; ++j) y[j] = scalar::add(y[j], scalar::mul(factor, b[j]));
      }
    }
    return convert(result, in[0].dtype());
  });
}

Tensor run(const Attention& op, const Tensors& in, const Shape& shape) {
  const Tensor keys = with_last_axes_swapped(in[1]);
  Shape pairs = shape;
  pairs.back() = keys.shape().back();
  const Tensor scores = run(MatMul{}, {convert(in[0], DType::F64), keys}, pairs);
  const Tensor bias = in.size() > 3 ? convert(in[3], DType::F64) : filled(pairs, 0.0);
  double* score = elements<double>(scores);
  for (Index i = 0; i < scores.size(); ++i) score[i] = op.scale * score[i] + elements<double>(bias)[i];
  return convert(run(MatMul{}, {run(Softmax{}, {scores}, pairs), in[2]}, shape), in[0].dtype());
}

Tensors run(const Recurrent& op, const Tensors& in, const Shape& shape) {
  Tensors states, weights, history;
  for (Index i = 0; i < in[1].shape()[0]; ++i) states.push_back(take(in[1], 0, i));
  for (std::size_t i = 0; i < op.stages.size(); ++i) weights.push_back(with_last_axes_swapped(in[2 + i]));
  for (Index time = 0; time < shape[0]; ++time) {
    const Tensor now = take(in[0], 0, time);
    Tensors slices;
    for (Index i = 0; i < now.shape()[1]; ++i) slices.push_back(take(now, 1, i));
    for (std::size_t i = 0; i < op.stages.size(); ++i)
      states = run_stage(op.stages[i], weights[i], slices, states);
    history.push_back(states[0]);
  }
  return {history.empty() ? Tensor(in[1].dtype(), shape) : run(Concat{0}, history, shape),
          run(Concat{0}, states, in[1].shape())};
}

}  // namespace tempra::ir::reference
