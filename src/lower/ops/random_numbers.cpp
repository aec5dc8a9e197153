#include <cmath>
#include <numbers>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// Numbers from [0, 1), each a hash of its position and the node's key. `draw` tells a node's draws apart.
Value uniform(Node& n, const Dims& shape, DType type, int draw = 0) {
  if (!is_float(type)) fail("the element type must be a floating-point one, not {}", name_of(type));
  Builder& builder = n.builder();
  const Value counter = cast(builder.iota(product(shape)), DType::U64) * 2 + draw;
  const Value bits = hashed(hashed(counter) ^ n.random_key());
  const int digits = type == DType::F64 ? 53 : type == DType::F32 ? 24 : type == DType::F16 ? 11 : 8;
  const Value whole = cast(bits >> (64 - digits), type == DType::F64 ? type : DType::F32);
  return reshape(whole * std::ldexp(1, -digits), shape);
}

Value random_uniform(Node& n, const Dims& shape, DType type) {
  const double low = n.attr("low", 0.0F), high = n.attr("high", 1.0F);
  return cast(low + uniform(n, shape, type) * (high - low), type);
}

/// By Box and Muller's transform.
Value random_normal(Node& n, const Dims& shape, DType type) {
  const DType wide = is_half(type) ? DType::F32 : type;
  const Value radius = sqrt(-2 * log(1 - uniform(n, shape, wide, 0)));
  const Value standard = radius * cos(2 * std::numbers::pi * uniform(n, shape, wide, 1));
  return cast(n.attr("mean", 0.0F) + n.attr("scale", 1.0F) * standard, type);
}

template <Value (*kDraw)(Node&, const Dims&, DType)>
Value of_shape(Node& n) {
  return kDraw(n, to_dims(n.attr<Ints>("shape")), n.dtype("dtype", DType::F32));
}

template <Value (*kDraw)(Node&, const Dims&, DType)>
Value like_input(Node& n) {
  return kDraw(n, n.input(0).shape(), n.dtype("dtype", n.input(0).dtype()));
}

Value bernoulli(Node& n) {
  const Value chance = widened(n.input(0));
  return cast(uniform(n, chance.shape(), chance.dtype()) < chance, n.dtype("dtype", n.input(0).dtype()));
}

/// The largest logit after adding Gumbel noise falls on each class with its softmax probability.
Value multinomial(Node& n) {
  const Value logits = unsqueeze(widened(n.input(0, 2)), 1);
  const Dims shape{logits.dim(0), positive(n.attr("sample_size", 1), "sample_size"), logits.dim(2)};
  n.builder().require_at_least(shape[2], 1, "there are no classes to draw from");
  const Value noisy = logits - log(-log(uniform(n, shape, logits.dtype())));
  return cast(squeeze(arg_reduce(noisy, 2, true), {2}), n.dtype("dtype", DType::I32));
}

}  // namespace

Family random_numbers() {
  using enum Mode;
  return {"Random numbers",
          {
              {"Bernoulli", bernoulli, Random},
              {"Multinomial", multinomial, Random},
              {"RandomNormal", of_shape<random_normal>, Random},
              {"RandomNormalLike", like_input<random_normal>, Random},
              {"RandomUniform", of_shape<random_uniform>, Random},
              {"RandomUniformLike", like_input<random_uniform>, Random},
          }};
}

}  // namespace tempra::lower
