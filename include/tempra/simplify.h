#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tempra/error.h"
#include "tempra/options.h"

// From one ONNX file to others.
namespace tempra {

struct SimplifyOptions {
  /// Fixes these inputs to these shapes, even if the model was exported for others.
  Shapes shapes = {};
  /// Runs the model before and after on this many random inputs. Unless that can be done and the results
  /// agree, it is an error and nothing is written.
  int check = 0;
};

/// What a model holds, its subgraphs included.
struct ModelSummary {
  /// The number of nodes, by operator.
  std::map<std::string, std::size_t> operators;
  /// Initializers and Constant nodes.
  std::size_t constants = 0, constant_bytes = 0;
};

struct SimplifyReport {
  ModelSummary before, after;
  /// One sentence for each constant that held the old input size.
  std::vector<std::string> rewrites;
  /// Of the check: the inputs' shapes, and the largest relative norm of a difference. Empty without one.
  std::map<std::string, Shape> checked_shapes;
  double difference = 0;
};

/// Writes a smaller, equivalent model in standard ONNX. Weights over 2 GB go into OUTPUT.data beside it.
SimplifyReport simplify(const std::filesystem::path& model, const std::filesystem::path& output,
                        const SimplifyOptions& options = {});
SimplifyReport simplify(std::span<const std::byte> model, const std::filesystem::path& output,
                        const SimplifyOptions& options = {});

struct ImageSize {
  std::int64_t height = 0, width = 0;
  bool operator==(const ImageSize&) const = default;
};

/// Takes "multiples-of-32", "video", the path of a list, or a list such as "480x640,720x1280".
std::vector<ImageSize> parse_sizes(const std::string& sizes);

struct Resolution {
  std::filesystem::path file;
  /// Why the file was not written. Empty if it was.
  std::string error;
};

struct ResolutionsReport {
  /// One for each size, and then the two dynamic forms.
  std::vector<Resolution> files;
  /// One sentence for each constant that held the old input size.
  std::vector<std::string> rewrites;
};

/// Writes FOLDER/NAME_1x3x480x640.onnx and so on, simplified, and with `dynamic` also NAME_1x3xHxW.onnx and
/// NAME_Nx3xHxW.onnx. A size that the model cannot take does not stop the others.
ResolutionsReport write_resolutions(const std::filesystem::path& model, const std::vector<ImageSize>& sizes,
                                    const std::filesystem::path& folder, bool dynamic = false);

}  // namespace tempra
