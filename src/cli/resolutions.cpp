#include <utility>

#include "cli/arguments.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "tempra/simplify.h"

namespace tempra::cli {
namespace {

class Resolutions : public Command {
  std::vector<Option> options() override {
    std::vector<Option> all = arguments_.after({
        {"IN", &model_, "", "An ONNX file", true},
        {"--sizes", &sizes_, "SIZES",
         "multiples-of-32, video, a file, or heights and widths: 480x640,720x1280", true},
        {"-o,--output", &folder_, "FOLDER", "Where to write; by default the current folder"},
        {"--dynamic", &dynamic_, "", "Also write the forms with open height and width, and with open batch"},
        {"--engines", &engines_, "", "Also build an engine for each size, with the options below"},
    });
    std::erase_if(all, [](const Option& option) { return option.names == "--shape"; });
    return all;
  }

  int run() override {
    const BuildOptions options = arguments_.parse();
    const std::vector<ImageSize> sizes = listed_sizes();
    const ResolutionsReport result = write_resolutions(model_, sizes, folder_, dynamic_);
    for (const std::string& rewrite : result.rewrites) report("rewrote", rewrite);
    int status = 0;
    for (std::size_t i = 0; i < result.files.size(); ++i) {
      const auto& [file, refusal] = result.files[i];
      try {
        if (!refusal.empty()) fail("{} was not written: {}", file.string(), refusal);
        fmt::print("{}\n", file.string());
        if (engines_ && i < sizes.size()) build_engine(file, options);
      } catch (const Error& error) {
        report("error", error.what());
        status = 1;
      }
    }
    return status;
  }

  std::vector<ImageSize> listed_sizes() const {
    try {
      return parse_sizes(sizes_);
    } catch (const Error& error) {
      std::error_code ignored;
      if (std::filesystem::exists(sizes_, ignored)) throw;
      throw UsageError(error.what());
    }
  }

  void build_engine(std::filesystem::path file, const BuildOptions& options) {
    const Engine engine = build(file, options);
    if (!std::exchange(reported_, true)) report_engine(engine);
    engine.save(file.replace_extension(".engine"));
    fmt::print("{}\n", file.string());
  }

  std::string model_, sizes_, folder_;
  bool dynamic_ = false, engines_ = false, reported_ = false;
  EngineArguments arguments_;
};

}  // namespace

std::unique_ptr<Command> resolutions_command() { return std::make_unique<Resolutions>(); }

}  // namespace tempra::cli
