#pragma once

#include <tempra/tempra.h>

// The picture arithmetic around the network. A picture is float32 [height, width, channels] in [0, 1].

inline int height(const tempra::Tensor& picture) { return static_cast<int>(picture.shape()[0]); }
inline int width(const tempra::Tensor& picture) { return static_cast<int>(picture.shape()[1]); }

/// Bicubic, with antialiasing when it shrinks.
tempra::Tensor resize(const tempra::Tensor& picture, int rows, int columns);
tempra::Tensor crop(const tempra::Tensor& picture, int top, int left, int rows, int columns);
/// The middles of two pictures of one size, each at most `side` pixels square, next to each other.
tempra::Tensor side_by_side(const tempra::Tensor& left, const tempra::Tensor& right, int side);

/// An RGB picture's brightness, as one channel.
tempra::Tensor luma(const tempra::Tensor& picture);
/// Gives an RGB picture another brightness, and keeps its chroma.
void set_luma(const tempra::Tensor& picture, const tempra::Tensor& brightness);

/// The peak signal-to-noise ratio in decibels. More is better.
double psnr(const tempra::Tensor& guess, const tempra::Tensor& truth);
