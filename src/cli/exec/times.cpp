#include <algorithm>
#include <deque>
#include <future>

#include "cli/exec/log.h"
#include "cli/exec/stages.h"
#include "cli/json.h"
#include "core/error.h"
#include "core/files.h"

namespace tempra::cli::exec {
namespace {

// One run, in milliseconds. It starts at `start`, counted from the beginning of the warm-up.
struct Run {
  double start = 0, enqueue = 0, upload = 0, compute = 0, download = 0, latency = 0, end = 0;
};

struct Limits {
  double warm_up, duration, iterations;
};

// A call with host tensors to copy from and to.
class Stream {
 public:
  Stream(const Engine& engine, const std::vector<Tensor>& inputs, bool transfers) : call_(engine, inputs) {
    if (!transfers || engine.device().is_cpu()) return;
    host_inputs_ = inputs;
    for (const Tensor& output : call_.outputs) host_outputs_.push_back(call_.context.to_host(output));
  }

  std::vector<Run> repeat(const Limits& limits, const Stopwatch& clock) {
    while (clock.milliseconds() < limits.warm_up) once(clock);
    std::vector<Run> runs = {once(clock)};
    while (runs.size() < limits.iterations || runs.back().end - runs.front().start < limits.duration) {
      runs.push_back(once(clock));
    }
    return runs;
  }

 private:
  Run once(const Stopwatch& clock) {
    Run run{.start = clock.milliseconds()};
    if (!host_inputs_.empty()) run.upload = time_copies(host_inputs_, call_.inputs);
    run.compute = call_.context.time([&] {
      const Stopwatch watch;
      call_.run();
      run.enqueue = watch.milliseconds();
    });
    if (!host_outputs_.empty()) run.download = time_copies(call_.outputs, host_outputs_);
    run.latency = run.upload + run.compute + run.download;
    run.end = clock.milliseconds();
    return run;
  }

  double time_copies(const std::vector<Tensor>& from, const std::vector<Tensor>& to) {
    return call_.context.time([&] {
      for (std::size_t i = 0; i < from.size(); ++i) call_.context.copy(from[i], to[i]);
    });
  }

  Call call_;
  std::vector<Tensor> host_inputs_, host_outputs_;
};

std::vector<Run> measure(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs) {
  constexpr int kMostStreams = 256;
  const Limits limits{flags.number("warmUp", 200), flags.number("duration", 3) * 1000,
                      flags.number("iterations", 10)};
  const double count = flags.number("infStreams", 1);
  if (count < 1 || count > kMostStreams) fail("--infStreams goes from 1 to {}", kMostStreams);
  std::deque<Stream> streams;
  while (streams.size() < count) streams.emplace_back(engine, inputs, !flags.has("noDataTransfers"));

  const Stopwatch clock;
  std::vector<std::future<std::vector<Run>>> threads;
  for (Stream& stream : streams) {
    threads.push_back(std::async(std::launch::async, &Stream::repeat, &stream, limits, clock));
  }
  std::vector<Run> runs;
  for (auto& thread : threads) std::ranges::copy(thread.get(), std::back_inserter(runs));
  std::ranges::sort(runs, {}, &Run::start);
  return runs;
}

Samples column(std::span<const Run> runs, double Run::* field) {
  Samples samples;
  for (const Run& run : runs) samples.values.push_back(run.*field);
  return samples;
}

std::vector<double> percentiles_for(const Flags& flags) {
  if (!flags.has("percentile")) return {90, 95, 99};
  std::vector<double> percentiles;
  for (const std::string& item : flags.list("percentile")) {
    if (percentiles.emplace_back(parse_number(item, "percentile")) > 100)
      fail("--percentile goes from 0 to 100");
  }
  return percentiles;
}

void print_averages(std::span<const Run> runs, std::size_t count) {
  for (; count > 0 && runs.size() >= count; runs = runs.subspan(count)) {
    const auto mean = [&](double Run::* field) { return column(runs.first(count), field).sum() / count; };
    log('V',
        fmt::format("Average on {} runs - GPU latency: {:g} ms - Host latency: {:g} ms (enqueue {:g} ms)",
                    count, mean(&Run::compute), mean(&Run::latency), mean(&Run::enqueue)));
  }
}

void print_summary(const std::vector<Run>& runs, const std::vector<double>& percentiles) {
  constexpr std::pair<const char*, double Run::*> kLines[] = {{"Latency", &Run::latency},
                                                              {"Enqueue Time", &Run::enqueue},
                                                              {"H2D Latency", &Run::upload},
                                                              {"GPU Compute Time", &Run::compute},
                                                              {"D2H Latency", &Run::download}};
  const double seconds = (column(runs, &Run::end).percentile(100) - runs.front().start) / 1000;
  log('I', fmt::format("=== Performance summary ===\nThroughput: {:g} qps", runs.size() / seconds));
  for (const auto& [name, field] : kLines) {
    const Samples times = column(runs, field);
    std::string line =
        fmt::format("{}: min = {:.6f} ms, max = {:.6f} ms, mean = {:.6f} ms, median = {:.6f} ms", name,
                    times.percentile(0), times.percentile(100), times.sum() / runs.size(), times.median());
    for (const double p : percentiles)
      line += fmt::format(", percentile({:g}%) = {:.6f} ms", p, times.percentile(p));
    log('I', line);
  }
  log('I', fmt::format("Total Host Walltime: {:.6f} s", seconds));
  log('I', fmt::format("Total GPU Compute Time: {:.6f} s", column(runs, &Run::compute).sum() / 1000));
}

Json json_of(const std::vector<Run>& runs) {
  Json json = Json::array();
  for (const Run& run : runs) {
    const double uploaded = run.start + run.upload, computed = uploaded + run.compute;
    json.push_back({{"startEnqMs", uploaded},
                    {"endEnqMs", uploaded + run.enqueue},
                    {"startH2dMs", run.start},
                    {"endH2dMs", uploaded},
                    {"startComputeMs", uploaded},
                    {"endComputeMs", computed},
                    {"startD2hMs", computed},
                    {"endD2hMs", computed + run.download},
                    {"h2dMs", run.upload},
                    {"computeMs", run.compute},
                    {"d2hMs", run.download},
                    {"latencyMs", run.latency}});
  }
  return json;
}

}  // namespace

void report_times(const Flags& flags, const Engine& engine, const std::vector<Tensor>& inputs) {
  const std::vector<double> percentiles = percentiles_for(flags);
  const auto average_over = static_cast<std::size_t>(flags.number("avgRuns", 10));
  const std::vector<Run> runs = measure(flags, engine, inputs);
  if (flags.has("verbose")) print_averages(runs, average_over);
  print_summary(runs, percentiles);
  if (flags.has("exportTimes")) write_file(flags.text("exportTimes"), json_text(json_of(runs)));
}

}  // namespace tempra::cli::exec
