#include "cli/measure.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tempra::cli {

double Samples::percentile(double percent) const {
  std::vector<double> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  const double place = percent / 100 * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

double Samples::sum() const { return std::accumulate(values.begin(), values.end(), 0.0); }

Call::Call(const Engine& engine, const std::vector<Tensor>& host_inputs) : context(engine) {
  for (const Tensor& input : host_inputs) inputs.push_back(context.to_device(input));
  for (const Tensor& output : context.run(inputs)) outputs.push_back(context.to_device(output));
  context.synchronize();
}

Samples time_call(Call& call, Device device) {
  constexpr double kWarmUpMilliseconds = 200;
  constexpr std::size_t kSamples = 15;
  const int runs = device.is_cpu() ? 1 : 20;
  const double least_milliseconds = device.is_cpu() ? 1000 : 0;
  const auto batch = [&] {
    for (int i = 0; i < runs; ++i) call.run();
  };
  for (const Stopwatch watch; watch.milliseconds() < kWarmUpMilliseconds;) call.context.time(batch);
  Samples samples;
  for (const Stopwatch watch;
       samples.values.size() < kSamples || watch.milliseconds() < least_milliseconds;) {
    samples.values.push_back(call.context.time(batch) / runs);
  }
  return samples;
}

double Profile::sum() const {
  double total = std::numeric_limits<double>::min();
  for (const LayerTimes& layer : layers) total += layer.times.median();
  return total;
}

std::vector<LayerTimes> time_layers(Call& call, int iterations) {
  std::vector<LayerTimes> layers;
  std::size_t next = 0;
  call.context.set_profiler([&](const Layer& layer) {
    if (next == layers.size()) layers.push_back({layer});
    layers[next++].times.values.push_back(layer.milliseconds);
  });
  // The first run prepares the profiler, and is not counted.
  call.run();
  layers.clear();
  for (int i = 0; i < iterations; ++i) {
    next = 0;
    call.run();
  }
  call.context.set_profiler({});
  return layers;
}

}  // namespace tempra::cli
