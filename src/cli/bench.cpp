#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/json.h"
#include "cli/measure.h"
#include "cli/terminal.h"
#include "core/error.h"

namespace tempra::cli {
namespace {

class Bench : public Command {
  std::vector<Option> options() override {
    return arguments_.after({
        {"MODEL", &model_, "", "An ONNX file or an engine", true},
        input_option(inputs_),
        {"--json", &json_, "", "Print JSON"},
    });
  }

  int run() override {
    const Stopwatch watch;
    const Engine engine = arguments_.open(model_);
    Json json = {{"device", engine.device_name()},
                 {"precision", name_of(engine.precision())},
                 {"ready_ms", watch.milliseconds()}};
    Table table = {{"shapes", "median", "fastest", "slowest", "runs/s"}};
    for (const std::vector<Tensor>& inputs : sample_inputs(engine, inputs_, arguments_.parse().shapes)) {
      Call call(engine, inputs);
      const Samples times = time_call(call, engine.device());
      const double median = times.median(), fastest = times.percentile(0), slowest = times.percentile(100);
      const std::string shapes = shapes_text(engine, inputs);
      table.push_back({shapes, time_text(median), time_text(fastest), time_text(slowest),
                       fmt::format("{:.1f}", 1000 / median)});
      json["results"].push_back({{"shapes", shapes},
                                 {"median_ms", median},
                                 {"min_ms", fastest},
                                 {"max_ms", slowest},
                                 {"samples", times.values.size()}});
    }
    json_ ? fmt::print("{}", json_text(json)) : print_table(table, "lrrrr");
    return 0;
  }

  std::string model_;
  std::vector<std::string> inputs_;
  bool json_ = false;
  EngineArguments arguments_;
};

}  // namespace

std::unique_ptr<Command> bench_command() { return std::make_unique<Bench>(); }

}  // namespace tempra::cli
