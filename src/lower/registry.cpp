#include "lower/registry.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "lower/scope.h"
#include "plugins/registry.h"

namespace tempra::lower {
namespace {

const std::vector<Family>& families() {
#define TEMPRA_LIST(name) name(),
  static const std::vector<Family> all{TEMPRA_FAMILIES(TEMPRA_LIST)};
#undef TEMPRA_LIST
  return all;
}

/// Standard operators, or whole domains, that Tempra leaves out on purpose.
struct Exclusion {
  std::vector<std::string_view> names;
  std::string_view reason;
};

const std::array<Exclusion, 5> kExclusions{{
    {{"RegexFullMatch", "StringConcat", "StringNormalizer", "StringSplit"},
     "Tempra has no strings. Process text before the model, and pass it numbers."},
    {{"ImageDecoder"}, "Decode the picture before the model, and pass it the pixels."},
    {{"DequantizePacked"}, "Tempra does not read GGUF blocks. Export the weights for DequantizeLinear."},
    {{"ai.onnx.ml"}, "Tempra runs neural networks, and none of the operators in ai.onnx.ml."},
    {{"ai.onnx.training", "ai.onnx.preview.training"},
     "Tempra does not train. Export the model for inference."},
}};

std::string full_name(const onnx::Node& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

/// Levenshtein's distance, ignoring case.
std::size_t distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::ranges::iota(row, 0);
  for (const unsigned char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(b[j]));
      const std::size_t best = std::min({diagonal + (same ? 0 : 1), row[j] + 1, row[j + 1] + 1});
      diagonal = std::exchange(row[j + 1], best);
    }
  }
  return row.back();
}

std::string suggestion(std::string_view name) {
  std::string_view closest;
  std::size_t least = name.size() / 2 + 1;
  for (const Family& family : families()) {
    for (const Operator& op : family.operators) {
      if (const std::size_t edits = distance(name, op.name); edits < least) {
        least = edits;
        closest = op.name;
      }
    }
  }
  return closest.empty() ? "" : fmt::format(" The closest built-in operator is {}.", closest);
}

/// Looks at the nodes that a graph can reach.
struct Survey {
  const onnx::Model& model;
  std::set<const onnx::Function*> visited;
  std::vector<std::string> refusals;
  bool random = false;

  void visit(const std::vector<onnx::Node>& nodes) {
    for (const onnx::Node& node : nodes) {
      if (auto reason = refusal(model, node)) refusals.push_back(std::move(*reason));
      const Operator* op = find_operator(node);
      random = random || (op != nullptr && op->mode == Mode::Random);
      const onnx::Function* function = op ? nullptr : find_function(model, node);
      if (function != nullptr && visited.insert(function).second) visit(function->nodes);
      for (const onnx::Attribute& attribute : node.attributes) {
        const auto* graphs = std::get_if<std::vector<onnx::Graph>>(&attribute.value);
        if (graphs == nullptr) continue;
        for (const onnx::Graph& graph : *graphs) visit(graph.nodes);
      }
    }
  }
};

std::optional<std::string> opset_refusal(const onnx::Model& model) {
  const auto opset = model.opsets.find("");
  if (opset == model.opsets.end() || opset->second <= kNewestOpset) return std::nullopt;
  return fmt::format(
      "the model uses operator set {}, and Tempra knows those up to {}. Export it for an older one.",
      opset->second, kNewestOpset);
}

std::string describe(const Family& family) {
  std::set<std::string_view> names;
  std::string text, notes;
  for (const Operator& op : family.operators) {
    names.insert(op.name);
    if (!op.note.empty()) notes += fmt::format("- {}: {}\n", op.name, op.note);
  }
  for (const std::string_view name : names) text.append(text.empty() ? "" : ", ").append(name);
  return fmt::format("\n## {}\n\n{}\n{}{}", family.title, text, notes.empty() ? "" : "\n", notes);
}

constexpr std::string_view kIntroduction = R"(# Operators

<!-- Generated from src/lower. To refresh it, run lower_test with TEMPRA_UPDATE_DOCS=1. -->

Tempra runs these ONNX operators on both devices, each with the meaning that it has in the model's operator set,
from 7 to {}. It also runs a model's own functions. `tempra inspect` lists every node that it cannot run.

Elements can be bool, integers of 8 to 64 bits, float16, bfloat16, float32 or float64. The float8, float4, 4-bit and
2-bit types can be cast, quantised, dequantised and moved.

Lengths may stay open or depend on data. If a rank, an axis or a scale factor depends on the model's inputs, the
engine plans again for each new value of those inputs.

Where ONNX's releases disagree with each other, Tempra does as ONNX Runtime does: `AveragePool` does not count what
`ceil_mode` puts past the pads, `Resize` aligns corners by the result's whole length, and the indices of `MaxUnpool` point
into its `output_shape`.

Random operators draw new numbers in each call. With a `seed`, each new context repeats the same series of calls. The
numbers differ from other runtimes', and a CUDA graph that you capture replays one call's.
)";

}  // namespace

const Operator* find_operator(const onnx::Node& node) {
  static const auto index = [] {
    std::unordered_map<std::string_view, const Operator*> by_name;
    for (const Family& family : families()) {
      for (const Operator& op : family.operators) by_name[op.name] = &op;
    }
    return by_name;
  }();
  const auto found = index.find(full_name(node));
  return found == index.end() ? nullptr : found->second;
}

std::optional<std::string> refusal(const onnx::Model& model, const onnx::Node& node) {
  if (find_operator(node) != nullptr) return opset_refusal(model);
  if (find_function(model, node) != nullptr) return std::nullopt;
  const plugins::Key key = plugins::key_of(node);
  if (plugins::find_kernel(key) != nullptr) return std::nullopt;
  const std::string start = fmt::format("node \"{}\" uses the operator {}", node.label(), full_name(node));
  for (const Exclusion& exclusion : kExclusions) {
    if (!std::ranges::contains(exclusion.names, node.domain.empty() ? node.op_type : node.domain)) continue;
    return fmt::format("{}, which is not supported. {}", start, exclusion.reason);
  }
  return fmt::format("{}, which is neither built in nor in a loaded plugin.{} {}{}", start,
                     plugins::near_misses(key), plugins::kHowToLoad, suggestion(node.op_type));
}

std::vector<std::string> unsupported_nodes(const onnx::Model& model) {
  if (auto reason = opset_refusal(model)) return {*reason};
  Survey survey{model};
  survey.visit(model.graph.nodes);
  return survey.refusals;
}

bool draws_random_numbers(const onnx::Model& model) {
  Survey survey{model};
  survey.visit(model.graph.nodes);
  return survey.random;
}

std::string operator_manual() {
  std::string text = fmt::format(kIntroduction, kNewestOpset);
  for (const Family& family : families()) text += describe(family);
  text += "\n## Not supported\n\n| Operators | Why, and what to do |\n|---|---|\n";
  for (const Exclusion& exclusion : kExclusions) {
    std::string names;
    for (const std::string_view name : exclusion.names) names.append(names.empty() ? "" : ", ").append(name);
    text += fmt::format("| {} | {} |\n", names, exclusion.reason);
  }
  return text;
}

}  // namespace tempra::lower
