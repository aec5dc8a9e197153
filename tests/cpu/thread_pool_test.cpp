#include "cpu/thread_pool.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "tempra/error.h"

namespace tempra::cpu {
namespace {

bool runs_each_task_once(ThreadPool& pool, Index tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  pool.run(tasks, [&](Index task, int thread) { runs[task] += thread >= 0 && thread < pool.size() ? 1 : 2; });
  return std::ranges::all_of(runs, [](const auto& count) { return count == 1; });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  ThreadPool pool(4);
  for (Index round = 0; round < 2000; ++round) ASSERT_TRUE(runs_each_task_once(pool, round % 23));
}

TEST(ThreadPool, WakesThreadsThatSleep) {
  ThreadPool pool(3);
  for (int round = 0; round < 3; ++round) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    // No task ends before all three have begun.
    std::atomic<int> begun = 0, threads = 0;
    pool.run(3, [&](Index, int thread) {
      threads |= 1 << thread;
      for (++begun; begun < 3;) std::this_thread::yield();
    });
    EXPECT_EQ(threads, 7);
  }
}

TEST(ThreadPool, PassesOnAnErrorAndGoesOn) {
  ThreadPool pool(3);
  const auto fails_once = [](Index task, int) {
    if (task == 57) throw Error("no");
  };
  EXPECT_THROW(pool.run(100, fails_once), Error);
  EXPECT_TRUE(runs_each_task_once(pool, 100));
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  const auto call = [&] {
    for (int round = 0; round < 500; ++round) EXPECT_TRUE(runs_each_task_once(pool, 17));
  };
  std::thread other(call);
  call();
  other.join();
}

TEST(ThreadPool, WorksInAForkedChild) {
  auto pool = std::make_unique<ThreadPool>(3);
  const pid_t child = fork();
  if (child == 0) {
    const bool works = runs_each_task_once(*pool, 50);
    pool.reset();
    _exit(works ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

#ifdef __linux__
TEST(ThreadPool, CountsOnlyTheCoresThatItMayUse) {
  std::thread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_threads(), 1);
  }).join();
}
#endif

}  // namespace
}  // namespace tempra::cpu
