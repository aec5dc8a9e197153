#pragma once

#include "cuda/generate/writer.h"

namespace tempra::cuda {

/// The sizes of an Attention.
struct Heads {
  explicit Heads(const plan::Step& step);

  /// Defines what running_softmax.cuh needs, and the epilogue.
  void write(Writer& writer, const plan::Step& step, int keys_in_step) const;

  Dim batches, queries, keys;
  std::int64_t key_length, value_length;
};

bool suits_hopper_attention(const plan::Step& step, const Work& work, const Gpu& gpu);

}  // namespace tempra::cuda
