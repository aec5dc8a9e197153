#include "support/layers.h"

#include <cmath>

namespace tempra::test {
namespace {

std::pair<ir::Sliding, Dims> slide(Value x, Taps taps) {
  const std::size_t axes = x.rank() - 2;
  const std::int64_t reach = (taps.size - 1) * taps.dilation, pad = taps.pad < 0 ? reach / 2 : taps.pad;
  const std::int64_t both_sides = taps.pad < 0 ? reach : 2 * pad;
  Dims lengths;
  for (int axis = 1; axis < x.rank() - 1; ++axis)
    lengths.push_back(floor_div(x.dim(axis) + (both_sides - reach - 1), taps.stride) + 1);
  return {{Shape(axes, taps.size), Shape(axes, taps.stride), Shape(axes, taps.dilation), Dims(axes, pad)},
          lengths};
}

Value layer_norm(Case& c, Value x) {
  const Value centered = x - mean(x, {-1});
  const Shape row{x.dim(-1).value()};
  const Value scale = c.weights(row, 1, x.dtype());
  return centered / sqrt(mean(pow(centered, 2), {-1}) + 1e-5) * scale + c.weights(row, 1, x.dtype());
}

}  // namespace

Value convolve(Case& c, Value x, std::int64_t outputs, Taps taps, std::int64_t groups) {
  const auto [sliding, lengths] = slide(x, taps);
  Shape shape = sliding.taps;
  shape.insert(shape.begin(), x.dim(-1).value() / groups);
  const std::int64_t terms = product(to_dims(shape)).value();
  shape.insert(shape.begin(), outputs);
  return conv(x, move_axis(c.weights(shape, terms, x.dtype()), 1, -1), sliding, groups, lengths);
}

Value pool(Value x, ir::Combine combine, Taps taps) {
  const auto [sliding, lengths] = slide(x, taps);
  return window(x, combine, sliding, lengths);
}

Value conv_layer(Case& c, Value x, std::int64_t outputs, Taps taps, std::int64_t groups) {
  const Value y = convolve(c, move_axis(x, 1, -1), outputs, taps, groups);
  return move_axis(y + c.weights({outputs}, 16, x.dtype()), -1, 1);
}

Value pool_layer(Value x, ir::Combine combine, Taps taps) {
  return move_axis(pool(move_axis(x, 1, -1), combine, taps), -1, 1);
}

Value linear(Case& c, Value x, std::int64_t outputs) {
  const std::int64_t inputs = x.dim(-1).value();
  const Value y = matmul(x, transpose(c.weights({outputs, inputs}, inputs, x.dtype()), {1, 0}));
  return y + c.weights({outputs}, 16, x.dtype());
}

Value relu(Value x) { return maximum(x, 0); }
Value gelu(Value x) { return x * (erf(x / std::sqrt(2.0)) + 1) * 0.5; }

Value mean(Value x, const std::vector<int>& axes) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.dim(axis);
  return reduce(x, ir::Combine::Sum, axes) / cast(x.builder().dim(count), x.dtype());
}

Value pixel_shuffle(Value x, std::int64_t factor) {
  const Dim &n = x.dim(0), &h = x.dim(2), &w = x.dim(3), channels = x.dim(1).value() / (factor * factor);
  const Value blocks = transpose(reshape(x, {n, channels, factor, factor, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, channels, h * factor, w * factor});
}

Value channel_shuffle(Value x, std::int64_t groups) {
  const Value split = reshape(x, {x.dim(0), groups, x.dim(1).value() / groups, x.dim(2), x.dim(3)});
  return reshape(transpose(split, {0, 2, 1, 3, 4}), x.shape());
}

Value espcn(Case& c, Value x) {
  x = relu(conv_layer(c, x, 64, {5}));
  x = relu(conv_layer(c, x, 64));
  x = relu(conv_layer(c, x, 32));
  return pixel_shuffle(conv_layer(c, x, 9), 3);
}

Value bottleneck(Case& c, Value x, std::int64_t width, std::int64_t stride) {
  Value y = relu(conv_layer(c, x, width, {1}));
  y = relu(conv_layer(c, y, width, {3, stride}));
  y = conv_layer(c, y, 4 * width, {1});
  return relu(y + (y.shape() == x.shape() ? x : conv_layer(c, x, 4 * width, {1, stride})));
}

Value encoder_block(Case& c, Value x, std::int64_t heads, Value mask) {
  const std::int64_t width = x.dim(2).value(), head = width / heads;
  const auto project = [&](const std::vector<int>& order) {
    return transpose(reshape(linear(c, x, width), {x.dim(0), x.dim(1), heads, head}), order);
  };
  const Value q = project({0, 2, 1, 3}), k = project({0, 2, 3, 1}), v = project({0, 2, 1, 3});
  const Value scores = matmul(q, k) / std::sqrt(head);
  const Value mixed = matmul(softmax(mask ? scores + mask : scores, -1), v);
  const Value y = layer_norm(c, x + linear(c, reshape(transpose(mixed, {0, 2, 1, 3}), x.shape()), width));
  return layer_norm(c, y + linear(c, gelu(linear(c, y, 2 * width)), width));
}

}  // namespace tempra::test
