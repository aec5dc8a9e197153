#include <algorithm>

#include "cli/exec/log.h"
#include "cli/exec/stages.h"
#include "cli/outputs.h"
#include "core/error.h"
#include "cuda/backend.h"
#include "engine/open.h"
#include "engine/prepare.h"
#include "engine/signature.h"
#include "onnx/order.h"
#include "tempra/load_plugin.h"

namespace tempra::cli::exec {
namespace {

std::string device_for(const Flags& flags) {
  const int index = static_cast<int>(flags.number("device", 0));
  const std::optional<std::string> reason = cuda::why_unavailable(index);
  if (!reason || index > 0) return fmt::format("cuda:{}", index);
  log('W', "Running on the CPU, because no GPU can be used: " + *reason);
  return "cpu";
}

Log log_for(const Flags& flags) {
  return flags.has("verbose") ? Log([](std::string_view line) { log('V', line); }) : Log();
}

Precision precision_for(const Flags& flags) {
  if (flags.has("fp16")) return Precision::FP16;
  if (flags.has("bf16")) return Precision::BF16;
  if (flags.has("noTF32")) return Precision::FP32;
  log('I', "TF32 is on, as in TensorRT. --noTF32 gives exact fp32.");
  return Precision::TF32;
}

bool is_quantised(const onnx::Graph& graph) {
  return std::ranges::any_of(graph.nodes, [](const onnx::Node& node) {
    bool found = node.op_type == "DequantizeLinear";
    onnx::for_each_subgraph(node, [&](const onnx::Graph& subgraph) { found |= is_quantised(subgraph); });
    return found;
  });
}

std::vector<std::string> pinned_layers(const Flags& flags, const onnx::Model& model) {
  const std::string constraints = flags.text("precisionConstraints");
  if (constraints == "none") return {};
  if (!constraints.empty() && constraints != "prefer" && constraints != "obey") {
    fail("--precisionConstraints takes none, prefer or obey, not \"{}\"", constraints);
  }
  // A layer's own entry beats one with a '*', as in "*:fp32,conv1:fp16".
  const std::vector<std::string> layers = engine::layer_names(model);
  std::map<std::string, DType> exact, wild;
  for (const auto& [pattern, type] : flags.pairs("layerPrecisions")) {
    if (!pattern.contains('*')) exact[pattern] = parse_dtype(type);
    for (const std::string& layer : layers) {
      if (matches(pattern, layer)) wild[layer] = parse_dtype(type);
    }
  }
  exact.merge(wild);
  std::vector<std::string> pinned;
  for (const auto& [layer, type] : exact) {
    if (type == DType::F32) pinned.push_back(layer);
  }
  return pinned;
}

void add_io_types(const Flags& flags, const std::string& option, const std::vector<TensorInfo>& tensors,
                  std::map<std::string, DType>& types) {
  const auto formats = flags.pairs(option);
  if (formats.empty()) return;
  if (formats.size() != 1 && formats.size() != tensors.size()) {
    fail("--{} must have one entry, or one for each of the {} tensors", option, tensors.size());
  }
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const auto& [type, layouts] = formats[formats.size() == 1 ? 0 : i];
    if (const std::vector<std::string> all = split(layouts, '+'); !std::ranges::contains(all, "chw")) {
      unsupported("--{}: inputs and outputs have the model's own layout, chw, and not {}", option, layouts);
    }
    types[tensors[i].name] = parse_dtype(type);
  }
}

ShapeRanges ranges_for(const Flags& flags, const std::vector<TensorInfo>& inputs) {
  Shapes usual = flags.shapes("optShapes", inputs);
  usual.merge(flags.shapes("shapes", inputs));
  ShapeRanges ranges;
  for (const auto& [name, shape] : usual) ranges[name].fill(shape);
  for (const auto& [option, place] : {std::pair{"maxShapes", 2}, {"minShapes", 0}}) {
    for (const auto& [name, shape] : flags.shapes(option, inputs))
      ranges.try_emplace(name, std::array{shape, shape, shape}).first->second[place] = shape;
  }
  return ranges;
}

BuildOptions options_for(const Flags& flags, const onnx::Model& model) {
  std::vector<TensorInfo> inputs, outputs;
  for (const onnx::ValueInfo* input : onnx::required_inputs(model.graph))
    inputs.push_back(engine::describe(*input));
  for (const onnx::ValueInfo& output : model.graph.outputs) outputs.push_back({output.name});
  if (flags.has("int8") && !is_quantised(model.graph)) {
    unsupported("--int8: the model has no Q/DQ nodes, and Tempra does not calibrate. Use --fp16.");
  }
  const double level = flags.number("builderOptimizationLevel", 3);
  if (level > 5) fail("--builderOptimizationLevel goes from 0 to 5");

  BuildOptions options{.device = device_for(flags), .precision = precision_for(flags), .fast = level < 2};
  if (ShapeRanges ranges = ranges_for(flags, inputs); !ranges.empty())
    options.ranges.push_back(std::move(ranges));
  for (const char* option : {"optShapes", "shapes"}) {
    const Shapes shapes = flags.shapes(option, inputs);
    if (!shapes.empty() && options.shapes != std::vector{shapes}) options.shapes.push_back(shapes);
  }
  options.fp32_layers = pinned_layers(flags, model);
  add_io_types(flags, "inputIOFormats", inputs, options.io_types);
  add_io_types(flags, "outputIOFormats", outputs, options.io_types);
  options.cache_file = flags.text("timingCacheFile");
  options.progress = progress_line();
  options.log = log_for(flags);
  return options;
}

}  // namespace

Engine make_engine(const Flags& flags) {
  const std::string model = flags.text("onnx"), saved = flags.text("loadEngine");
  if (model.empty() && saved.empty())
    fail("give a model with --onnx=FILE, or an engine with --loadEngine=FILE");
  check_output(flags.text("saveEngine"), model);
  for (const std::string& plugin : flags.list("plugins")) {
    log('I', "Loading supplied plugin library: " + plugin);
    load_plugin(plugin);
  }
  const Stopwatch watch;
  Engine engine =
      saved.empty()
          ? build(model, options_for(flags, engine::read_onnx(model)))
          : load(saved, {.device = device_for(flags), .progress = progress_line(), .log = log_for(flags)});
  log('I', "Selected Device: " + engine.device_name());
  log('I', fmt::format("Precision: {}", name_of(engine.precision())));
  for (const std::string& note : engine.notes()) log('W', note);
  log('I',
      fmt::format("Engine {} in {:g} sec.", saved.empty() ? "built" : "loaded", watch.milliseconds() / 1000));
  if (flags.has("saveEngine")) engine.save(flags.text("saveEngine"));
  return engine;
}

}  // namespace tempra::cli::exec
