#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "core/error.h"

namespace tempra::cpu {
namespace {

/// Long enough to bridge the steps that run on one thread, and the gap between two calls.
constexpr std::chrono::microseconds kSpinTime{300};

/// Longer than most waits for another thread's last task. A core that is offered to a busy process stays
/// away for milliseconds.
constexpr std::chrono::microseconds kTimeToYield{100};

/// Spins for a while, and then offers the core to whoever else wants it.
template <class F>
bool spin_once(const F& done) {
  if (done()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kTimeToYield;
  do {
    for (int i = 0; i < 64; ++i) {
      hwy::Pause();
      if (done()) return true;
    }
  } while (std::chrono::steady_clock::now() < deadline);
  std::this_thread::yield();
  return done();
}

/// How many forks lie between the first pool and this process. A child has none of its parent's threads.
int forks() {
  static std::atomic<int> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count.load(std::memory_order_relaxed);
}

/// The cores that the control group's quota amounts to, or 0 without one.
Index quota_cores() {
  Index quota = 0, period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? divide_up(quota, period) : 0;
}

}  // namespace

int available_threads() {
  Index cores = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t set; sched_getaffinity(0, sizeof set, &set) == 0) cores = CPU_COUNT(&set);
#endif
  if (const Index quota = quota_cores(); quota > 0) cores = std::min(cores, quota);
  return static_cast<int>(std::max<Index>(cores, 1));
}

// The caller never waits for a thread that has not joined a job, so a sleeping or descheduled one costs
// nothing but its help.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : shares_(threads) {
    try {
      for (int i = 1; i < threads; ++i) threads_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error& error) {
      stop();
      fail("cannot start {} threads: {}. Ask for fewer.", threads, error.what());
    }
  }
  ~Crew() { stop(); }

  bool is_in_this_process() const { return forks_ == forks(); }

  bool try_run(Job job, Index tasks) {
    const std::unique_lock lock(caller_, std::try_to_lock);
    if (!lock) return false;
    job_ = job;
    const auto count = static_cast<Index>(shares_.size());
    for (Index i = 0; i < count; ++i) {
      shares_[i].next.store(divide_up(tasks * i, count), std::memory_order_relaxed);
      shares_[i].last = divide_up(tasks * (i + 1), count);
    }
    ++epoch_;
    if (sleepers_ > 0) wake();
    work(0);
    ++epoch_;
    for (const Share& share : shares_) {
      while (!spin_once([&] { return !share.joined; })) continue;
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

 private:
  /// The tasks that one thread starts on. Others take from them when they run out.
  struct alignas(128) Share {
    std::atomic<Index> next = 0;
    Index last = 0;
    std::atomic<bool> joined = false;
  };

  static bool is_open(unsigned epoch) { return epoch % 2 == 1; }

  void work(int thread) {
    try {
      for (std::size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(thread + i) % shares_.size()];
        while (share.next.load(std::memory_order_relaxed) < share.last) {
          const Index task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.last) job_.call(job_.self, task, thread);
        }
      }
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
  }

  void serve(int thread) {
    for (unsigned seen = 0; wait_for_change(seen);) {
      seen = epoch_;
      if (!is_open(seen)) continue;
      // The job may have closed meanwhile. Either the caller sees this flag, or we see that.
      shares_[thread].joined = true;
      if (epoch_ == seen) work(thread);
      shares_[thread].joined.store(false, std::memory_order_release);
    }
  }

  /// Returns whether to go on.
  bool wait_for_change(unsigned seen) {
    const auto changed = [&] { return epoch_ != seen || stopping_; };
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    while (!spin_once(changed)) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      woken_.wait(lock, changed);
      --sleepers_;
    }
    return !stopping_;
  }

  void wake() {
    const std::lock_guard lock(mutex_);
    woken_.notify_all();
  }

  void stop() {
    stopping_ = true;
    wake();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Odd while a job is open.
  std::atomic<unsigned> epoch_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  const int forks_ = forks();
  Job job_{};
  std::vector<Share> shares_;

  std::vector<std::thread> threads_;
  std::exception_ptr error_;
  std::condition_variable woken_;
  std::mutex mutex_, caller_;
};

ThreadPool::ThreadPool(int threads) : size_(threads), crew_(std::make_unique<Crew>(threads)) {}

ThreadPool::~ThreadPool() {
  // After a fork there are no threads to join, and their locks may be held for ever.
  if (!crew_->is_in_this_process()) {
    [[maybe_unused]] const Crew* abandoned = crew_.release();
  }
}

void ThreadPool::run(Job job, Index tasks) {
  if (size_ > 1 && tasks > 1 && crew_->is_in_this_process() && crew_->try_run(job, tasks)) return;
  for (Index task = 0; task < tasks; ++task) job.call(job.self, task, 0);
}

}  // namespace tempra::cpu
