#pragma once

#include <memory>

#include "cpu/index.h"

namespace tempra::cpu {

/// How many threads the process may keep busy, given its affinity and its container's quota.
int available_threads();

/// Threads that help a caller with numbered tasks. They spin briefly after a job, and then sleep.
class ThreadPool {
 public:
  /// The caller counts as one of `threads`.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `f(task, thread)` for each task, and throws what a task threw. Thread i starts on the i-th part of
  /// the tasks, so that it finds in its cache what it wrote in the job before. The caller is thread 0, and
  /// works alone while the pool serves another caller.
  template <class F>
  void run(Index tasks, const F& f) {
    run({&f, [](const void* self, Index task, int thread) { (*static_cast<const F*>(self))(task, thread); }},
        tasks);
  }

 private:
  struct Job {
    const void* self;
    void (*call)(const void* self, Index task, int thread);
  };
  class Crew;

  void run(Job job, Index tasks);

  int size_;
  std::unique_ptr<Crew> crew_;
};

}  // namespace tempra::cpu
