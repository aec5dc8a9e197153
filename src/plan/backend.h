#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "passes/passes.h"
#include "plan/cache.h"
#include "plan/schedule.h"
#include "tempra/layer.h"

namespace tempra::plan {

using tempra::Layer;

/// One context's place on a device: its stream, and scratch memory that its plans share. Work runs in order.
class Queue {
 public:
  virtual ~Queue() = default;
  /// Uninitialised device memory. The tensor may outlive the queue.
  virtual Tensor allocate(DType type, Shape shape) = 0;
  /// Between the host and the device, or within either. Host memory is done with when this returns.
  virtual void copy(const Tensor& from, const Tensor& to) = 0;
  /// Waits for all work, and throws what went wrong in it.
  virtual void synchronize() = 0;
  /// Puts later work on the caller's CUstream. Null is CUDA's default stream.
  virtual void set_stream(void* /*stream*/) {}
  /// Makes later work wait for what is now on the caller's CUstream.
  virtual void wait_for(void* /*stream*/) {}
  /// Calls `work` with the CUstream that is in use, while its context is current.
  virtual void with_stream(const std::function<void(void*)>& work) { work(nullptr); }
  /// The device's time for what `work` puts on this queue, in milliseconds. It waits for that work.
  virtual double time(const std::function<void()>& work) = 0;
};

/// A program at one set of sizes, bound to one queue.
class Plan {
 public:
  virtual ~Plan() = default;
  /// Addresses are on the device, aligned to an element, and in the order of the graph's inputs and outputs.
  virtual void run(std::span<void* const> inputs, std::span<void* const> outputs) = 0;
  /// Runs once, and times each kernel.
  virtual std::vector<Layer> profile(std::span<void* const> inputs, std::span<void* const> outputs) = 0;
};

/// A compiled schedule with its weights. Threads share it.
class Program {
 public:
  virtual ~Program() = default;
  /// `sizes` has the value of each symbol in the schedule. This is quick, and compiles nothing.
  virtual std::unique_ptr<Plan> plan(const Sizes& sizes, Queue& queue) const = 0;
};

struct BackendOptions {
  /// CPU threads; 0 is as many as the process may use.
  int threads = 0;
  /// Chooses kernels by the cost model, and times none.
  bool fast = false;
  std::shared_ptr<Cache> cache = std::make_shared<Cache>();
  /// Told how far a long stage is. It may throw to stop the build.
  std::function<void(std::string_view stage, std::size_t done, std::size_t total)> progress;
};

/// A device. It outlives its programs and queues.
class Backend {
 public:
  virtual ~Backend() = default;
  virtual Device device() const = 0;
  /// "NVIDIA H100 80GB HBM3 (sm_90)", or "CPU (AVX2, 2 threads)".
  virtual std::string description() const = 0;
  virtual passes::Target target() const = 0;
  virtual const Abilities& abilities() const = 0;
  /// `tuned` lists sizes to tune for ahead, each with a value for every symbol in the schedule. A schedule
  /// without symbols is always tuned.
  virtual std::unique_ptr<Program> compile(Schedule schedule, const std::vector<Sizes>& tuned) = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;
};

}  // namespace tempra::plan
