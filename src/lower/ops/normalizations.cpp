#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

float epsilon(Node& n) { return n.attr("epsilon", 1e-5F); }

/// Input `i`, one number for each channel, shaped to broadcast against input 0.
Value by_channel(Node& n, std::size_t i) {
  const Value x = n.input(0), values = cast(n.input(i), x.dtype());
  if (x.rank() == 1 || (n.opset() < 9 && !n.flag("spatial", true))) return values;
  return along(with_shape(values, {x.dim(1)}, fmt::format("input {}", i)), 1, x.rank());
}

Value variance(Value x, const std::vector<int>& axes) {
  const Value centered = x - mean(x, axes);
  return mean(centered * centered, axes);
}

Values batch_normalization(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 1);
  const auto normalized = [&](Value center, Value spread) {
    const Value scale = by_channel(n, 1) / sqrt(spread + epsilon(n));
    return x * scale + (by_channel(n, 2) - center * scale);
  };
  if (n.opset() < 14 && n.has_output(1))
    unsupported("it is in training mode. Export the model for inference.");
  if (!n.flag("training_mode")) return {normalized(by_channel(n, 3), by_channel(n, 4))};

  std::vector<int> axes = axis_range(2, x.rank());
  axes.insert(axes.begin(), 0);
  const Value center = mean(x, axes), spread = variance(x, axes);
  const float momentum = n.attr("momentum", 0.9F);
  const auto running = [&](std::size_t i, Value now) {
    return flatten(by_channel(n, i) * momentum + now * (1 - momentum));
  };
  return {normalized(center, spread), running(3, center), running(4, spread)};
}

Value instance_normalization(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 3);
  return normalize(x, axis_range(2, x.rank()), epsilon(n)) * by_channel(n, 1) + by_channel(n, 2);
}

Value group_normalization(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 2);
  const Dim groups = positive(n.attr<std::int64_t>("num_groups"), "num_groups");
  const Dim width = divided(n.builder(), x.dim(1), groups, "the number of channels");
  const Value grouped = reshape(x, joined({{x.dim(0), groups, width}, part(x.shape(), 2)}));
  const Value y = reshape(normalize(grouped, axis_range(2, grouped.rank()), epsilon(n)), x.shape());
  // Before operator set 21 there is one scale and one bias for each group.
  const auto affine = [&](std::size_t i) {
    if (n.opset() >= 21) return by_channel(n, i);
    return along(repeat(with_shape(n.input(i), {groups}, "scale and bias"), 0, width), 1, x.rank());
  };
  return y * affine(1) + affine(2);
}

Values layer_normalization(Node& n) {
  const Value x = widened(n.input(0));
  const std::vector<int> axes = axis_range(n.axis(-1, x.rank()), x.rank());
  Value y = normalize(x, axes, epsilon(n)) * broadcast_to(widened(n.input(1)), x.shape());
  if (n.has_input(2)) y = y + broadcast_to(widened(n.input(2)), x.shape());
  y = narrow(y, n.input(0).dtype());
  if (!n.has_output(1) && !n.has_output(2)) return {y};
  const DType stash = n.dtype("stash_type", DType::F32);
  return {y, cast(mean(x, axes), stash), cast(1 / sqrt(variance(x, axes) + epsilon(n)), stash)};
}

Value rms_normalization(Node& n) {
  const Value x = widened(n.input(0)), scale = widened(n.input(1));
  const Value y = normalize(x, axis_range(n.axis(-1, x.rank()), x.rank()), epsilon(n), false);
  return narrow(cast(y, scale.dtype()) * broadcast_to(scale, x.shape()), n.input(1).dtype());
}

Value mean_variance_normalization(Node& n) {
  const Value x = n.input(0);
  std::vector<int> axes = normalize_axes(n.has_attr("axes") ? n.attr<Ints>("axes") : Ints{0, 2, 3}, x.rank());
  if (axes.empty()) axes = axis_range(0, x.rank());
  std::ranges::sort(axes);
  return (x - mean(x, axes)) / (sqrt(variance(x, axes)) + n.attr("epsilon", 1e-9F));
}

Value lp_normalization(Node& n) {
  const Value x = n.input(0);
  const std::int64_t p = n.attr("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, but is {}", p);
  const Value sum = reduce(p == 1 ? abs(x) : x * x, Combine::Sum, {n.axis(-1, x.rank())});
  return where(equal(sum, 0), 0, x / (p == 1 ? sum : sqrt(sum)));
}

Value local_response_normalization(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 2);
  const std::int64_t size = positive(n.attr<std::int64_t>("size"), "size");
  const Dims lengths{1, x.dim(1)};
  const Value squares = reshape(x * x, joined({{x.dim(0)}, lengths, {product(part(x.shape(), 2))}}));
  const Value sums = window(squares, Combine::Sum, {{1, size}, {1, 1}, {1, 1}, {0, (size - 1) / 2}}, lengths);
  const double alpha = n.attr("alpha", 1e-4F) / static_cast<double>(size);
  const Value base = n.attr("bias", 1.0F) + alpha * reshape(sums, x.shape());
  const float beta = n.attr("beta", 0.75F);
  // Nearly every model has that power, and roots are far quicker.
  return x / (beta == 0.75F ? sqrt(base) * sqrt(sqrt(base)) : pow(base, beta));
}

}  // namespace

Family normalizations() {
  using enum Mode;
  return {"Normalisation",
          {
              {"BatchNormalization", batch_normalization, Widened},
              {"GroupNormalization", group_normalization, Widened},
              {"InstanceNormalization", instance_normalization, Widened},
              {"LayerNormalization", layer_normalization},
              {"LpNormalization", lp_normalization, Widened},
              {"LRN", local_response_normalization, Widened},
              {"MeanVarianceNormalization", mean_variance_normalization, Widened},
              {"RMSNormalization", rms_normalization},
          }};
}

}  // namespace tempra::lower
