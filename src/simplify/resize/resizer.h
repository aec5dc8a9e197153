#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simplify/resize/open_axes.h"

namespace tempra::simplifier {

/// New shapes for some inputs, by name. An axis with both a length and a name is fixed, and messages use the
/// name.
using Declarations = std::map<std::string, std::vector<onnx::Axis>>;

/// Gives one model other input shapes, even where it was exported for a single size.
class Resizer {
 public:
  explicit Resizer(onnx::Model model);

  const std::vector<onnx::ValueInfo>& inputs() const { return model_.graph.inputs; }

  /// The model for these shapes, not yet simplified. Throws, naming the node, if its weights or constants are
  /// tied to other lengths.
  onnx::Model resized(const Declarations& wanted);

  /// One sentence for each constant that has been rewritten so far.
  const std::vector<std::string>& rewrites() const { return rewrites_; }

 private:
  struct Request;
  Request request_for(const Declarations& wanted) const;
  OpenModel open(const Request& request) const;

  onnx::Model model_;
  /// By the symbol of each axis of each input, since many sizes change the same axes.
  std::map<std::vector<Symbol>, OpenModel> opened_;
  std::vector<std::string> rewrites_;
};

}  // namespace tempra::simplifier
