#include "cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tempra::cpu::simd::HWY_NAMESPACE {
namespace {

// F(4, 3) interpolates at 0, +-a, +-b and infinity. Points on both sides of 1 round several times less than
// the textbook's 1 and 2, and the powers of these are exact. F(2, 3) uses 0, +-1 and infinity.
constexpr float kA = 0.625F, kB = 1.5F;

HWY_INLINE Vector plus(Vector x, float factor, Vector y) { return hn::MulAdd(splat(factor), y, x); }
HWY_INLINE Vector minus(Vector x, float factor, Vector y) { return hn::NegMulAdd(splat(factor), y, x); }

HWY_INLINE void transform_input(const Vector (&d)[4], Vector (&r)[4]) {
  r[0] = hn::Sub(d[2], d[0]);
  r[1] = hn::Add(d[2], d[1]);
  r[2] = hn::Sub(d[2], d[1]);
  r[3] = hn::Sub(d[3], d[1]);
}

HWY_INLINE void transform_input(const Vector (&d)[6], Vector (&r)[6]) {
  constexpr float kA2 = kA * kA, kB2 = kB * kB;
  const Vector even_a = minus(d[4], kB2, d[2]), odd_a = minus(d[3], kB2, d[1]);
  const Vector even_b = minus(d[4], kA2, d[2]), odd_b = minus(d[3], kA2, d[1]);
  r[0] = minus(even_a, kA2, minus(d[2], kB2, d[0]));
  r[1] = plus(even_a, kA, odd_a);
  r[2] = minus(even_a, kA, odd_a);
  r[3] = plus(even_b, kB, odd_b);
  r[4] = minus(even_b, kB, odd_b);
  r[5] = minus(minus(d[5], kB2, d[3]), kA2, odd_a);
}

HWY_INLINE void transform_output(const Vector (&m)[4], Vector (&y)[2]) {
  y[0] = hn::Add(m[0], hn::Add(m[1], m[2]));
  y[1] = hn::Add(m[3], hn::Sub(m[1], m[2]));
}

HWY_INLINE void transform_output(const Vector (&m)[6], Vector (&y)[4]) {
  const Vector even_a = hn::Add(m[1], m[2]), odd_a = hn::Sub(m[1], m[2]);
  const Vector even_b = hn::Add(m[3], m[4]), odd_b = hn::Sub(m[3], m[4]);
  y[0] = hn::Add(m[0], hn::Add(even_a, even_b));
  y[1] = plus(hn::Mul(splat(kA), odd_a), kB, odd_b);
  y[2] = plus(hn::Mul(splat(kA * kA), even_a), kB * kB, even_b);
  y[3] = plus(plus(m[5], kA * kA * kA, odd_a), kB * kB * kB, odd_b);
}

template <int kSide>
float input_tile(const WinogradPatch& patch, float* to, Index stride) {
  const Index channels = patch.channels, shift = patch.shift;
  Vector squares = zero();
  for (Index next = 0; next < channels; next += kLanes) {
    const Index c = std::min(next, channels - kLanes);
    Vector across[kSide][kSide];
    TEMPRA_UNROLL
    for (int y = 0; y < kSide; ++y) {
      const float* const* pixels = &patch.pixels[y * kSide];
      // What the next tile adds to this line.
      const float* ahead = pixels[kSide - 1] + shift + channels + c * (kSide - 2);
      for (Index i = 0; i < kLanes * (kSide - 2); i += 16) __builtin_prefetch(ahead + i);
      Vector line[kSide];
      TEMPRA_UNROLL
      for (int x = 0; x < kSide; ++x) keep_in_register(line[x] = kWhole.load(pixels[x] + shift + c));
      Vector sum = hn::Mul(line[0], line[0]);
      TEMPRA_UNROLL
      for (int x = 1; x < kSide; ++x) sum = hn::MulAdd(line[x], line[x], sum);
      squares = hn::Add(squares, sum);
      transform_input(line, across[y]);
    }
    for (int x = 0; x < kSide; ++x) {
      Vector column[kSide], result[kSide];
      TEMPRA_UNROLL
      for (int y = 0; y < kSide; ++y) column[y] = across[y][x];
      transform_input(column, result);
      TEMPRA_UNROLL
      for (int y = 0; y < kSide; ++y) kWhole.store(result[y], to + (y * kSide + x) * stride + c);
    }
  }
  return sum_of(squares);
}

template <int kM, class Lanes>
HWY_INLINE void output_tile(const WinogradProducts& p, const Destination* to, Index tile, Index c,
                            Lanes lanes) {
  constexpr int kSide = kM + 2;
  const float* products = p.data + tile * p.tile_stride + c;
  Vector down[kSide][kM];
  TEMPRA_UNROLL
  for (int x = 0; x < kSide; ++x) {
    Vector column[kSide];
    TEMPRA_UNROLL
    for (int y = 0; y < kSide; ++y)
      keep_in_register(column[y] = kWhole.load(products + (y * kSide + x) * p.stride));
    transform_output(column, down[x]);
  }
  const Index pixel = tile * kM;
  for (int y = 0; y < p.lines; ++y) {
    Vector line[kSide], result[kM];
    TEMPRA_UNROLL
    for (int x = 0; x < kSide; ++x) line[x] = down[x][y];
    transform_output(line, result);
    const Vector bias = to[y].bias != nullptr ? lanes.load(to[y].bias + c) : zero();
    if (pixel + kM <= p.pixels) {
      Tile<kM, 1, Lanes> all{lanes};
      all.for_each([&](Vector& x, int r, Index, auto) HWY_ATTR { x = hn::Add(result[r], bias); });
      all.finish(to[y], pixel, c);
      continue;
    }
    TEMPRA_UNROLL
    for (int x = 0; x + 1 < kM; ++x) {
      Tile<1, 1, Lanes> one{lanes, {{hn::Add(result[x], bias)}}};
      if (pixel + x < p.pixels) one.finish(to[y], pixel + x, c);
    }
  }
}

template <int kM>
void output_tiles(const WinogradProducts& p, const Destination* to) {
  for (Index tile = 0; tile * kM < p.pixels; ++tile) {
    for (Index y = 0; y < p.lines; ++y) {
      for (Index c = 0; c < p.columns; c += 16) {
        const float* ahead = to[y].data + (tile + 2) * kM * to[y].stride + c;
        TEMPRA_UNROLL
        for (int x = 0; x < kM; ++x) __builtin_prefetch(ahead + x * to[y].stride, 1);
      }
    }
    for_each_vector(p.columns, [&](Index c, auto lanes) HWY_ATTR { output_tile<kM>(p, to, tile, c, lanes); });
  }
}

}  // namespace

std::array<double, 3> winograd_filter(int m, int i) {
  if (i == m + 1) return {0, 0, 1};
  const double a = m == 2 ? 1 : kA;
  const double points[] = {0, a, -a, kB, -kB};
  double divisor = 1;
  for (int j = 0; j <= m; ++j) divisor *= j == i ? 1 : points[i] - points[j];
  return {1 / divisor, points[i] / divisor, points[i] * points[i] / divisor};
}

Energies winograd_input(int m, const WinogradPatch& patch, float* to, Index stride) {
  const float total = m == 2 ? input_tile<4>(patch, to, stride) : input_tile<6>(patch, to, stride);
  Vector sums[4] = {zero(), zero(), zero(), zero()};
  for_each_vector(patch.channels, [&](Index c, auto lanes) HWY_ATTR {
    TEMPRA_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Vector x = lanes.load(patch.probes[i] + patch.shift + c);
      sums[i] = hn::MulAdd(x, x, sums[i]);
    }
  });
  return {total, std::min({sum_of(sums[0]), sum_of(sums[1]), sum_of(sums[2]), sum_of(sums[3])})};
}

void winograd_output(int m, const WinogradProducts& products, const Destination* to) {
  m == 2 ? output_tiles<2>(products, to) : output_tiles<4>(products, to);
}

}  // namespace tempra::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tempra::cpu::simd {

HWY_EXPORT(winograd_input);
HWY_EXPORT(winograd_output);

std::array<double, 3> winograd_filter(int m, int i) { return HWY_STATIC_DISPATCH(winograd_filter)(m, i); }

Energies winograd_input(int m, const WinogradPatch& patch, float* to, Index stride) {
  return HWY_DYNAMIC_DISPATCH(winograd_input)(m, patch, to, stride);
}

void winograd_output(int m, const WinogradProducts& products, const Destination* to) {
  HWY_DYNAMIC_DISPATCH(winograd_output)(m, products, to);
}

}  // namespace tempra::cpu::simd
#endif
