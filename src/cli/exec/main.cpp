// tempra-exec: trtexec's command line and log, over the same engine as the tempra command.
#include <algorithm>

#include "cli/exec/log.h"
#include "cli/exec/stages.h"
#include "cli/inputs.h"
#include "core/dtype.h"
#include "core/files.h"
#include "engine/messages.h"
#include "engine/signature.h"

namespace tempra::cli::exec {
namespace {

// Absent if an axis other than the batch is open, and nothing says how long it is.
std::optional<std::vector<Tensor>> inputs_for(const Flags& flags, const Engine& engine) {
  const std::vector<TensorInfo>& infos = engine.inputs();
  const Shapes given = flags.shapes(flags.has("shapes") ? "shapes" : "optShapes", infos);
  if (given.empty() && engine.tuned_shapes().empty()) return std::nullopt;
  std::vector<Tensor> inputs =
      sample_inputs(engine, {}, given.empty() ? std::vector<Shapes>{} : std::vector{given})[0];
  const auto is_open = [](const TensorInfo& info) {
    return !info.shape || std::ranges::contains(*info.shape, -1);
  };
  log('I', fmt::format("Input shapes: {}{}", shapes_text(engine, inputs),
                       given.empty() && std::ranges::any_of(infos, is_open)
                           ? ". No --shapes were given; the engine still takes every size."
                           : ""));
  for (const auto& [name, path] : flags.pairs("loadInputs")) {
    const Tensor& input = inputs[engine::find_input(infos, name)];
    const Bytes bytes = map_file(path);
    if (bytes.view.size() != input.byte_size()) {
      fail("{}: input \"{}\" ({} {}) takes {} bytes, but the file has {}", path, name, name_of(input.dtype()),
           to_string(input.shape()), input.byte_size(), bytes.view.size());
    }
    bytes.view.copy(static_cast<char*>(input.data()), input.byte_size());
  }
  return inputs;
}

void execute(const Flags& flags) {
  if (!flags.ignored().empty()) log('I', "Without effect here: " + engine::join(flags.ignored(), " "));
  const Engine engine = make_engine(flags);
  const bool times = !flags.has("skipInference");
  if (!times && !flags.has("dumpLayerInfo") && !flags.has("exportLayerInfo")) return;
  const std::optional<std::vector<Tensor>> inputs = inputs_for(flags, engine);
  if (!inputs) return log('W', "The model has open axes, so timing and reports need --shapes.");
  if (times) report_times(flags, engine, *inputs);
  Call call(engine, *inputs);
  report_outputs(flags, engine, call);
  report_layers(flags, engine, call);
}

int run(const std::vector<std::string>& words) {
  const auto announce = [&](std::string_view state) {
    fmt::print("&&&& {} tempra-exec [Tempra v{}] # {}\n", state, version(),
               printable(engine::join(words, " ")));
  };
  announce("RUNNING");
  try {
    const Flags flags({words.begin() + 1, words.end()});
    flags.has("help") ? fmt::print("{}", Flags::help()) : execute(flags);
  } catch (const std::exception& error) {
    log('E', error.what());
    announce("FAILED");
    return 1;
  }
  announce("PASSED");
  return 0;
}

}  // namespace
}  // namespace tempra::cli::exec

int main(int argc, char** argv) try {
  return tempra::cli::exec::run({argv, argv + argc});
} catch (const std::exception&) {
  // Standard output itself cannot be written.
  return 1;
}
