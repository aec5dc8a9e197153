#include <algorithm>

#include "core/dtype.h"
#include "ir/graph.h"

namespace tempra::ir {
namespace {

template <class List, class Spell>
std::string joined(const List& list, Spell spell) {
  std::string text;
  for (const auto& element : list) text += (text.empty() ? "" : ", ") + spell(element);
  return text;
}

template <class T>
std::string listed(const std::vector<T>& numbers) {
  return "[" + joined(numbers, [](const Dim& number) { return number.to_string(); }) + "]";
}

std::string spelled(Combine combine) {
  constexpr const char* kNames[] = {"replace", "sum", "product", "min", "max"};
  return kNames[static_cast<int>(combine)];
}

std::string spelled(const Sliding& x) {
  return fmt::format("taps {} strides {} dilations {} pads {}", listed(x.taps), listed(x.strides),
                     listed(x.dilations), listed(x.pads));
}

std::string spelled(const Tensor& tensor) {
  constexpr std::int64_t kMostShown = 8;
  if (tensor.size() > kMostShown || is_coded(tensor.dtype())) return "";
  return "[" + joined(to_doubles(tensor), [](double x) { return fmt::format("{:g}", x); }) + "]";
}

std::string fields_of(const Op& op) {
  const auto stage = [](const Recurrent::Stage& x) {
    return fmt::format("{{{}: {}}}", x.source, x.update.to_string());
  };
  const Overloaded fields{
      [](const Constant& x) { return spelled(x.value); },
      [](const DimValue& x) { return listed(x.values); },
      [](const Map& x) { return x.expr.to_string(); },
      [](const Transpose& x) { return listed(x.order); },
      [](const Slice& x) { return "from " + listed(x.starts) + " by " + listed(x.steps); },
      [](const Concat& x) { return fmt::format("axis {}", x.axis); },
      [](const Gather& x) { return fmt::format("axis {}", x.axis); },
      [](const Scatter& x) { return spelled(x.combine); },
      [](const Reduce& x) { return spelled(x.combine) + " " + listed(x.axes); },
      [](const ArgReduce& x) { return fmt::format("{} axis {}", x.largest ? "max" : "min", x.axis); },
      [](const Cumulate& x) { return fmt::format("{} axis {}", spelled(x.combine), x.axis); },
      [](const TopK& x) { return std::string(x.largest ? "largest" : "smallest"); },
      [](const Window& x) { return spelled(x.combine) + " " + spelled(x.sliding); },
      [](const Conv& x) { return fmt::format("{} groups {}", spelled(x.sliding), x.groups); },
      [&](const Recurrent& x) { return joined(x.stages, stage); },
      [](const Softmax& x) { return std::string(x.log ? "log" : ""); },
      [](const Normalize& x) {
        return fmt::format("{} epsilon {:g}{}", listed(x.axes), x.epsilon, x.center ? "" : " uncentered");
      },
      [](const Attention& x) { return fmt::format("scale {:g}", x.scale); },
      [](const Resample& x) { return listed(x.axes); },
      [](const ReadSizes& x) {
        return joined(x.symbols, [](Symbol symbol) { return fmt::format("s{}", symbol); });
      },
      [](const Require& x) { return x.value.to_string() + (x.at_least ? " >= 0" : " == 0"); },
      [](const Loop& x) { return fmt::format("carrying {}", x.carried); },
      [](const auto&) { return std::string(); },
  };
  return std::visit(fields, op);
}

std::string indented(const Graph& graph, const std::string& indent) {
  const auto name = [](ValueId value) { return fmt::format("%{}", value); };
  const auto typed = [&](ValueId value) { return name(value) + ": " + to_string(graph.type(value)); };
  std::string text = fmt::format("{}inputs {}\n", indent, joined(graph.inputs, typed));
  for (const Node& node : graph.nodes) {
    text += indent + joined(node.outputs, typed) + (node.outputs.empty() ? "" : " = ");
    text += fmt::format("{}({})", name_of(node.op), joined(node.inputs, name));
    if (const std::string fields = fields_of(node.op); !fields.empty()) text += " " + fields;
    if (node.is<Conv, MatMul, Attention>() && node.precision != Precision::FP32) {
      text += fmt::format(" in {}", tempra::name_of(node.precision));
    }
    text += node.origin.empty() ? "\n" : "  # " + node.origin + "\n";
    if (const auto* branch = node.as<If>()) {
      text += indented(*branch->then_branch, indent + "  ") + indented(*branch->else_branch, indent + "  ");
    }
    if (const auto* loop = node.as<Loop>()) text += indented(*loop->body, indent + "  ");
  }
  return text + fmt::format("{}outputs {}\n", indent, joined(graph.outputs, name));
}

}  // namespace

std::string to_string(const Graph& graph) { return indented(graph, ""); }

}  // namespace tempra::ir
