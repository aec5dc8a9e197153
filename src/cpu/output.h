#pragma once

#include <optional>

#include "cpu/elementwise.h"

namespace tempra::cpu {

/// How many of some ascending axes, from the first on, are neighbours.
std::size_t first_run_length(std::span<const int> axes);

/// A result is a matrix whose columns are the axes from this one on.
std::size_t first_column_axis(const ir::Op& op, const ir::Type& result);

/// Takes a kernel's result, block by block, through its step's epilogue to the stores. The result goes
/// straight to its buffer where it can, and otherwise waits in scratch memory for the interpreter.
class Output {
 public:
  /// What the kernel does of a simd::Destination.
  enum class Fuses : std::uint8_t { Nothing, All };

  /// What the matrix's rows are. Planes are the channels of each image of a channels-last result. Their bias
  /// is one number for each row.
  enum class Rows : std::uint8_t { Usual, Planes };

  Output(const plan::Step& step, Fuses fuses, Rows layout = Rows::Usual);

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  /// An estimate, for one element.
  double cycles() const { return rest_.only_stores() ? 0.2 : rest_.cycles(); }

  /// The buffer of the residual that the kernel adds, if that lies in it just as the result does in its own.
  std::optional<int> residual_like_store() const;

  /// Where to put a block. `scratch` has room for it.
  simd::Destination open(const Call& call, const Block& block, void* scratch) const;
  void close(const Call& call, const Block& block, const void* scratch, Worker& worker) const;

  /// Calls `f(destination)` between the two.
  template <class F>
  void produce(const Call& call, const Block& block, Worker& worker, const F& f) const {
    const Index count = is_direct_ ? 0 : block.rows.size() * block.columns.size();
    void* scratch = worker.scratch<std::byte>(Use::Result, count * element_size_);
    f(open(call, block, scratch));
    close(call, block, scratch, worker);
  }

  /// Takes a block that already lies dense somewhere. The kernel fuses nothing.
  void store(const Call& call, const Block& block, const void* result, Worker& worker) const {
    rest_.run(call, block, worker, result);
  }

 private:
  Grid grid_of(const plan::Access& access, const ir::Type& result) const;
  Elementwise split_epilogue(const plan::Step& step, Fuses fuses);
  bool fuse(const ir::Expr& expr, ir::Opcode opcode, int operand, const plan::Step& step);

  Rows layout_;
  Index columns_, rows_, element_size_;
  std::optional<Grid> bias_, residual_;
  std::optional<float> low_, high_;
  Elementwise rest_;
  bool is_direct_;
};

}  // namespace tempra::cpu
