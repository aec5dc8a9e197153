#include <cmath>
#include <numbers>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

/// The imaginary part is null for real numbers.
struct Complex {
  Value real, imaginary;

  template <class F>
  Complex map(F f) const {
    return {f(real), imaginary ? f(imaginary) : Value()};
  }
};

/// Multiplies with `times`, which is the product of elements or of matrices. b is not real.
Complex multiply(const Complex& a, const Complex& b, Value (*times)(Value, Value)) {
  if (!a.imaginary) return {times(a.real, b.real), times(a.real, b.imaginary)};
  return {times(a.real, b.real) - times(a.imaginary, b.imaginary),
          times(a.real, b.imaginary) + times(a.imaginary, b.real)};
}

/// The matrix of exp(sign * 2 pi i * row * column / period).
Complex roots_of_unity(Value like, std::int64_t rows, std::int64_t columns, std::int64_t period, int sign) {
  Builder& builder = like.builder();
  const Value steps = counting(builder, rows, 0, 2) * counting(builder, columns, 1, 2) % period;
  const Value angle = cast(steps, DType::F64) * (sign * kTurn / static_cast<double>(period));
  return {cast(cos(angle), like.dtype()), cast(sin(angle), like.dtype())};
}

/// The first `bins` terms of the transform of each row. A short one is a matrix product, and a long one is
/// split in two by Cooley and Tukey's rule.
Complex transform_rows(const Complex& x, std::int64_t bins, int sign) {
  constexpr std::int64_t kShort = 1024, kLongestPrime = 8192;
  const Dim rows = x.real.dim(0);
  const std::int64_t length = x.real.dim(1).value();
  auto inner = static_cast<std::int64_t>(length > kShort ? std::sqrt(length) : 1);
  while (length % inner != 0) --inner;
  if (inner == 1) {
    if (length > kLongestPrime)
      unsupported("its length has the prime factor {}, and the limit is {}", length, kLongestPrime);
    return multiply(x, roots_of_unity(x.real, length, bins, length, sign), matmul);
  }
  const std::int64_t outer = length / inner;
  const auto swapped = [&](std::int64_t a, std::int64_t b) {
    return [=](Value v) { return reshape(transpose(reshape(v, {rows, a, b}), {0, 2, 1}), {rows * b, a}); };
  };
  Complex y = transform_rows(x.map(swapped(outer, inner)), outer, sign);
  y = y.map([&](Value v) { return reshape(v, {rows, inner, outer}); });
  y = multiply(y, roots_of_unity(x.real, inner, outer, length, sign), [](Value a, Value b) { return a * b; });
  y = transform_rows(y.map(swapped(inner, outer)), inner, sign).map(swapped(outer, inner));
  return y.map([&](Value v) { return slice(reshape(v, {rows, length}), 1, 0, bins); });
}

/// Transforms the last axis.
Complex transform(const Complex& x, std::int64_t bins, int sign) {
  x.real.builder().precision =
      Precision::FP32;  // Quiet frequencies would drown in the rounding of loud ones.
  const Dims outer = part(x.real.shape(), 0, x.real.rank() - 1);
  const Complex rows = x.map([&](Value v) { return reshape(v, {product(outer), v.dim(-1)}); });
  return transform_rows(rows, bins, sign).map([&](Value v) { return reshape(v, joined({outer, {bins}})); });
}

Complex read_complex(Node& n, Value x) {
  expect_rank_at_least(x, 2);
  const std::int64_t parts = n.fixed(x.dim(-1));
  if (parts != 1 && parts != 2)
    fail("the last axis must have length 1 or 2, but the shape is {}", to_string(x.shape()));
  return {take(x, -1, 0), parts == 2 ? take(x, -1, 1) : Value()};
}

/// Cuts or pads the last axis.
Value fitted(Value x, const Dim& length) {
  const Dim kept = min(x.dim(-1), length);
  return pad_axis(slice(x, -1, 0, kept), -1, 0, length - kept);
}

Value dft(Node& n) {
  const Complex given = read_complex(n, n.input(0));
  const int last = given.real.rank() - 1;
  const int axis = normalize_axis(n.opset() < 20   ? n.attr("axis", 1)
                                  : n.has_input(2) ? n.integer(2)
                                                   : -2,
                                  last + 2);
  if (axis > last) fail("the axis cannot be the last one");
  const bool inverse = n.flag("inverse"), onesided = n.flag("onesided"), to_real = inverse && onesided;
  const Dim natural = to_real ? 2 * (given.real.dim(axis) - 1) : given.real.dim(axis);
  const std::int64_t length = positive(n.has_input(1) ? n.integer(1) : n.fixed(natural), "the length");

  Complex x = given.map([&](Value v) { return fitted(move_axis(v, axis, last), length); });
  if (to_real) {
    // Each bin stands for its mirror image too, unless it is its own.
    const Value twice = 2 * n.builder().iota(length);
    const Value copies = cast(twice <= length, DType::I64) + cast((twice > 0) & (twice < length), DType::I64);
    x = x.map([&](Value v) { return v * cast(copies, v.dtype()); });
  }
  Complex y = transform(x, onesided && !inverse ? length / 2 + 1 : length, inverse ? 1 : -1);
  y = y.map([&](Value v) { return move_axis(inverse ? v / length : v, last, axis); });
  return to_real ? unsqueeze(y.real, -1) : stack({y.real, y.imaginary}, -1);
}

Value stft(Node& n) {
  Builder& builder = n.builder();
  const Complex signal = read_complex(n, n.input(0).rank() == 2 ? unsqueeze(n.input(0), 2) : n.input(0, 3));
  const Dim samples = signal.real.dim(1), step = n.dim(1);
  const std::int64_t length =
      positive(n.has_input(3) ? n.integer(3) : n.fixed(n.has_input(2) ? n.input(2, 1).dim(0) : samples),
               "frame_length");
  builder.require_at_least(step, 1, "frame_step must be positive, but is {}", {{step}});
  builder.require_at_least(samples, length, "{} samples are too few for a frame of {}",
                           {{samples}, {length}});

  const Value starts = counting(builder, floor_div(samples - length, step) + 1, 0, 2) * builder.dim(step);
  Complex frames = signal.map([&](Value v) { return gather(v, starts + builder.iota(length), 1); });
  if (n.has_input(2))
    frames = frames.map([&](Value v) { return v * with_shape(n.input(2), {length}, "the window"); });
  const Complex y = transform(frames, n.flag("onesided", true) ? length / 2 + 1 : length, -1);
  return stack({y.real, y.imaginary}, -1);
}

Value cosine_window(Node& n, double a, double b, double c) {
  const Dim length = n.builder().read_dims(as_indices(n.scalar(0)))[0];
  const Value i = cast(n.builder().iota(length), DType::F64);
  const Value angle = kTurn * i / number_like(i, n.flag("periodic", true) ? length : length - 1);
  return cast(a - b * cos(angle) + c * cos(2 * angle), n.dtype("output_datatype", DType::F32));
}

Value hamming_window(Node& n) {
  if (n.opset() < 29) return cosine_window(n, 25.0 / 46, 21.0 / 46, 0);
  return cosine_window(n, n.attr("alpha", 0.54F), n.attr("beta", 0.46F), 0);
}

Value mel_weight_matrix(Node& n) {
  Builder& builder = n.builder();
  const auto length = [&](std::size_t i) { return builder.read_dims(as_indices(n.scalar(i)))[0]; };
  const auto real = [&](std::size_t i) { return cast(n.scalar(i), DType::F64); };
  const Dim bands = length(0), bins = floor_div(length(1), 2) + 1;
  // The mel scale, without its constant factor.
  const Value low = log1p(real(3) / 700), step = (log1p(real(4) / 700) - low) / (real(0) + 2);
  const auto edge = [&](int i) {
    const Value hertz = 700 * expm1(low + step * cast(builder.iota(bands) + i, DType::F64));
    return floor((real(1) + 1) * hertz / real(2));
  };
  const Value bin = cast(counting(builder, bins, 0, 2), DType::F64), left = edge(0), peak = edge(1),
              right = edge(2);
  const Value slope = where(bin < peak, (bin - left) / (peak - left), (right - bin) / (right - peak));
  return cast(where(equal(bin, peak), 1, maximum(slope, 0)), n.dtype("output_datatype", DType::F32));
}

}  // namespace

Family signals() {
  return {"Signals",
          {
              {"BlackmanWindow", [](Node& n) { return cosine_window(n, 0.42, 0.5, 0.08); }},
              {"DFT", dft, Mode::Widened, "the length has no prime factor above 8192."},
              {"HammingWindow", hamming_window},
              {"HannWindow", [](Node& n) { return cosine_window(n, 0.5, 0.5, 0); }},
              {"MelWeightMatrix", mel_weight_matrix},
              {"STFT", stft, Mode::Widened},
          }};
}

}  // namespace tempra::lower
