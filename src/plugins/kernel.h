#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "plugins/registry.h"

namespace tempra::plugins {

/// A node that a plugin's kernel computes.
struct KernelNode {
  std::shared_ptr<const Plugin> plugin;
  std::vector<onnx::Attribute> attributes;
  std::vector<std::optional<ir::Value>> inputs;
  std::size_t output_count = 0;
  /// Gives the elements of an integer input.
  std::function<Dims(std::size_t input)> elements;
};

/// Has the kernel describe the node's outputs, and adds the Call.
ir::Values add_call(ir::Builder& builder, const KernelNode& node);

}  // namespace tempra::plugins
