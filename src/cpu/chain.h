#pragma once

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {

/// Kernels that each feed only the next, run band by band. Each thread takes a strip of the last result, and
/// keeps just the rows that the next kernel still needs. This fuses depthwise with pointwise convolutions,
/// and runs large pictures in little memory. Rows at the border between two strips are made twice.
class Chain final : public Kernel {
 public:
  struct Link {
    std::shared_ptr<const RowKernel> kernel;
    /// The buffer that it stores to, which needs no memory unless it is the last.
    int buffer;
  };

  Chain(std::vector<Link> links, std::size_t buffer_count, int threads);

  std::string name() const override;
  void run(const Call& call) const override;
  std::optional<int> reusable_buffer() const override { return links_.back().kernel->reusable_buffer(); }

  /// An estimate of the cycles that it saves against running the kernels in turn. It may be negative.
  double gain() const { return gain_; }

 private:
  template <class F>
  class Walk;

  Range strip(Index i) const;
  Index choose_band() const;
  /// Works out the room that bands take, and returns the cycles of the busiest thread.
  double rehearse();

  std::vector<Link> links_;
  std::size_t buffer_count_;
  Index band_, weight_floats_ = 0;
  /// The threads that get strips, and how many each gets.
  Index shares_ = 1, each_ = 1;
  /// Where each link's rows start in a thread's scratch memory, in floats, and at the end their total.
  std::vector<Index> offsets_;
  /// The rows of the ring that each link stores to, or 0 if the rows that it keeps move to its band's start.
  std::vector<Index> rings_;
  double cycles_ = 0, gain_ = 0;
};

}  // namespace tempra::cpu
