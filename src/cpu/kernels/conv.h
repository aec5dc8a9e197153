#pragma once

#include "cpu/kernels/gemm.h"

namespace tempra::cpu {

/// A convolution's weights as one [taps x channels, outputs] matrix for each group.
Weights conv_weights(const plan::Step& step);

/// The direct form, which serves every convolution.
std::unique_ptr<Gemm> make_conv(const plan::Step& step, const Weights& weights, int threads);
/// Null unless it gains from skipping the taps that lie in the padding.
std::unique_ptr<Gemm> make_sparse_conv(const plan::Step& step, const Weights& weights, int threads);

}  // namespace tempra::cpu
