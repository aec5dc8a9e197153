#pragma once

#include <string>
#include <vector>

#include "core/files.h"
#include "plan/cache.h"
#include "plugins/key.h"
#include "tempra/options.h"

// The engine file, whose layout is in docs/engine-file.md.
namespace tempra::engine {

/// The build options that still matter when an engine is loaded, and where it was built.
struct Settings {
  Precision precision = Precision::FP32;
  std::vector<Shapes> shapes;
  bool fast = false;
  std::vector<std::string> fp32_layers;
  Device::Kind device = Device::Kind::Cpu;
  std::string device_name;
  std::string release;
  std::vector<plugins::Need> plugins;
  std::vector<ShapeRanges> ranges;
};

struct File {
  Settings settings;
  plan::Cache::Entries cache;
  /// An encoded ONNX model.
  Bytes model;
};

/// Weights lie at multiples of this in the model, and the model does in the file.
constexpr std::size_t kAlignment = 64;

void encode_file(const File& file, const Sink& sink);
/// The result shares `bytes`.
File parse_file(const Bytes& bytes);

/// Whether these bytes begin as Tempra's engines do.
bool is_engine(std::string_view bytes);

/// What `produce` writes, in aligned memory. It is called twice.
/// With `may_spill`, many bytes go to a temporary file instead.
Bytes gather(const std::function<void(const Sink&)>& produce, bool may_spill = false);

}  // namespace tempra::engine
