#pragma once

#include "cpu/team.h"
#include "plan/backend.h"

namespace tempra::cpu {

/// Work runs at once, on the caller's thread and the pool's.
class Queue final : public plan::Queue {
 public:
  explicit Queue(ThreadPool& pool) : pool_(pool), workers_(pool.size()) {}

  Tensor allocate(DType type, Shape shape) override { return {type, std::move(shape)}; }
  void copy(const Tensor& from, const Tensor& to) override;
  void synchronize() override {}
  double time(const std::function<void()>& work) override;

  Team team() { return {pool_, workers_.data()}; }
  /// Where the plan that is running keeps its temporaries.
  Memory& arena() { return arena_; }

 private:
  ThreadPool& pool_;
  std::vector<Worker> workers_;
  Memory arena_;
};

}  // namespace tempra::cpu
