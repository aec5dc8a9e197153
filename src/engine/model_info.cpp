#include "tempra/model_info.h"

#include "engine/open.h"

namespace tempra {

ModelInfo read_model_info(const std::filesystem::path& path) {
  const onnx::Model model = engine::read_onnx(path);
  return {model.ir_version,
          {model.opsets.begin(), model.opsets.end()},
          model.producer_name,
          model.producer_version};
}

}  // namespace tempra
