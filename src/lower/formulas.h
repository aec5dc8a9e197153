#pragma once

#include "lower/support.h"

// The scalar functions that several families share.
namespace tempra::lower::formulas {

inline Value leaky_relu(Value x, Operand slope) { return where(x < 0, slope * x, x); }
inline Value thresholded_relu(Value x, float alpha) { return where(x > alpha, x, 0); }
inline Value hard_sigmoid(Value x, float alpha, float beta) { return clamp(alpha * x + beta, 0, 1); }
inline Value elu(Value x, float alpha) { return where(x > 0, x, alpha * expm1(x)); }
inline Value softsign(Value x) { return x / (1 + abs(x)); }
/// log(1 + exp(x)), in a form that does not overflow.
inline Value softplus(Value x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

/// Keys' cubic interpolation kernel, at a distance that is not negative.
inline Value cubic_kernel(Value d, double a) {
  return where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1,
               where(d < 2, ((a * d - 5 * a) * d + 8 * a) * d - 4 * a, 0));
}

}  // namespace tempra::lower::formulas
