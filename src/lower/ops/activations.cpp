#include <cmath>
#include <numbers>

#include "lower/formulas.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value relu(Node& n) { return maximum(n.input(0), 0); }
Value leaky_relu(Node& n) { return formulas::leaky_relu(n.input(0), n.attr("alpha", 0.01F)); }
Value thresholded_relu(Node& n) { return formulas::thresholded_relu(n.input(0), n.attr("alpha", 1.0F)); }
Value elu(Node& n) { return formulas::elu(n.input(0), n.attr("alpha", 1.0F)); }
Value softplus(Node& n) { return formulas::softplus(n.input(0)); }
Value softsign(Node& n) { return formulas::softsign(n.input(0)); }
Value mish(Node& n) { return n.input(0) * tanh(softplus(n)); }
Value hard_swish(Node& n) { return n.input(0) * formulas::hard_sigmoid(n.input(0), 1.0F / 6, 0.5F); }

Value hard_sigmoid(Node& n) {
  return formulas::hard_sigmoid(n.input(0), n.attr("alpha", 0.2F), n.attr("beta", 0.5F));
}

Value prelu(Node& n) {
  const Value x = n.input(0), slope = n.input(1);
  const bool by_channel = n.opset() < 7 && slope.rank() == 1 && x.rank() > 1;
  return formulas::leaky_relu(x, by_channel ? along(slope, 1, x.rank()) : slope);
}

Value selu(Node& n) {
  const Value x = n.input(0);
  return n.attr("gamma", 1.05070102F) * where(x > 0, x, n.attr("alpha", 1.67326319F) * expm1(x));
}

Value celu(Node& n) {
  const Value x = n.input(0);
  const float alpha = n.attr("alpha", 1.0F);
  return where(x > 0, x, alpha * expm1(x / alpha));
}

Value gelu(Node& n) {
  const Value x = n.input(0);
  if (n.choice("approximate", {"none", "tanh"}) == "none") return 0.5 * x * (1 + erf(x * std::sqrt(0.5)));
  // (1 + tanh(u)) / 2 is sigmoid(2u), which keeps its precision where it is small.
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  return x * sigmoid(x * (slope + slope * 0.044715 * (x * x)));
}

Value swish(Node& n) {
  const Value x = n.input(0);
  const float alpha = n.attr("alpha", 1.0F);
  return x * sigmoid(alpha == 1 ? x : alpha * x);
}

template <Value (*kGate)(Node&)>
Value gated(Node& n) {
  return kGate(n) * with_shape(n.input(1), n.input(0).shape(), "B");
}

Value shrink(Node& n) {
  const DType type = n.input(0).dtype();
  const Value x = is_float(type) ? n.input(0) : cast(n.input(0), DType::F64);
  const float bias = n.attr("bias", 0.0F), lambda = n.attr("lambd", 0.5F);
  return cast(where(x < -lambda, x + bias, where(x > lambda, x - bias, 0)), type);
}

/// Applies `f` along the node's axis. Before operator set 13, that axis and all after it count as one.
Value over_classes(Node& n, Value (*f)(Value x, int axis)) {
  const Value x = n.input(0);
  if (n.opset() >= 13) return f(x, n.axis(-1, x.rank()));
  const int axis = x.rank() == 1 && !n.has_attr("axis") ? 0 : n.axis(1, x.rank());
  const Dims merged = joined({part(x.shape(), 0, axis), {product(part(x.shape(), axis))}});
  return reshape(f(reshape(x, merged), axis), x.shape());
}

Value plain_softmax(Value x, int axis) { return softmax(x, axis); }
Value log_softmax(Value x, int axis) { return softmax(x, axis, true); }

Value hardmax(Value x, int axis) {
  if (x.dim(axis) == 0) return x;
  return cast(equal(counting(x.builder(), x.dim(axis), axis, x.rank()), arg_reduce(x, axis, true)),
              x.dtype());
}

Values dropout(Node& n) {
  const Value x = n.input(0);
  if (n.has_input(2) && to_integers(n.constant(cast(n.scalar(2), DType::I64)))[0] != 0) {
    const bool drops = !n.has_input(1) || to_doubles(n.constant(cast(n.scalar(1), DType::F64)))[0] != 0;
    if (drops) unsupported("it drops elements at random, as in training. Export the model for inference.");
  }
  return {x, full(n.builder(), x.shape(), 1, n.opset() < 10 ? x.dtype() : DType::Bool)};
}

}  // namespace

Family activations() {
  using enum Mode;
  return {"Activations",
          {
              {"Celu", celu, Widened},
              {"Dropout", dropout, Plain, "not in training mode."},
              {"Elu", elu, Widened},
              {"GeGLU", gated<gelu>, Widened},
              {"Gelu", gelu, Widened},
              {"HardSigmoid", hard_sigmoid, Widened},
              {"HardSwish", hard_swish, Widened},
              {"Hardmax", [](Node& n) { return over_classes(n, hardmax); }},
              {"LeakyRelu", leaky_relu, Widened},
              {"LogSoftmax", [](Node& n) { return over_classes(n, log_softmax); }},
              {"Mish", mish, Widened},
              {"PRelu", prelu},
              {"Relu", relu},
              {"Selu", selu, Widened},
              {"Shrink", shrink, Widened},
              {"Softmax", [](Node& n) { return over_classes(n, plain_softmax); }},
              {"Softplus", softplus, Widened},
              {"Softsign", softsign, Widened},
              {"SwiGLU", gated<swish>, Widened},
              {"Swish", swish, Widened},
              {"ThresholdedRelu", thresholded_relu, Widened},
          }};
}

}  // namespace tempra::lower
