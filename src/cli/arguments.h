#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/command.h"
#include "tempra/engine.h"

// Options that several commands share. What is misspelled in them is a UsageError.
namespace tempra::cli {

std::vector<std::string> split(std::string_view text, char separator);
/// "1x3x224x224", or "scalar".
Shape parse_shape(std::string_view text);
/// "a=1x3x224x224,b=1x128". A model's only input needs no name.
Shapes parse_shapes(std::string_view text);

/// How a model becomes an engine.
struct EngineArguments {
  std::string device = "auto", precision;
  std::vector<std::string> shapes, fp32_layers, io_types;
  int threads = 0;
  bool fast = false, verbose = false;

  /// `own` and then these.
  std::vector<Option> after(std::vector<Option> own);
  BuildOptions parse() const;
  /// Loads an engine or builds a model, whichever `path` is, and reports its device on stderr.
  Engine open(const std::string& path) const;
};

/// Reports the device and the engine's notes on stderr.
void report_engine(const Engine& engine);

}  // namespace tempra::cli
