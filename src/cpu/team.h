#pragma once

#include <algorithm>
#include <array>

#include "cpu/memory.h"
#include "cpu/thread_pool.h"

namespace tempra::cpu {

/// What scratch memory is for. Two uses that are alive at once need two names.
enum class Use : std::uint8_t {
  // clang-format off
  Slots, Registers, Result, Offsets, Lines, Patch, Packed, Balanced, Transformed, Products, Bands, Addresses, Count
  // clang-format on
};

/// One thread's scratch memory.
class Worker {
 public:
  Memory& memory(Use use) { return memory_[static_cast<std::size_t>(use)]; }

  template <class T>
  T* scratch(Use use, Index count) {
    return memory(use).reserve<T>(count);
  }

 private:
  std::array<Memory, static_cast<std::size_t>(Use::Count)> memory_;
};

/// The threads that run a kernel.
class Team {
 public:
  /// There is a worker for each of the pool's threads.
  Team(ThreadPool& pool, Worker* workers) : pool_(&pool), workers_(workers) {}
  /// The calling thread alone.
  explicit Team(Worker& worker) : workers_(&worker) {}

  /// Whether work of about this many cycles repays handing it out.
  static bool is_worth_sharing(double cycles) { return cycles > 16'000; }

  int size() const { return pool_ != nullptr ? pool_->size() : 1; }
  Worker& leader() const { return workers_[0]; }

  /// Calls `f(task, worker)` for each task. `cycles` estimates all of them together.
  template <class F>
  void run(Index tasks, double cycles, const F& f) const {
    if (size() > 1 && is_worth_sharing(cycles)) {
      pool_->run(tasks, [&](Index task, int thread) { f(task, workers_[thread]); });
    } else {
      for (Index task = 0; task < tasks; ++task) f(task, leader());
    }
  }

  /// Calls `f(part, worker)` for parts of `range` that have at most `most` items each.
  template <class F>
  void split(Range range, Index most, double cycles_each, const F& f) const {
    const double cycles = cycles_each * static_cast<double>(range.size());
    Index parts = divide_up(range.size(), std::max<Index>(most, 1));
    if (is_worth_sharing(cycles)) parts = std::min(round_up(parts, size()), range.size());
    run(parts, cycles, [&](Index i, Worker& worker) { f(range.part(i, parts), worker); });
  }

 private:
  ThreadPool* pool_ = nullptr;
  Worker* workers_;
};

/// One run of a kernel.
struct Call {
  /// The address of each buffer of the schedule. That of an Iota is null.
  void* const* buffers;
  Team team;
  /// If not 0, the first operand is a ring of this many elements. See RowKernel::ring_unit.
  Index ring = 0;
};

}  // namespace tempra::cpu
