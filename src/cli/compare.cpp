#include <algorithm>
#include <set>

#include "cli/arguments.h"
#include "cli/inputs.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "engine/difference.h"
#include "engine/file.h"
#include "engine/messages.h"
#include "engine/open.h"
#include "engine/plugins.h"
#include "engine/prepare.h"
#include "ir/reference.h"
#include "lower/lower.h"
#include "onnx/io.h"
#include "tempra/io.h"

namespace tempra::cli {
namespace {

using engine::difference, engine::Difference, engine::Tolerance;

namespace fs = std::filesystem;
using Tensors = std::vector<Tensor>;

bool is_saved(const fs::path& path) { return path.extension() == ".npy" || fs::is_directory(path); }

// The files in a folder of outputs, or the one file, as if they were a model's outputs.
std::vector<TensorInfo> list_saved(const fs::path& path) {
  if (!fs::is_directory(path)) return {{path.stem()}};
  std::set<std::string> names;
  for (const fs::path& file : fs::directory_iterator(path)) {
    if (file.extension() == ".npy") names.insert(file.stem());
  }
  if (names.empty()) fail("{}: the folder holds no .npy files", path.string());
  std::vector<TensorInfo> outputs;
  for (const std::string& name : names) outputs.push_back({name});
  return outputs;
}

Tensors read_saved(const fs::path& path, const std::vector<TensorInfo>& outputs) {
  if (!fs::is_directory(path)) {
    if (outputs.size() != 1)
      fail("{}: there are {} outputs, so give a folder", path.string(), outputs.size());
    return {read_npy(path)};
  }
  const std::vector<std::string> names = npy_names(outputs);
  Tensors tensors;
  for (std::size_t i = 0; i < names.size(); ++i) {
    // Other tools keep characters of a name that `tempra run` replaces.
    const fs::path verbatim = path / (outputs[i].name + ".npy");
    const bool is_verbatim = !outputs[i].name.contains('/') && !fs::exists(path / names[i]);
    tensors.push_back(read_npy(is_verbatim ? verbatim : path / names[i]));
  }
  return tensors;
}

// `tensors` in the order of `wanted`: by name if all names match, and otherwise as they are.
Tensors matched(const Tensors& tensors, const std::vector<TensorInfo>& given,
                const std::vector<TensorInfo>& wanted, std::string_view what) {
  Tensors result;
  for (const TensorInfo& info : wanted) {
    const auto found = std::ranges::find(given, info.name, &TensorInfo::name);
    if (found != given.end()) result.push_back(tensors[found - given.begin()]);
  }
  if (result.size() == wanted.size()) return result;
  if (given.size() != wanted.size()) fail("the two models' {} differ in both names and number", what);
  return tensors;
}

// What the plain evaluator makes of the model in fp32. An ONNX file is taken as it is, unsimplified.
Tensors evaluate_reference(const std::string& path, const BuildOptions& options, const Engine& engine,
                           const Tensors& inputs) {
  const bool is_built = engine::is_engine_file(path);
  onnx::Model model = is_built ? onnx::parse_model(engine::parse_file(map_file(path)).model)
                               : engine::linked(onnx::read_model(path));
  if (!options.io_types.empty() || !lower::unsupported_nodes(model).empty()) {
    model = engine::prepare(std::move(model), {.io_types = options.io_types});
  }
  lower::Options lowering;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    lowering.inputs.push_back({inputs[i].dtype(), to_dims(inputs[i].shape())});
    lowering.known[engine.inputs()[i].name] = inputs[i];
  }
  return ir::evaluate(lower::lower_model(model, lowering), inputs);
}

class Compare : public Command {
  std::vector<Option> options() override {
    return a_arguments_.after({
        {"A", &a_, "", "An ONNX file, an engine, or saved outputs: a .npy file or a folder", true},
        {"B", &b_, "", "What to hold it to; by default the reference evaluator"},
        input_option(inputs_),
        {"--rtol", &tolerance_.relative, "R", "Relative tolerance; 1e-3 in fp32, and otherwise 1e-2"},
        {"--atol", &tolerance_.absolute, "A", "Absolute tolerance; 1e-4 in fp32, and otherwise 1e-2"},
        {"--device-b", &b_arguments_.device, "DEVICE", "B's device. Without B, A runs again there"},
        {"--precision-b", &b_arguments_.precision, "NAME",
         "B's precision. Without B, A is built again in it"},
        {"--layers", &layers_, "", "On a mismatch, find the layers of A to pin to fp32"},
    });
  }

  int run() override {
    if (b_.empty() && (b_arguments_.device != "auto" || !b_arguments_.precision.empty())) b_ = a_;
    if (a_arguments_.shapes.size() > 1) throw UsageError("compare takes one --shape");
    if (is_saved(a_) && b_.empty())
      throw UsageError("saved outputs need a model or other outputs to compare with");
    if (is_saved(a_) && !is_saved(b_)) {
      std::swap(a_, b_);
      report("note", fmt::format("{} is taken as A, and the saved outputs as B", a_));
    }
    if (layers_ && (is_saved(a_) || engine::is_engine_file(a_))) {
      throw UsageError("--layers builds A again, so A must be an ONNX file");
    }
    if (is_saved(a_)) {
      const std::vector<TensorInfo> outputs = list_saved(a_);
      return print_differences(outputs, read_saved(a_, outputs), read_saved(b_, outputs)) ? 0 : 1;
    }
    const Engine engine = open(a_arguments_, a_);
    const Tensors inputs = sample_inputs(engine, inputs_, a_arguments_.parse().shapes).front();
    const Tensors expected = expected_outputs(engine, inputs);
    if (print_differences(engine.outputs(), Context(engine).run(inputs), expected)) return 0;
    if (layers_) blame_layers(inputs, expected);
    return 1;
  }

  Engine open(const EngineArguments& arguments, const std::string& path) {
    Engine engine = arguments.open(path);
    is_rounded_ |= engine.precision() != Precision::FP32;
    return engine;
  }

  Tensors expected_outputs(const Engine& a, const Tensors& inputs) {
    if (b_.empty()) return evaluate_reference(a_, a_arguments_.parse(), a, inputs);
    if (is_saved(b_)) return read_saved(b_, a.outputs());
    b_arguments_.threads = a_arguments_.threads;
    b_arguments_.fast = a_arguments_.fast;
    if (!engine::is_engine_file(b_)) b_arguments_.io_types = a_arguments_.io_types;
    const Engine b = open(b_arguments_, b_);
    const Tensors outputs = Context(b).run(matched(inputs, a.inputs(), b.inputs(), "inputs"));
    return matched(outputs, b.outputs(), a.outputs(), "outputs");
  }

  Difference measure(const Tensor& actual, const Tensor& expected) const {
    const bool is_rough = is_rounded_ || size_of(actual.dtype()) < 4 || size_of(expected.dtype()) < 4;
    return difference(actual, expected,
                      {tolerance_.relative >= 0 ? tolerance_.relative
                       : is_rough               ? 1e-2
                                                : 1e-3,
                       tolerance_.absolute >= 0 ? tolerance_.absolute
                       : is_rough               ? 1e-2
                                                : 1e-4});
  }

  bool print_differences(const std::vector<TensorInfo>& outputs, const Tensors& actual,
                         const Tensors& expected) const {
    Table table = {{"output", "absolute", "relative", "cosine", "NaN in A", "NaN in B", "result"}};
    bool all_agree = true;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const Difference d = measure(actual[i], expected[i]);
      all_agree &= d.agrees();
      if (!d.conflict.empty()) {
        table.push_back({outputs[i].name, "", "", "", "", "", "MISMATCH: " + d.conflict});
        continue;
      }
      table.push_back({outputs[i].name, fmt::format("{:.2e}", d.absolute), fmt::format("{:.2e}", d.relative),
                       fmt::format("{:.6f}", d.cosine), std::to_string(d.nans),
                       std::to_string(d.expected_nans),
                       d.agrees() ? "ok" : fmt::format("MISMATCH in {} of {}", d.wrong, actual[i].size())});
    }
    print_table(table, "lrrrrrl");
    return all_agree;
  }

  // The first output that differs when A is built with these layers pinned too, or one that agrees.
  Difference try_pinning(const std::vector<std::string>& layers, const Tensors& inputs,
                         const Tensors& expected) const {
    BuildOptions options = a_arguments_.parse();
    options.fast = true;
    options.log = {};
    options.fp32_layers.append_range(layers);
    const Tensors actual = Context(build(a_, options)).run(inputs);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      if (Difference d = measure(actual[i], expected[i]); !d.agrees()) return d;
    }
    return {};
  }

  // Extra outputs would change what is fused, so this looks only at the real ones. It bisects for the longest
  // run of layers that can be rounded with all later ones in fp32, pins the next layer, and goes on from
  // there.
  void blame_layers(const Tensors& inputs, const Tensors& expected) const {
    const std::vector<std::string> layers =
        engine::layer_names(engine::prepare(engine::linked(onnx::read_model(a_)), {}));
    std::vector<std::string> pinned;
    const auto rounding_first = [&](std::size_t count) {
      std::vector<std::string> exact = pinned;
      exact.insert(exact.end(), layers.begin() + count, layers.end());
      return try_pinning(exact, inputs, expected);
    };
    if (!rounding_first(0).agrees()) return fmt::print("They differ with every layer in fp32 too.\n");
    for (std::size_t good = 0; !rounding_first(layers.size()).agrees(); ++good) {
      for (std::size_t bad = layers.size(); bad - good > 1;) {
        const std::size_t middle = (good + bad) / 2;
        (rounding_first(middle).agrees() ? good : bad) = middle;
      }
      ensure(good < layers.size(), "two builds of one model disagree");
      fmt::print("Layer \"{}\" {} in {}.\n", printable(layers[good]),
                 rounding_first(good + 1).overflows > 0 ? "overflows" : "diverges", a_arguments_.precision);
      pinned.push_back(layers[good]);
    }
    if (pinned.empty()) return fmt::print("They agree with --fast, so no one layer is to blame.\n");
    fmt::print("They agree with: --fp32-layer {}\n", printable(engine::join(pinned, " --fp32-layer ")));
  }

  std::string a_, b_;
  std::vector<std::string> inputs_;
  /// Negative where the user gave none.
  Tolerance tolerance_{-1, -1};
  bool layers_ = false, is_rounded_ = false;
  EngineArguments a_arguments_, b_arguments_;
};

}  // namespace

std::unique_ptr<Command> compare_command() { return std::make_unique<Compare>(); }

}  // namespace tempra::cli
