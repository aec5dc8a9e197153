#pragma once

#include <filesystem>

#include "tempra/engine.h"
#include "tempra/tensor.h"

namespace tempra {

/// Reads a NumPy .npy file in either byte order and either axis order.
Tensor read_npy(const std::filesystem::path& path);
/// Writes a host tensor as a NumPy .npy file.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Reads a PNG, JPEG or BMP picture, upright, as float32 [height, width, channels] in [0, 1]. One channel is
/// grey, three are RGB, and two or four add alpha.
Tensor read_image(const std::filesystem::path& path, int channels = 3);
/// Writes a tensor of that form as an 8-bit PNG.
void write_png(const std::filesystem::path& path, const Tensor& image);

/// Reads a value for `input` by the file's extension: .npy, an ONNX .pb, a picture, or bare elements. A
/// picture takes the input's layout, and is in [0, 1] for a float input and in [0, 255] for an integer one.
Tensor read_input(const std::filesystem::path& path, const TensorInfo& input);

}  // namespace tempra
