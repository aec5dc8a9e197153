#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "tempra/engine.h"

namespace tempra::cli {

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Repeated measurements in milliseconds, in the order that they were taken. There is at least one.
struct Samples {
  std::vector<double> values;

  /// By linear interpolation; 0 is the least and 100 the most.
  double percentile(double percent) const;
  double median() const { return percentile(50); }
  double sum() const;
};

/// A call that is ready to be repeated, with its inputs and outputs on the device.
class Call {
 public:
  /// Runs it once.
  Call(const Engine& engine, const std::vector<Tensor>& inputs);

  void run() { context.run(inputs, outputs); }

  Context context;
  std::vector<Tensor> inputs, outputs;
};

/// The device's time for one run, after a warm-up. On a GPU that is 15 samples of 20 runs back to back. On a
/// CPU each run is a sample, for a second and at least 15 times.
Samples time_call(Call& call, Device device);

struct LayerTimes {
  Layer layer;
  Samples times;

  /// What the layer reached, per second. Zero if it was too quick for the clock.
  double flop_rate() const { return rate(layer.flops); }
  double byte_rate() const { return rate(layer.bytes); }

 private:
  double rate(double amount) const { return times.median() > 0 ? amount * 1000 / times.median() : 0; }
};

struct Profile {
  std::string model, device, precision, shapes;
  std::vector<LayerTimes> layers;
  /// A whole run without the profiler, in which kernels overlap.
  double end_to_end = 0;

  /// Of the layers' medians. Never zero, so that it can divide.
  double sum() const;
};

/// Each kernel's time in each of `iterations` runs.
std::vector<LayerTimes> time_layers(Call& call, int iterations);

}  // namespace tempra::cli
