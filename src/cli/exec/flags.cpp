#include "cli/exec/flags.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "cli/arguments.h"
#include "core/error.h"
#include "engine/signature.h"

namespace tempra::cli::exec {
namespace {

struct Flag {
  /// The present name, and then older ones.
  std::string_view names;
  /// Empty for a switch.
  std::string_view value;
  std::string_view help;
};

constexpr Flag kFlags[] = {
    {"onnx", "FILE", "The model to build"},
    {"saveEngine", "FILE", "Write the engine"},
    {"loadEngine", "FILE", "Open an engine in place of building one"},
    {"timingCacheFile", "FILE", "Reuse and keep kernels and tuning choices"},
    {"skipInference buildOnly", "", "Stop after building"},
    {"noTF32", "", "Exact fp32 products"},
    {"fp16 best", "", "fp16 products"},
    {"bf16", "", "bf16 products"},
    {"int8", "", "Only for a model with QuantizeLinear and DequantizeLinear nodes"},
    {"layerPrecisions", "NAME:fp32,...", "Keep layers in fp32"},
    {"precisionConstraints", "none|prefer|obey", "With none, --layerPrecisions is ignored"},
    {"inputIOFormats", "TYPE:chw,...", "Inputs' element types, by position; one entry applies to all"},
    {"outputIOFormats", "TYPE:chw,...", "The same for outputs"},
    {"shapes", "NAME:1x3x8x8,...", "The shapes to time"},
    {"optShapes", "NAME:1x3x8x8,...", "The shapes to tune for"},
    {"minShapes", "NAME:1x3x8x8,...", "Only checked and recorded: an engine takes every size"},
    {"maxShapes", "NAME:1x3x8x8,...", "The same"},
    {"plugins staticPlugins dynamicPlugins", "FILE", "A plugin library, or ONNX functions; may be repeated"},
    {"loadInputs", "NAME:FILE,...", "Raw inputs, in place of seeded random ones"},
    {"warmUp", "MS", "Run at least this long before timing (200)"},
    {"duration", "SECONDS", "Time for at least this long (3)"},
    {"iterations", "N", "Time at least this many runs (10)"},
    {"avgRuns", "N", "Runs in each average that --verbose prints (10)"},
    {"percentile", "P,...", "The percentiles to report (90,95,99)"},
    {"infStreams streams", "N", "Contexts that run side by side (1)"},
    {"noDataTransfers", "", "Leave out the copies to and from the device"},
    {"includeDataTransfers", "", "Time those copies too, as is the default"},
    {"device", "N", "The GPU to use"},
    {"builderOptimizationLevel", "0..5", "Below 2, kernels are chosen without timing them"},
    {"verbose", "", "Log more"},
    {"dumpOutput", "", "Print the outputs"},
    {"dumpProfile", "", "Print each layer's time"},
    {"dumpLayerInfo", "", "Print the layers"},
    {"exportTimes", "FILE", "Write each run's times as JSON"},
    {"exportProfile", "FILE", "Write each layer's time as JSON"},
    {"exportOutput", "FILE", "Write the outputs as JSON"},
    {"exportLayerInfo", "FILE", "Write the layers as JSON"},
    {"help", "", "Print this"},
};

constexpr std::string_view kIgnored =
    "workspace memPoolSize explicitBatch tacticSources avgTiming minTiming useSpinWait stronglyTyped "
    "useCudaGraph noCudaGraph separateProfileRun profilingVerbosity nvtxMode threads exposeDMA "
    "noBuilderCache "
    "noCompilationCache allowGPUFallback sparsity maxAuxStreams directIO heuristic preview versionCompatible "
    "hardwareCompatibilityLevel excludeLeanRuntime useManagedMemory allocationStrategy layerOutputTypes";

constexpr std::pair<std::string_view, std::string_view> kRefused[] = {
    {"useDLACore", "Tempra does not run on a DLA. Leave the option out to use the GPU."},
    {"calib", "Tempra does not calibrate. Quantise the model to Q/DQ nodes first, or use --fp16."},
    {"fp8 int4", "Tempra has no kernels of that precision. Use --fp16."},
    {"setPluginsToSerialize", "an engine never holds or loads a library. Give it with --plugins each time."},
    {"deploy model uff", "Tempra reads only ONNX. Convert the model, and give it with --onnx."},
    {"batch maxBatch", "an ONNX model has an explicit batch axis. Give its length with --shapes."},
    {"refit stripWeights", "an engine's weights are fixed. Build again with the new ones."},
};

bool is_among(std::string_view names, const std::string& name) {
  const std::vector<std::string> all = split(names, ' ');
  return std::ranges::contains(all, name);
}

}  // namespace

Flags::Flags(const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (!word.starts_with("--") && word != "-h") fail("unknown option {}. Options are --key=value.", word);
    const std::size_t mark = word.find('=');
    const std::string name = word == "-h" ? "help" : word.substr(0, mark).substr(2);
    for (const auto& [names, reason] : kRefused) {
      if (is_among(names, name)) unsupported("--{}: {}", name, reason);
    }
    if (is_among(kIgnored, name)) {
      ignored_.push_back("--" + name);
      continue;
    }
    const Flag* flag = std::ranges::find_if(kFlags, [&](const Flag& f) { return is_among(f.names, name); });
    if (flag == std::end(kFlags)) fail("unknown option --{}. See --help.", name);
    const std::string value = mark == std::string::npos ? "" : word.substr(mark + 1);
    if (flag->value.empty() && mark != std::string::npos) fail("--{} takes no value", name);
    if (!flag->value.empty() && value.empty()) fail("--{0} needs a value: --{0}={1}", name, flag->value);
    values_[split(flag->names, ' ')[0]].push_back(value);
  }
}

std::string Flags::text(const std::string& name) const { return has(name) ? values_.at(name).back() : ""; }

double Flags::number(const std::string& name, double otherwise) const {
  return has(name) ? parse_number(text(name), name) : otherwise;
}

std::vector<std::string> Flags::list(const std::string& name) const {
  std::vector<std::string> items;
  if (!has(name)) return items;
  for (const std::string& value : values_.at(name))
    items.append_range(split(value, ',') | std::views::as_rvalue);
  return items;
}

std::vector<std::pair<std::string, std::string>> Flags::pairs(const std::string& name) const {
  std::vector<std::pair<std::string, std::string>> result;
  for (const std::string& item : list(name)) {
    const std::size_t mark = item.rfind(':');
    if (mark == std::string::npos) fail("--{}: \"{}\" must have two parts with a colon between", name, item);
    std::string key = item.substr(0, mark);
    if (key.size() > 1 && key.starts_with('\'') && key.ends_with('\'')) key = key.substr(1, key.size() - 2);
    result.emplace_back(key, item.substr(mark + 1));
  }
  return result;
}

Shapes Flags::shapes(const std::string& name, const std::vector<TensorInfo>& inputs) const {
  Shapes exact, wild;
  for (const auto& [pattern, text] : pairs(name)) {
    bool is_used = false;
    for (const TensorInfo& input : inputs) {
      if (!matches(pattern, input.name)) continue;
      (pattern == input.name ? exact : wild)[input.name] = parse_shape(text);
      is_used = true;
    }
    if (!is_used) engine::find_input(inputs, pattern);
  }
  exact.merge(wild);
  for (const auto& [input, shape] : exact)
    engine::check_shape(inputs[engine::find_input(inputs, input)], shape);
  return exact;
}

std::string Flags::help() {
  std::string text = "Builds and times an engine with trtexec's options.\n\n";
  for (const Flag& flag : kFlags) {
    std::string usage;
    for (const std::string& name : split(flag.names, ' ')) usage += (usage.empty() ? "--" : ", --") + name;
    if (!flag.value.empty()) usage.append("=").append(flag.value);
    text += fmt::format("  {:<41} {}\n", usage, flag.help);
  }
  text += "\nAccepted, and without effect:";
  int count = 0;
  for (const std::string& name : split(kIgnored, ' ')) text += (count++ % 5 == 0 ? "\n  --" : " --") + name;
  return text + '\n';
}

double parse_number(const std::string& text, const std::string& option) {
  double value = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, value).ptr != end || !(value >= 0 && value <= 1e9)) {
    fail("--{} takes a number from 0 to a billion, not \"{}\"", option, text);
  }
  return value;
}

bool matches(std::string_view pattern, std::string_view name) {
  const std::size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == name;
  return name.size() + 1 >= pattern.size() && name.starts_with(pattern.substr(0, star)) &&
         name.ends_with(pattern.substr(star + 1));
}

}  // namespace tempra::cli::exec
