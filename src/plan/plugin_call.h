#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plan/backend.h"

namespace tempra::plan {

/// A Call, made ready for one device. On a GPU, a plugin with only a CPU function runs on copies in the host.
class PluginCall {
 public:
  /// Refuses a plugin that cannot run there.
  PluginCall(const ir::Graph& graph, const ir::Node& node, Device device);

  /// Those that its results and its scratch memory mention.
  const std::vector<Symbol>& symbols() const { return symbols_; }
  std::vector<Shape> shapes(const Sizes& sizes) const;
  /// A tensor for each operand. The constants are where the plugin reads them, and the others are empty.
  std::vector<Tensor> place_constants(Queue& queue) const;

  void run(Queue& queue, const Sizes& sizes, std::span<const Tensor> inputs,
           std::span<const Tensor> outputs) const;
  /// Runs, and times that.
  Layer profile(Queue& queue, const Sizes& sizes, std::span<const Tensor> inputs,
                std::span<const Tensor> outputs) const;

 private:
  Shape lengths(const Dims& dims, const Sizes& sizes) const;

  ir::Call op_;
  std::string origin_;
  bool on_gpu_;
  std::vector<std::optional<Tensor>> constants_;
  std::vector<Dims> results_;
  std::vector<Symbol> symbols_;
};

}  // namespace tempra::plan
