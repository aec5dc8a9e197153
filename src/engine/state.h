#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/file.h"
#include "engine/variants.h"
#include "tempra/engine.h"

namespace tempra {

struct Engine::State {
  /// What `save` writes.
  engine::Settings settings;
  /// The encoded model, which the weights point into.
  Bytes model;
  std::vector<std::string> notes;
  std::string device_name;
  std::shared_ptr<plan::Cache> cache;
  std::unique_ptr<plan::Backend> backend;
  std::unique_ptr<engine::Variants> variants;
};

}  // namespace tempra
