#pragma once

#include "cuda/runtime/launch.h"

namespace tempra::cuda {

/// How kernels are strung together.
struct Style {
  /// As in begin_kernel() of prelude.cuh.
  bool eager = true;
  /// Whether independent jobs run side by side.
  bool branches = false;
};

/// Launches, and the CUDA graph that replays them. It needs a current context.
class Sequence {
 public:
  Sequence(const Gpu& gpu, Style style) : early_(gpu.overlaps_launches), eager_(style.eager) {}

  /// Adds a job's launches, which may be none. With `after` they wait for only those jobs, by position.
  void add(std::vector<Launch> launches, std::optional<std::vector<int>> after = {});
  std::size_t size() const { return launches_.size(); }

  void bind(std::span<std::byte* const> addresses);
  /// Starts the kernels one by one.
  void enqueue(CUstream stream);
  /// Adds them to the graph that `stream` is capturing, independent jobs side by side.
  void capture(CUstream stream);
  /// Starts them as one graph, which the first call makes by capturing on `spare`.
  void replay(CUstream stream, CUstream spare);

 private:
  struct Group {
    std::size_t first, end;
    std::vector<int> after;
  };

  std::vector<CUgraphNode> record(CUstream stream);

  bool early_, eager_;
  std::vector<Launch> launches_;
  std::vector<Group> groups_;
  Owned<CUgraph> graph_;
  Owned<CUgraphExec> executable_;
  std::vector<CUgraphNode> nodes_;
};

}  // namespace tempra::cuda
