#pragma once

#include "support/case.h"

// Layers with random weights, built as lowering builds them.
namespace tempra::test {

/// A window that is the same along every spatial axis.
struct Taps {
  std::int64_t size = 3, stride = 1, dilation = 1;
  /// On both sides. -1 keeps the length, at a stride of 1.
  std::int64_t pad = -1;
};

/// Channels-last.
Value convolve(Case& c, Value x, std::int64_t outputs, Taps taps = {}, std::int64_t groups = 1);
Value pool(Value x, ir::Combine combine, Taps taps);

/// Channels-first, with a bias.
Value conv_layer(Case& c, Value x, std::int64_t outputs, Taps taps = {}, std::int64_t groups = 1);
Value pool_layer(Value x, ir::Combine combine, Taps taps);
Value linear(Case& c, Value x, std::int64_t outputs);

Value relu(Value x);
Value gelu(Value x);
Value mean(Value x, const std::vector<int>& axes);
/// Of a channels-first tensor of rank 4.
Value pixel_shuffle(Value x, std::int64_t factor);
Value channel_shuffle(Value x, std::int64_t groups);

Value espcn(Case& c, Value x);
Value bottleneck(Case& c, Value x, std::int64_t width, std::int64_t stride);
/// A block of BERT on [B, S, C], spelled out. `mask` is null, or added to the scores.
Value encoder_block(Case& c, Value x, std::int64_t heads, Value mask = {});

/// Odd sizes, open lengths, broadcasts, groups, strides and dilations, with shared and exposed intermediates.
Values random_graph(Case& c);

}  // namespace tempra::test
