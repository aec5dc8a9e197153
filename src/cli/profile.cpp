#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/measure.h"
#include "cli/outputs.h"
#include "cli/profile_page.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "core/files.h"

namespace tempra::cli {
namespace {

// A fused layer's name can be very long. The files have all of it.
std::string shortened(const std::string& name) {
  constexpr std::size_t kLongest = 64;
  const std::size_t end = name.rfind(" + ", kLongest);
  return name.size() <= kLongest || end == std::string::npos ? name : name.substr(0, end) + " + ...";
}

Table table_of(const Profile& profile) {
  const double sum = profile.sum();
  Table table = {{"layer", "time", "share", "arithmetic", "memory", "kernel"}};
  for (const LayerTimes& layer : profile.layers) {
    table.push_back({shortened(layer.layer.name), time_text(layer.times.median()),
                     fmt::format("{:.1f}%", 100 * layer.times.median() / sum),
                     quantity_text(layer.flop_rate(), "FLOP/s"), quantity_text(layer.byte_rate(), "B/s"),
                     layer.layer.kernel});
  }
  table.push_back({fmt::format("sum of {} layers", profile.layers.size()), time_text(sum)});
  table.push_back({"end to end", time_text(profile.end_to_end)});
  return table;
}

std::string csv_cell(std::string text) {
  // A spreadsheet would take it for a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(0, 1, '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string csv_of(const Profile& profile) {
  std::string csv = "layer_name";
  const std::size_t iterations = profile.layers.empty() ? 0 : profile.layers[0].times.values.size();
  for (std::size_t i = 1; i <= iterations; ++i) csv += fmt::format(",iter {}", i);
  for (const LayerTimes& layer : profile.layers) {
    csv += '\n' + csv_cell(layer.layer.name);
    for (const double time : layer.times.values) csv += fmt::format(",{:.6f}", time);
  }
  return csv + '\n';
}

std::string json_of(const Profile& profile) {
  const double sum = profile.sum();
  Json layers = Json::array();
  for (const LayerTimes& layer : profile.layers) {
    layers.push_back({{"name", layer.layer.name},
                      {"kernel", layer.layer.kernel},
                      {"median_ms", layer.times.median()},
                      {"share", layer.times.median() / sum},
                      {"flops", layer.layer.flops},
                      {"bytes", layer.layer.bytes},
                      {"flops_per_second", layer.flop_rate()},
                      {"bytes_per_second", layer.byte_rate()}});
  }
  return json_text({{"model", profile.model},
                    {"device", profile.device},
                    {"precision", profile.precision},
                    {"shapes", profile.shapes},
                    {"end_to_end_ms", profile.end_to_end},
                    {"layer_sum_ms", sum},
                    {"layers", layers}});
}

// The Trace Event format, which Perfetto reads: the layers' medians one after another, and a whole run.
std::string trace_of(const Profile& profile) {
  Json events = Json::array();
  const auto track = [&](int id, std::string_view name) {
    events.push_back(
        {{"name", "thread_name"}, {"ph", "M"}, {"pid", 1}, {"tid", id}, {"args", {{"name", name}}}});
  };
  const auto slice = [&](int id, const std::string& name, double start, double length, const Json& details) {
    events.push_back({{"name", name},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", id},
                      {"ts", start * 1000},
                      {"dur", length * 1000},
                      {"args", details}});
  };
  track(1, "end to end");
  slice(1, profile.model, 0, profile.end_to_end, {{"device", profile.device}, {"shapes", profile.shapes}});
  track(2, "layers");
  double now = 0;
  for (const auto& [layer, times] : profile.layers) {
    slice(2, layer.name, now, times.median(),
          {{"kernel", layer.kernel}, {"flops", layer.flops}, {"bytes", layer.bytes}});
    now += times.median();
  }
  return json_text({{"displayTimeUnit", "ns"}, {"traceEvents", events}});
}

class ProfileCommand : public Command {
  std::vector<Option> options() override {
    return arguments_.after({
        {"MODEL", &model_, "", "An ONNX file or an engine", true},
        input_option(inputs_),
        {"--iterations", &iterations_, "N", "Runs to take each layer's median over; 15 by default"},
        {"--csv", &csv_, "FILE", "Write each layer's time in each run, in milliseconds"},
        {"--json", &json_, "FILE", "Write the table as JSON"},
        {"--trace", &trace_, "FILE", "Write a trace for Perfetto"},
        {"--html", &html_, "FILE", "Write a page with a timeline and a roofline plot"},
    });
  }

  int run() override {
    if (iterations_ < 1) throw UsageError("--iterations must be at least 1");
    if (arguments_.shapes.size() > 1) throw UsageError("profile takes one --shape");
    for (const std::string& path : {csv_, json_, trace_, html_}) check_output(path, model_);
    const Engine engine = arguments_.open(model_);
    const std::vector<Tensor> inputs = sample_inputs(engine, inputs_, arguments_.parse().shapes).front();
    Profile profile{model_, engine.device_name(), std::string(name_of(engine.precision())),
                    shapes_text(engine, inputs)};
    report("shapes", profile.shapes);

    Call call(engine, inputs);
    profile.end_to_end = time_call(call, engine.device()).median();
    profile.layers = time_layers(call, iterations_);
    print_table(table_of(profile), "lrrrrl");
    if (!csv_.empty()) write_file(csv_, csv_of(profile));
    if (!json_.empty()) write_file(json_, json_of(profile));
    if (!trace_.empty()) write_file(trace_, trace_of(profile));
    if (!html_.empty()) write_file(html_, profile_page(profile));
    return 0;
  }

  std::string model_, csv_, json_, trace_, html_;
  std::vector<std::string> inputs_;
  int iterations_ = 15;
  EngineArguments arguments_;
};

}  // namespace

std::unique_ptr<Command> profile_command() { return std::make_unique<ProfileCommand>(); }

}  // namespace tempra::cli
