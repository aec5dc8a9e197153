#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "onnx/graph.h"

namespace tempra::simplifier {

/// A model whose Reshape and Resize nodes compute the lengths that the file had as constants.
struct OpenModel {
  /// A length that has several readings, which holds only at sizes where they agree.
  struct Doubt {
    std::string node;
    Dims readings;
  };

  onnx::Model model;
  /// One sentence for each constant that was rewritten.
  std::vector<std::string> rewrites;
  std::vector<Doubt> doubts;
};

/// The axes that are to be opened, as symbols numbered from 0.
struct Opening {
  /// One for each input, unless it declares no shape.
  std::vector<std::optional<ir::Type>> inputs;
  /// The lengths that the file was made for.
  Sizes native;
  std::vector<std::string> names;

  std::string text(const Dim& length) const {
    return length.to_string([&](Symbol symbol) { return symbol < std::ssize(names) ? names[symbol] : "?"; });
  }
};

/// Throws, naming the node, where the file does not tell how a constant depends on those axes.
OpenModel open_axes(onnx::Model model, const Opening& opening);

}  // namespace tempra::simplifier
