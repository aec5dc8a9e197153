#pragma once

#include "cuda/runtime/layout.h"
#include "cuda/runtime/queue.h"
#include "cuda/runtime/sequence.h"

namespace tempra::cuda {

/// A schedule compiled for one set of sizes, or for any.
struct Variant {
  struct Option {
    std::shared_ptr<const Loaded> loaded;
    /// Chooses among a job's options, where it has several.
    std::function<double(const Sizes&)> cost;
  };

  /// Absent if it serves any sizes.
  std::optional<Sizes> sizes;
  /// The costs refer to it, so it never moves.
  std::unique_ptr<Work> work;
  /// One for each job.
  std::vector<std::vector<Option>> options;
  /// Zero, which reports nothing, while the tuner runs the jobs on noise.
  std::vector<int> fault_codes;
  Style style;
};

/// The launches of job number `job`; none if it has nothing to write at these sizes.
std::vector<Launch> launches_for(const Variant& variant, int job, const Loaded& loaded, const Sizes& sizes,
                                 const Queue& queue);

class Plan final : public plan::Plan {
 public:
  Plan(const Variant& variant, Sizes sizes, Queue& queue);

  void run(std::span<void* const> inputs, std::span<void* const> outputs) override;
  std::vector<plan::Layer> profile(std::span<void* const> inputs, std::span<void* const> outputs) override;

 private:
  struct Edge {
    int buffer, position;
    bool is_output;
    std::size_t bytes;
  };
  /// Kernels load 16 bytes at a time, so a caller's tensor that is not aligned to that is used through a
  /// copy.
  struct Detour {
    Tensor aligned;
    void* output;
  };

  std::vector<Detour> bind(std::span<void* const> inputs, std::span<void* const> outputs);
  void finish(const std::vector<Detour>& detours);

  const Variant& variant_;
  Sizes sizes_;
  Queue& queue_;
  std::vector<const Loaded*> chosen_;
  Layout layout_;
  Sequence sequence_;
  std::vector<Edge> edges_;
  std::vector<std::byte*> addresses_;
  std::byte* arena_ = nullptr;
  bool bound_ = false, has_run_ = false;
};

class Program final : public plan::Program {
 public:
  /// The first that suits a plan's sizes is used.
  explicit Program(std::vector<Variant> variants) : variants_(std::move(variants)) {}
  std::unique_ptr<plan::Plan> plan(const Sizes& sizes, plan::Queue& queue) const override;

 private:
  std::vector<Variant> variants_;
};

}  // namespace tempra::cuda
