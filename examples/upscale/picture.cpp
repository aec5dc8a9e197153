#include "picture.h"

#include <algorithm>
#include <cmath>

using tempra::DType;
using tempra::Tensor;

namespace {

float* pixel(const Tensor& picture, std::int64_t row, std::int64_t column) {
  return static_cast<float*>(picture.data()) + (row * width(picture) + column) * picture.shape()[2];
}

float luma_of(const float* rgb) { return 0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]; }

double catmull_rom(double x) {
  x = std::abs(x);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// The weights of the old elements, from `first` on, in one new element.
struct Taps {
  int first;
  std::vector<float> weights;
};

Taps taps_for(int position, int old_length, int new_length) {
  const double step = static_cast<double>(old_length) / new_length, spread = std::max(step, 1.0);
  const double centre = (position + 0.5) * step;
  Taps taps{std::max(static_cast<int>(centre - 2 * spread), 0), {}};
  float sum = 0;
  for (int i = taps.first; i < old_length && i < centre + 2 * spread; ++i) {
    sum += taps.weights.emplace_back(catmull_rom((i + 0.5 - centre) / spread));
  }
  for (float& weight : taps.weights) weight /= sum;
  return taps;
}

Tensor resize_axis(const Tensor& picture, int axis, int length) {
  tempra::Shape shape = picture.shape();
  const std::int64_t old_length = shape[axis], outer = axis == 0 ? 1 : shape[0];
  const std::int64_t inner = picture.size() / outer / old_length;
  std::vector<Taps> all;
  for (int i = 0; i < length; ++i) all.push_back(taps_for(i, old_length, length));
  shape[axis] = length;
  Tensor result(DType::F32, shape);
  float* next = pixel(result, 0, 0);
  for (std::int64_t line = 0; line < outer; ++line) {
    for (const Taps& taps : all) {
      const float* from = pixel(picture, 0, 0) + (line * old_length + taps.first) * inner;
      for (std::int64_t i = 0; i < inner; ++i, ++next) {
        *next = 0;
        for (std::size_t tap = 0; tap < taps.weights.size(); ++tap)
          *next += taps.weights[tap] * from[tap * inner + i];
      }
    }
  }
  return result;
}

}  // namespace

Tensor resize(const Tensor& picture, int rows, int columns) {
  return resize_axis(resize_axis(picture, 1, columns), 0, rows);
}

Tensor crop(const Tensor& picture, int top, int left, int rows, int columns) {
  Tensor result(DType::F32, {rows, columns, picture.shape()[2]});
  for (int row = 0; row < rows; ++row) {
    std::copy(pixel(picture, top + row, left), pixel(picture, top + row, left + columns),
              pixel(result, row, 0));
  }
  return result;
}

Tensor side_by_side(const Tensor& left, const Tensor& right, int side) {
  const int rows = std::min(height(left), side), columns = std::min(width(left), side);
  const int top = (height(left) - rows) / 2, first = (width(left) - columns) / 2;
  Tensor result(DType::F32, {rows, 2 * columns, left.shape()[2]});
  for (int row = 0; row < rows; ++row) {
    float* next = pixel(result, row, 0);
    for (const Tensor* half : {&left, &right}) {
      next = std::copy(pixel(*half, top + row, first), pixel(*half, top + row, first + columns), next);
    }
  }
  return result;
}

Tensor luma(const Tensor& picture) {
  Tensor result(DType::F32, {height(picture), width(picture), 1});
  const float* rgb = pixel(picture, 0, 0);
  for (float& value : result.values<float>()) {
    value = luma_of(rgb);
    rgb += 3;
  }
  return result;
}

void set_luma(const Tensor& picture, const Tensor& brightness) {
  float* rgb = pixel(picture, 0, 0);
  for (const float value : brightness.values<const float>()) {
    const float change = value - luma_of(rgb);
    for (int channel = 0; channel < 3; ++channel) *rgb++ += change;
  }
}

double psnr(const Tensor& guess, const Tensor& truth) {
  const float* expected = pixel(truth, 0, 0);
  double sum = 0;
  for (const float value : guess.values<const float>()) {
    sum += std::pow(std::clamp(value, 0.F, 1.F) - *expected++, 2);
  }
  return -10 * std::log10(sum / static_cast<double>(guess.size()));
}
