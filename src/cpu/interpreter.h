#pragma once

#include <vector>

#include "cpu/simd/simd.h"
#include "cpu/team.h"

namespace tempra::cpu {

/// Runs an expression one instruction at a time, over chunks small enough to stay in the first-level cache.
class Interpreter {
 public:
  static constexpr Index kChunk = 512;

  /// The places of one thread's chunks.
  class Slots {
   public:
    void*& input(std::size_t i) const { return table_[i]; }
    void*& output(std::size_t i) const { return table_[inputs_ + i]; }
    /// Room for a chunk that does not lie dense in its buffer.
    void* spare_input(std::size_t i) const { return spare_ + i * pitch_; }
    void* spare_output(std::size_t i) const { return spare_input(inputs_ + i); }

   private:
    friend class Interpreter;
    void** table_;
    std::byte* spare_;
    std::size_t inputs_, pitch_;
  };

  Interpreter(const ir::Expr& expr, std::size_t inputs);

  bool uses(std::size_t input) const { return used_[input] != 0; }
  /// Whether its one result is this input.
  bool only_copies(std::size_t input) const { return copied_ == static_cast<int>(input); }
  /// An estimate, for one element.
  double cycles() const { return cycles_; }

  /// The caller sets the inputs and the outputs, which do not overlap.
  Slots slots(Worker& worker) const;
  void run(const Slots& slots, Index count) const;

 private:
  class Compiler;
  struct Operation {
    simd::Loop loop;
    int result;
    std::array<int, simd::kMostOperands> operands;
  };

  // Slots are numbered through the inputs, the outputs, the constants and the registers.
  std::vector<Operation> operations_;
  std::vector<Tensor> constants_;
  std::size_t inputs_, outputs_, registers_ = 0, pitch_ = 0;
  std::vector<char> used_;
  int copied_ = -1;
  double cycles_ = 0;
};

}  // namespace tempra::cpu
