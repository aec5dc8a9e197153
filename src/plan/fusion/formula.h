#pragma once

#include <string>
#include <vector>

#include "plan/schedule.h"

namespace tempra::plan {

/// Bounds on what is fused into one step, which keep its kernel quick to compile and within its registers.
constexpr std::size_t kMostInstructions = 96;
constexpr std::size_t kMostBuffers = 24;

/// Elements of a buffer, in the view's row-major order.
struct Place {
  int buffer = 0;
  View view;

  bool operator==(const Place&) const = default;
};

/// A tensor that no step has computed yet: element-wise code on what is in memory.
struct Formula {
  ir::Type type;
  ir::Expr expr;
  std::vector<Place> inputs;
  std::vector<std::string> origins;

  /// The tensor that is at `place` as it is.
  static Formula at(ir::Type type, Place place);

  bool is_plain() const { return inputs.size() == 1 && expr.is_identity(); }
  /// Whether computing it again and again costs about as little as reading it.
  bool is_cheap() const;
};

/// `expr` applied to `operands`, with the constants of one element among `buffers` written into the code.
Formula compose(const ir::Expr& expr, const std::vector<const Formula*>& operands, ir::Type type,
                const std::vector<Buffer>& buffers);

/// Adds a node's name, unless it is empty or already there.
void add_origin(std::vector<std::string>& origins, const std::string& origin);

/// Drops the code that no result needs, and the inputs from `first_input` on that only such code read.
/// Returns the former numbers of the inputs that stay.
std::vector<int> prune(ir::Expr& expr, int first_input);

}  // namespace tempra::plan
