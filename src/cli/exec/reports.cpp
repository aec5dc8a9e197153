#include <algorithm>

#include "cli/exec/log.h"
#include "cli/exec/stages.h"
#include "cli/json.h"
#include "core/dtype.h"
#include "core/files.h"

namespace tempra::cli::exec {
namespace {

void report_profile(const Flags& flags, const std::vector<LayerTimes>& layers, int count) {
  double total = std::numeric_limits<double>::min();
  for (const LayerTimes& layer : layers) total += layer.times.sum();
  Json json = Json::array({{{"count", count}}});
  std::string text = fmt::format("=== Profile ({} iterations) ===\n{:>11}{:>13}{:>13}{:>10}   Layer", count,
                                 "Time(ms)", "Avg.(ms)", "Median(ms)", "Time(%)");
  for (const auto& [layer, times] : layers) {
    const double sum = times.sum(), percentage = 100 * sum / total;
    json.push_back({{"name", layer.name},
                    {"timeMs", sum},
                    {"averageMs", sum / count},
                    {"medianMs", times.median()},
                    {"percentage", percentage}});
    text += fmt::format("\n{:11.2f}{:13.4f}{:13.4f}{:10.1f}   {}", sum, sum / count, times.median(),
                        percentage, printable(layer.name));
  }
  if (flags.has("dumpProfile")) log('I', text);
  if (flags.has("exportProfile")) write_file(flags.text("exportProfile"), json_text(json));
}

Json json_of(const std::vector<TensorInfo>& tensors) {
  Json json = Json::array();
  for (const TensorInfo& tensor : tensors) {
    json.push_back(
        {{"Name", tensor.name}, {"Dimensions", *tensor.shape}, {"Format/Datatype", name_of(tensor.dtype)}});
  }
  return json;
}

void report_layer_info(const Flags& flags, const Engine& engine, const std::vector<LayerTimes>& layers) {
  Json json = {{"Layers", Json::array()}, {"Bindings", Json::array()}};
  std::string text = "Layers:";
  for (const auto& [layer, times] : layers) {
    json["Layers"].push_back({{"Name", layer.name},
                              {"LayerType", layer.kernel.substr(0, layer.kernel.find(' '))},
                              {"Inputs", json_of(layer.inputs)},
                              {"Outputs", json_of(layer.outputs)},
                              {"TacticName", layer.kernel}});
    text += '\n' + printable(layer.name);
  }
  text += "\nBindings:";
  for (const auto* side : {&engine.inputs(), &engine.outputs()}) {
    for (const TensorInfo& tensor : *side) {
      json["Bindings"].push_back(tensor.name);
      text += '\n' + printable(tensor.name);
    }
  }
  if (flags.has("dumpLayerInfo")) log('I', text);
  if (flags.has("exportLayerInfo")) write_file(flags.text("exportLayerInfo"), json_text(json));
}

}  // namespace

void report_outputs(const Flags& flags, const Engine& engine, Call& call) {
  if (!flags.has("dumpOutput") && !flags.has("exportOutput")) return;
  Json json = Json::array();
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor output = call.context.to_host(call.outputs[i]);
    const std::string &name = engine.outputs()[i].name, dimensions = to_string(output.shape());
    if (is_coded(output.dtype()))
      unsupported("cannot print \"{}\", which holds {}", name, name_of(output.dtype()));
    const Json values = is_float(output.dtype()) ? Json(to_doubles(output)) : Json(to_integers(output));
    json.push_back({{"name", name}, {"dimensions", dimensions}, {"values", values}});
    if (!flags.has("dumpOutput")) continue;
    std::string line;
    for (const Json& value : values) {
      line += (value.is_number_float() ? fmt::format("{:g}", value.get<double>()) : value.dump()) + ' ';
    }
    log('I', fmt::format("{}{}: ({})\n{}", i == 0 ? "Output Tensors:\n" : "", name, dimensions, line));
  }
  if (flags.has("exportOutput")) write_file(flags.text("exportOutput"), json_text(json));
}

void report_layers(const Flags& flags, const Engine& engine, Call& call) {
  const bool profiles = flags.has("dumpProfile") || flags.has("exportProfile");
  if (!profiles && !flags.has("dumpLayerInfo") && !flags.has("exportLayerInfo")) return;
  const int count = profiles ? std::max(static_cast<int>(flags.number("iterations", 10)), 1) : 1;
  const std::vector<LayerTimes> layers = time_layers(call, count);
  report_layer_info(flags, engine, layers);
  report_profile(flags, layers, count);
}

}  // namespace tempra::cli::exec
