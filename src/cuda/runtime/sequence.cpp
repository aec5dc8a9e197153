#include "cuda/runtime/sequence.h"

#include <algorithm>
#include <ranges>

namespace tempra::cuda {
namespace {

using Nodes = std::vector<CUgraphNode>;

// What the next captured kernel will wait for.
Nodes frontier_of(CUstream stream) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  std::size_t count = 0;
  check(driver().get_capture_info(stream, &status, nullptr, nullptr, &nodes, &count), "capturing a graph");
  return {nodes, nodes + count};
}

void set_frontier(CUstream stream, Nodes nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  check(driver().set_capture_dependencies(stream, nodes.data(), nodes.size(),
                                          CU_STREAM_SET_CAPTURE_DEPENDENCIES),
        "capturing a graph");
}

}  // namespace

void Sequence::add(std::vector<Launch> launches, std::optional<std::vector<int>> after) {
  if (!after)
    after = groups_.empty() ? std::vector<int>{} : std::vector{static_cast<int>(groups_.size()) - 1};
  groups_.push_back({launches_.size(), launches_.size() + launches.size(), std::move(*after)});
  if (eager_) std::ranges::for_each(launches, &Launch::make_eager);
  launches_.append_range(launches | std::views::as_rvalue);
}

void Sequence::bind(std::span<std::byte* const> addresses) {
  for (std::size_t i = 0; i < launches_.size(); ++i) {
    if (launches_[i].bind(addresses) && executable_) launches_[i].update(executable_.get(), nodes_[i]);
  }
}

void Sequence::enqueue(CUstream stream) {
  for (Launch& launch : launches_) launch.enqueue(stream, early_);
}

std::vector<CUgraphNode> Sequence::record(CUstream stream) {
  const Nodes start = frontier_of(stream);
  Nodes nodes, leaves;
  std::vector<Nodes> ends;
  std::vector<bool> followed(groups_.size());
  for (const Group& group : groups_) {
    Nodes frontier = group.after.empty() ? start : Nodes{};
    for (const int earlier : group.after) {
      frontier.append_range(ends[earlier]);
      followed[earlier] = true;
    }
    set_frontier(stream, frontier);
    for (std::size_t i = group.first; i < group.end; ++i) {
      launches_[i].enqueue(stream, early_);
      frontier = frontier_of(stream);
      nodes.push_back(frontier.at(0));
    }
    ends.push_back(std::move(frontier));
  }
  for (std::size_t i = 0; i < groups_.size(); ++i) {
    if (!followed[i]) leaves.append_range(ends[i]);
  }
  if (!groups_.empty()) set_frontier(stream, leaves);
  return nodes;
}

void Sequence::capture(CUstream stream) { record(stream); }

void Sequence::replay(CUstream stream, CUstream spare) {
  if (!executable_) {
    check(driver().cuStreamBeginCapture(spare, CU_STREAM_CAPTURE_MODE_RELAXED), "capturing a graph");
    CUgraph graph = nullptr;
    try {
      nodes_ = record(spare);
    } catch (...) {
      driver().cuStreamEndCapture(spare, &graph);
      graph_ = Owned<CUgraph>(graph);
      throw;
    }
    check(driver().cuStreamEndCapture(spare, &graph), "capturing a graph");
    graph_ = Owned<CUgraph>(graph);
    CUgraphExec executable = nullptr;
    check(driver().cuGraphInstantiateWithFlags(&executable, graph, 0), "preparing a graph");
    executable_ = Owned<CUgraphExec>(executable);
  }
  check(driver().cuGraphLaunch(executable_.get(), stream), "starting a graph");
}

}  // namespace tempra::cuda
