#pragma once

#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tempra/tensor.h"

namespace tempra {

/// One set of input shapes, by name. The empty name stands for a model's only input.
using Shapes = std::map<std::string, Shape>;

/// The smallest, the usual and the largest shape of inputs, by name, as in a TensorRT optimisation profile.
using ShapeRanges = std::map<std::string, std::array<Shape, 3>>;

/// Told how far a long stage of a build or a load is. It may throw to stop it.
using Progress = std::function<void(std::string_view stage, std::size_t done, std::size_t total)>;

/// Takes the lines of the verbose log, which tells where each custom operator was looked for and found.
using Log = std::function<void(std::string_view line)>;

struct BuildOptions {
  /// "auto", "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  Precision precision = Precision::FP32;
  /// Sizes to tune for ahead. Open axes stay open. With none, an open batch axis is tuned at 1.
  std::vector<Shapes> shapes = {};
  /// CPU threads; 0 is as many as the process may use.
  int threads = 0;
  /// Chooses kernels by the cost model, and times none.
  bool fast = false;
  /// Names of nodes that stay in fp32 whatever `precision` says.
  std::vector<std::string> fp32_layers = {};
  /// Other element types for inputs and outputs, by name. "*" stands for each one that is float32.
  std::map<std::string, DType> io_types = {};
  /// A file of kernels and tuning choices, which the build draws on if it exists and then adds to.
  std::filesystem::path cache_file = {};
  Progress progress = {};
  Log log = {};
  /// Only kept in the engine, for programs that size their buffers by them. It takes every size regardless.
  std::vector<ShapeRanges> ranges = {};
};

struct LoadOptions {
  /// As for a build, but "auto" prefers the kind of device that the engine was built for.
  std::string device = "auto";
  int threads = 0;
  Progress progress = {};
  Log log = {};
};

/// The precision called "fp32", "tf32", "fp16" or "bf16".
Precision parse_precision(std::string_view name);
/// The element type with this NumPy name. "fp16", "bf16" and "fp32" work too.
DType parse_dtype(std::string_view name);

}  // namespace tempra
