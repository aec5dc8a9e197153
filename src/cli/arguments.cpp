#include "cli/arguments.h"

#include <algorithm>
#include <charconv>

#include "cli/terminal.h"
#include "core/error.h"
#include "engine/device.h"
#include "engine/open.h"

namespace tempra::cli {
namespace {

// "name=value", where the name may hold a '=' itself, or only "value".
std::pair<std::string, std::string> split_name(const std::string& text, const std::string& no_name) {
  const std::size_t mark = text.rfind('=');
  if (mark == std::string::npos) return {no_name, text};
  return {text.substr(0, mark), text.substr(mark + 1)};
}

}  // namespace

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    parts.emplace_back(text.substr(0, end));
  }
  parts.emplace_back(text);
  return parts;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  if (text == "scalar") return shape;
  for (const std::string& part : split(text, 'x')) {
    std::int64_t length = -1;
    const char* const end = part.data() + part.size();
    if (std::from_chars(part.data(), end, length).ptr != end || length < 0) {
      throw UsageError(fmt::format("\"{}\" is not a shape. Write it as 1x3x224x224, or as scalar.", text));
    }
    shape.push_back(length);
  }
  return shape;
}

Shapes parse_shapes(std::string_view text) {
  Shapes shapes;
  for (const std::string& part : split(text, ',')) {
    const auto [name, shape] = split_name(part, "");
    if (!shapes.emplace(name, parse_shape(shape)).second || (shapes.size() > 1 && shapes.contains(""))) {
      throw UsageError(
          fmt::format("\"{}\" is not one set of shapes. Write it as a=1x3x224x224,b=1x128.", text));
    }
  }
  return shapes;
}

std::vector<Option> EngineArguments::after(std::vector<Option> own) {
  const Option shared[] = {
      {"--device", &device, "DEVICE", "auto (the default), cpu, cuda or cuda:N"},
      {"--precision", &precision, "NAME", "fp32 (the default), tf32, fp16 or bf16"},
      {"--shape", &shapes, "a=1x3x8x8,...", "One set of input shapes; may be repeated"},
      {"--threads", &threads, "N", "CPU threads; by default as many as may be used"},
      {"--fast", &fast, "", "Choose kernels by the cost model, and time none"},
      {"--fp32-layer", &fp32_layers, "NAME", "Keep this node in fp32; may be repeated"},
      {"--io-type", &io_types, "[NAME=]TYPE", "Element type of an input or output, or of all float32 ones"},
      {"--verbose", &verbose, "", "Tell where each custom operator was looked for and found"},
  };
  own.insert(own.end(), std::begin(shared), std::end(shared));
  return own;
}

BuildOptions EngineArguments::parse() const try {
  if (device != "auto") engine::parse_device(device);
  if (threads < 0) fail("--threads cannot be negative");
  BuildOptions options{.device = device, .threads = threads, .fast = fast, .fp32_layers = fp32_layers};
  if (!precision.empty()) options.precision = parse_precision(precision);
  for (const std::string& set : shapes) options.shapes.push_back(parse_shapes(set));
  for (const std::string& entry : io_types) {
    const auto [name, type] = split_name(entry, "*");
    options.io_types[name] = parse_dtype(type);
  }
  options.progress = progress_line();
  if (verbose) options.log = [](std::string_view line) { report("lookup", line); };
  return options;
} catch (const Error& error) {
  throw UsageError(error.what());
}

Engine EngineArguments::open(const std::string& path) const {
  const BuildOptions options = parse();
  const bool is_built = engine::is_engine_file(path);
  if (is_built && !(precision.empty() && fp32_layers.empty() && io_types.empty())) {
    throw UsageError(path + " is an engine, so its precision and types are settled. Use the ONNX model.");
  }
  Engine engine =
      is_built ? load(path, {device, threads, options.progress, options.log}) : build(path, options);
  report_engine(engine);
  return engine;
}

void report_engine(const Engine& engine) {
  report("device", engine.device_name());
  for (const std::string& note : engine.notes()) report("note", note);
}

}  // namespace tempra::cli
