#include <CLI/CLI.hpp>
#include <cstdio>

#include "cli/command.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "tempra/engine.h"
#include "tempra/load_plugin.h"

namespace tempra::cli {
namespace {

struct Entry {
  const char* name;
  const char* summary;
  std::unique_ptr<Command> (*make)();
};

constexpr Entry kCommands[] = {
    {"build", "Compile an ONNX model into an engine", build_command},
    {"run", "Run a model or an engine on inputs from files", run_command},
    {"bench", "Time a model or an engine", bench_command},
    {"profile", "Time each layer", profile_command},
    {"compare", "Compare the outputs of two models, engines, devices or precisions", compare_command},
    {"inspect", "Describe a model or an engine", inspect_command},
    {"doctor", "Report the devices, the kernel compiler and the cache", doctor_command},
    {"simplify", "Write a smaller, equivalent ONNX model", simplify_command},
    {"resolutions", "Write an ONNX model at many picture sizes", resolutions_command},
};

void add_option(CLI::App& app, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.value)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  const auto take = [value = option.value](const CLI::results_t& texts) {
    if (auto* const* list = std::get_if<std::vector<std::string>*>(&value)) **list = texts;
    if (auto* const* text = std::get_if<std::string*>(&value)) **text = texts.back();
    if (auto* const* number = std::get_if<int*>(&value))
      return CLI::detail::lexical_cast(texts.back(), **number);
    if (auto* const* real = std::get_if<double*>(&value))
      return CLI::detail::lexical_cast(texts.back(), **real);
    return true;
  };
  CLI::Option* added = app.add_option(option.names, CLI::callback_t(take), option.help);
  added->type_name(option.placeholder)->required(option.required);
  if (std::holds_alternative<std::vector<std::string>*>(option.value)) added->take_all();
}

int dispatch(int argc, char** argv) {
  CLI::App app("Tempra compiles an ONNX model into a fast engine for an NVIDIA GPU or a CPU.", "tempra");
  app.set_version_flag("--version", fmt::format("tempra {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(34);
  std::map<const CLI::App*, std::unique_ptr<Command>> commands;
  std::vector<std::string> plugins;
  for (const Entry& entry : kCommands) {
    CLI::App* parser = app.add_subcommand(entry.name, entry.summary);
    for (const Option& option : (commands[parser] = entry.make())->options()) add_option(*parser, option);
    if (entry.make != doctor_command) {
      add_option(*parser,
                 {"--plugin", &plugins, "FILE", "A plugin library, or ONNX functions; may be repeated"});
    }
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}\nSee --help.", error.what()));
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return 2;
  }
  for (const std::string& plugin : plugins) load_plugin(plugin);
  return commands.at(app.get_subcommands().front())->run();
}

}  // namespace
}  // namespace tempra::cli

int main(int argc, char** argv) {
  using namespace tempra::cli;
  try {
    const int status = dispatch(argc, argv);
    if (std::fflush(stdout) != 0) tempra::fail("cannot write the results to standard output");
    return status;
  } catch (const UsageError& error) {
    report("error", error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    report("error", "out of memory");
  } catch (const std::exception& error) {
    report("error", error.what());
  }
  return 1;
}
