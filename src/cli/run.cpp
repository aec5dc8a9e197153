#include <algorithm>

#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "core/dtype.h"
#include "tempra/io.h"

namespace tempra::cli {
namespace {

namespace fs = std::filesystem;

std::string first_values(const Tensor& tensor) {
  constexpr std::int64_t kShown = 6;
  if (is_coded(tensor.dtype())) return "";
  const Tensor head(tensor.dtype(), {std::min(tensor.size(), kShown)}, tensor.data());
  std::string text;
  for (const double value : to_doubles(head)) text += fmt::format("{:.7g} ", value);
  return tensor.size() > kShown ? text + "..." : text;
}

// One output goes to the file that `output` names. Otherwise that is a folder.
std::vector<fs::path> paths_for(const Engine& engine, const fs::path& output) {
  std::error_code error;
  const bool is_folder = !output.has_filename() || fs::is_directory(output, error);
  if (!is_folder && engine.outputs().size() == 1) {
    if (!output.has_extension() || output.extension() == ".npy") return {output};
    throw UsageError(
        fmt::format("outputs are NumPy arrays, so -o must end in .npy, not {}", output.extension().string()));
  }
  if (!is_folder && output.extension() == ".npy") {
    throw UsageError(
        fmt::format("the model has {} outputs, so -o must be a folder", engine.outputs().size()));
  }
  fs::create_directories(output, error);
  if (error) fail("{}: cannot make the folder: {}", output.string(), error.message());
  std::vector<fs::path> paths;
  for (const std::string& name : npy_names(engine.outputs())) paths.push_back(output / name);
  return paths;
}

class Run : public Command {
  std::vector<Option> options() override {
    return arguments_.after({
        {"MODEL", &model_, "", "An ONNX file or an engine", true},
        input_option(inputs_),
        {"-o,--output", &output_, "PATH", "A .npy file, or a folder for several outputs"},
    });
  }

  int run() override {
    const std::vector<Shapes> shapes = arguments_.parse().shapes;
    if (shapes.size() > 1)
      throw UsageError("run takes one --shape. Join several inputs' shapes with commas.");
    // One run does not repay tuning.
    arguments_.fast = true;
    const Engine engine = arguments_.open(model_);
    const std::vector<Tensor> inputs = read_inputs(engine, inputs_, shapes.empty() ? Shapes{} : shapes[0]);
    const std::vector<fs::path> paths =
        output_.empty() ? std::vector<fs::path>{} : paths_for(engine, output_);
    for (const fs::path& path : paths) check_output(path, model_);

    const std::vector<Tensor> outputs = Context(engine).run(inputs);
    Table table;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!paths.empty()) write_npy(paths[i], outputs[i]);
      table.push_back({engine.outputs()[i].name, std::string(name_of(outputs[i].dtype())),
                       to_string(outputs[i].shape()),
                       paths.empty() ? first_values(outputs[i]) : paths[i].string()});
    }
    print_table(table, "llll");
    return 0;
  }

  std::string model_, output_;
  std::vector<std::string> inputs_;
  EngineArguments arguments_;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<Run>(); }

}  // namespace tempra::cli
