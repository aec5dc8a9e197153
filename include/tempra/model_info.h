#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

namespace tempra {

/// What an ONNX file says about itself.
struct ModelInfo {
  std::int64_t ir_version = 0;
  /// Operator set versions by domain. The default domain is "".
  std::map<std::string, int> opsets;
  std::string producer_name, producer_version;
};

ModelInfo read_model_info(const std::filesystem::path& model);

}  // namespace tempra
