#include <algorithm>
#include <cmath>

#include "lower/formulas.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// How one axis changes.
struct Stretch {
  int axis;
  Dim from, to;
  /// Absent if it is just to / from.
  std::optional<float> scale;
  /// The ends of the region of interest, as fractions of the axis.
  Value start, end;
};

std::string_view coordinate_mode(Node& n) {
  if (n.opset() < 11) return "asymmetric";
  return n.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

std::string_view rounding_mode(Node& n, const Stretch& stretch) {
  if (n.opset() < 11) return stretch.scale < 1 ? "ceil" : "floor";
  return n.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
}

Dim scaled_length(Builder& builder, const Dim& length, float scale) {
  constexpr float kUnit = 1024, kLargest = 0x1p31F;
  if (!(scale > 0 && scale < kLargest)) fail("a scale must be positive and below 2^31, but is {}", scale);
  if (std::floor(scale * kUnit) == scale * kUnit) {
    return floor_div(length * static_cast<std::int64_t>(scale * kUnit), static_cast<std::int64_t>(kUnit));
  }
  return builder.read_dims(cast(cast(builder.dim(length), DType::F32) * scale, DType::I64))[0];
}

void keep_aspect_ratio(Node& n, std::vector<Stretch>& stretches) {
  const auto policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || stretches.empty()) return;
  std::vector<double> scales;
  for (const Stretch& s : stretches) {
    scales.push_back(static_cast<double>(n.fixed(s.to)) /
                     static_cast<double>(positive(n.fixed(s.from), "a length")));
  }
  const double scale = policy == "not_larger" ? std::ranges::min(scales) : std::ranges::max(scales);
  for (Stretch& s : stretches) {
    s.scale = scale;
    s.to = std::llround(scale * static_cast<double>(s.from.value()));
  }
}

std::vector<Stretch> read_stretches(Node& n) {
  const Value x = n.input(0);
  std::vector<Stretch> stretches;
  for (const int axis :
       n.has_attr("axes") ? normalize_axes(n.attr<Ints>("axes"), x.rank()) : axis_range(0, x.rank())) {
    stretches.push_back({axis, x.dim(axis)});
  }
  if (n.has_input(3) && product(n.input(3).shape()) != 0) {
    const Dims sizes = n.lengths(3);
    expect_count(sizes.size(), stretches.size(), "sizes");
    for (std::size_t i = 0; i < sizes.size(); ++i) stretches[i].to = sizes[i];
    keep_aspect_ratio(n, stretches);
    return stretches;
  }
  const Tensor given = n.opset() < 9 ? Tensor::from(n.attr<std::vector<float>>("scales"), {x.rank()})
                                     : n.constant(cast(n.input(n.opset() < 11 ? 1 : 2), DType::F32));
  expect_count(given.size(), stretches.size(), "scales");
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    stretches[i].scale = given.values<float>()[i];
    stretches[i].to = scaled_length(n.builder(), stretches[i].from, *stretches[i].scale);
  }
  return stretches;
}

/// The axes that change.
std::vector<Stretch> read_changes(Node& n, DType real) {
  std::vector<Stretch> stretches = read_stretches(n);
  const auto count = std::ssize(stretches);
  for (int i = 0; i < count && coordinate_mode(n) == "tf_crop_and_resize"; ++i) {
    const Value roi = cast(with_shape(n.input(1), {2 * count}, "roi"), real);
    stretches[i].start = take(roi, 0, i);
    stretches[i].end = take(roi, 0, count + i);
  }
  const auto is = [&](Value bound, double value) {
    return !bound || (n.builder().is_constant(bound) && to_doubles(n.constant(bound))[0] == value);
  };
  std::erase_if(stretches, [&](const Stretch& s) {
    return s.from == s.to && s.scale.value_or(1) == 1 && is(s.start, 0) && is(s.end, 1);
  });
  for (const Stretch& s : stretches)
    n.builder().require_at_least(s.from, min(s.to, 1), "an empty axis cannot grow");
  return stretches;
}

Value scale_of(Builder& builder, const Stretch& s, DType real) {
  return s.scale ? builder.scalar(*s.scale, real)
                 : cast(builder.dim(s.to), real) / cast(builder.dim(s.from), real);
}

/// Where each element of the result lies in the input.
Value source_coordinates(Node& n, const Stretch& s, DType real) {
  const std::string_view mode = coordinate_mode(n);
  const Value i = cast(n.builder().iota(s.to), real), scale = scale_of(n.builder(), s, real);
  const Value from = number_like(i, s.from), to = number_like(i, s.to);
  if (mode == "asymmetric") return i / scale;
  if (mode == "tf_half_pixel_for_nn") return (i + 0.5) / scale;
  if (mode == "align_corners") return i * (from - 1) / maximum(to - 1, 1);
  if (mode == "tf_crop_and_resize") {
    return where(to > 1, s.start * (from - 1) + i * (s.end - s.start) * (from - 1) / (to - 1),
                 0.5 * (s.start + s.end) * (from - 1));
  }
  const Value centered = (i + 0.5) / scale - 0.5;
  if (mode == "half_pixel_symmetric") return from / 2 * (1 - to / (scale * from)) + centered;
  return mode == "pytorch_half_pixel" ? where(to > 1, centered, 0) : centered;
}

Value clamped(Value position, const Dim& length) {
  return clamp(cast(position, DType::I64), 0, position.builder().dim(length - 1));
}

/// How often nearest-neighbour resizing repeats each element, if that is all it does.
std::optional<Dim> whole_factor(Node& n, const Stretch& s) {
  const std::optional<Dim> factor = exact_div(s.to, s.from);
  if (!factor || !factor->is_constant() || (s.scale && *s.scale != static_cast<float>(factor->value())))
    return std::nullopt;
  const std::string_view mode = coordinate_mode(n), rounding = rounding_mode(n, s);
  const bool repeats = mode.ends_with("half_pixel")
                           ? rounding.starts_with("round")
                           : (mode == "asymmetric" || mode == "tf_half_pixel_for_nn") && rounding == "floor";
  return repeats ? factor : std::nullopt;
}

Value nearest(Node& n, Value x, const Stretch& s, DType real) {
  if (const auto factor = whole_factor(n, s)) return repeat(x, s.axis, *factor);
  const std::string_view mode = rounding_mode(n, s);
  const Value at = source_coordinates(n, s, real);
  const Value position = mode == "floor"                ? floor(at)
                         : mode == "ceil"               ? ceil(at)
                         : mode == "round_prefer_floor" ? ceil(at - 0.5)
                                                        : floor(at + 0.5);
  return gather(x, clamped(position, s.from), s.axis);
}

Interpolation interpolation(Node& n, const Stretch& s, bool cubic, DType real) {
  Builder& builder = n.builder();
  // To antialias, the kernel is stretched over as many input elements as one result covers.
  double sharpness = 1;
  if (n.flag("antialias") && n.fixed(s.to) > 0)
    sharpness = std::min(to_doubles(n.constant(scale_of(builder, s, real)))[0], 1.0);
  const auto radius = static_cast<std::int64_t>(std::ceil((cubic ? 2 : 1) / sharpness));

  const Value at = unsqueeze(source_coordinates(n, s, real), 1);
  const Value position = floor(at) + cast(builder.iota(2 * radius) + (1 - radius), real);
  const Value distance = abs(position - at) * sharpness;
  Value weights =
      cubic ? formulas::cubic_kernel(distance, n.attr("cubic_coeff_a", -0.75F)) : maximum(1 - distance, 0);
  if (n.flag("exclude_outside"))
    weights = where((position >= 0) & (position < number_like(at, s.from)), weights, 0);
  if (n.flag("exclude_outside") || sharpness < 1) {
    const Value sum = reduce(weights, Combine::Sum, {1});
    weights = weights / where(equal(sum, 0), 1, sum);
  }
  return {s.axis, clamped(position, s.from), weights};
}

Value interpolate(Node& n, Value x, const std::vector<Stretch>& stretches, bool cubic, DType real) {
  if (stretches.empty()) return x;
  std::vector<Interpolation> along;
  for (const Stretch& s : stretches) along.push_back(interpolation(n, s, cubic, real));
  std::ranges::sort(along, {}, &Interpolation::axis);
  const Value y = resample(cast(x, real), along);
  if (!is_integer(x.dtype())) return narrow(y, x.dtype());
  const auto [low, high] = integer_range(x.dtype());
  return cast(clamp(round(y), low, high), x.dtype());
}

Value resize(Node& n) {
  Value x = n.input(0);
  const DType real = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const std::vector<Stretch> stretches = read_changes(n, real);
  const std::string_view mode = n.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  if (mode == "nearest") {
    for (const Stretch& s : stretches) x = nearest(n, x, s, real);
  } else {
    x = interpolate(n, x, stretches, mode == "cubic", real);
  }
  for (const Stretch& s : stretches) {
    if (!s.start) continue;
    const Value at = along(source_coordinates(n, s, real), s.axis, x.rank());
    x = where((at < 0) | (at > number_like(at, s.from - 1)), n.attr("extrapolation_value", 0.0F), x);
  }
  return x;
}

}  // namespace

Family resizing() { return {"Resizing", {{"Resize", resize}, {"Upsample", resize}}}; }

}  // namespace tempra::lower
