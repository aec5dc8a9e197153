#include "cli/arguments.h"
#include "cli/measure.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "core/error.h"

namespace tempra::cli {
namespace {

class Build : public Command {
  std::vector<Option> options() override {
    return arguments_.after({
        {"MODEL", &model_, "", "An ONNX file", true},
        {"-o,--output", &output_, "FILE", "The engine to write; by default MODEL with the ending .engine"},
    });
  }

  int run() override {
    const BuildOptions options = arguments_.parse();
    if (output_.empty()) output_ = std::filesystem::path(model_).replace_extension(".engine");
    check_output(output_, model_);
    const Stopwatch watch;
    const Engine engine = build(model_, options);
    report_engine(engine);
    engine.save(output_);
    report("built", fmt::format("{} ({}) in {}", output_, name_of(engine.precision()),
                                time_text(watch.milliseconds())));
    return 0;
  }

  std::string model_, output_;
  EngineArguments arguments_;
};

}  // namespace

std::unique_ptr<Command> build_command() { return std::make_unique<Build>(); }

}  // namespace tempra::cli
