#pragma once

#include "cpu/grid.h"
#include "cpu/interpreter.h"

namespace tempra::cpu {

/// An expression between grids of one shape.
class Elementwise {
 public:
  /// With a `result_size`, the expression's first input is a kernel's result, and `loads` are the others.
  Elementwise(const ir::Expr& expr, std::vector<Grid> loads, std::vector<Grid> stores, Index result_size = 0);

  /// `result` holds the block's rows, one after another.
  void run(const Call& call, const Block& block, Worker& worker, const void* result = nullptr) const;

  /// Whether all that it does is to store a kernel's result.
  bool only_stores() const { return result_size_ > 0 && interpreter_.only_copies(0); }
  const std::vector<Grid>& loads() const { return loads_; }
  const std::vector<Grid>& stores() const { return stores_; }
  /// Blocks should have a multiple of this many rows.
  Index row_unit() const { return transposes_ ? kTransposedRows : 1; }
  /// An estimate, for one element.
  double cycles() const;

 private:
  /// A cache line of floats.
  static constexpr Index kTransposedRows = 16;

  bool try_copy(const Call& call, const Block& block, const void* result) const;
  void run_chunk(const Call& call, const Block& chunk, const Interpreter::Slots& slots, bool follows) const;

  Interpreter interpreter_;
  std::vector<Grid> loads_, stores_;
  Index result_size_;
  std::size_t first_load_;
  bool transposes_ = false;
};

}  // namespace tempra::cpu
