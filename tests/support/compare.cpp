#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/dtype.h"
#include "support/harness.h"

namespace tempra::test {
namespace {

/// For each value, that of the coarsest type or precision that it is computed with.
std::vector<double> tolerances(const ir::Graph& graph) {
  const auto of_type = [](DType type) {
    return type == DType::BF16 ? 6e-2 : type == DType::F16 ? 1e-2 : type == DType::F32 ? 2e-5 : 1e-12;
  };
  constexpr double kOfPrecision[] = {2e-4, 1e-2, 1e-2, 6e-2};
  std::vector<double> tolerance;
  for (const auto& value : graph.values) tolerance.push_back(of_type(value.type.dtype));
  for (const ir::Node& node : graph.nodes) {
    double worst = 0;
    for (const ir::ValueId input : node.inputs) worst = std::max(worst, tolerance[input]);
    if (node.is<ir::Conv, ir::MatMul, ir::Attention, ir::Recurrent, ir::If, ir::Loop>() && worst > 1e-12) {
      worst = std::max(worst, kOfPrecision[static_cast<int>(node.precision)]);
    }
    for (const ir::ValueId output : node.outputs) tolerance[output] = std::max(tolerance[output], worst);
  }
  return tolerance;
}

double root_mean_square(const std::vector<double>& values) {
  double sum = 0;
  for (const double x : values) sum += std::isfinite(x) ? x * x : 0;
  return std::sqrt(sum / static_cast<double>(std::max<std::size_t>(values.size(), 1)));
}

std::string position_of(std::int64_t index, const Shape& shape) {
  std::string text;
  for (std::size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) {
    text = std::to_string(index % shape[axis]) + (text.empty() ? "" : ",") + text;
  }
  return "[" + text + "]";
}

std::vector<double> numbers_in(const Tensor& tensor) {
  const bool as_bytes = is_coded(tensor.dtype()) || tensor.dtype() == DType::Bool;
  return to_doubles(as_bytes ? Tensor(DType::U8, tensor.shape(), tensor.data()) : tensor);
}

std::string differences(const Tensor& actual, const Tensor& expected, double tolerance,
                        std::optional<double> scale) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("it is {}[{}]", name_of(actual.dtype()), to_string(actual.shape()));
  }
  const std::vector<double> got = numbers_in(actual), wanted = numbers_in(expected);
  const double floor = scale ? *scale : root_mean_square(wanted);
  const std::size_t width = size_of(actual.dtype());
  const auto is_right = [&](std::size_t i) {
    const auto at = [&](const Tensor& tensor) {
      return static_cast<const std::byte*>(tensor.data()) + i * width;
    };
    if (!is_float(actual.dtype())) return std::memcmp(at(actual), at(expected), width) == 0;
    if (!std::isfinite(wanted[i]))
      return got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]));
    return std::fabs(got[i] - wanted[i]) <= tolerance * (std::fabs(wanted[i]) + floor);
  };
  constexpr int kMostShown = 6;
  std::string text;
  std::size_t wrong = 0, last = 0;
  for (std::size_t i = 0; i < got.size(); ++i) {
    if (is_right(i)) continue;
    last = i;
    if (++wrong > kMostShown) continue;
    text += fmt::format("\n  {} is {:.9g}, not {:.9g}", position_of(i, actual.shape()), got[i], wanted[i]);
  }
  return wrong == 0 ? ""
                    : fmt::format("{} of {} are wrong, the last at {}{}", wrong, got.size(),
                                  position_of(last, actual.shape()), text);
}

}  // namespace

std::string differences(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                        const ir::Graph& graph, std::optional<double> scale) {
  if (actual.size() != expected.size()) return fmt::format("there are {} outputs", actual.size());
  const std::vector<double> tolerance = tolerances(graph);
  std::string text;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const ir::ValueId output = graph.outputs[i];
    const std::string wrong = differences(actual[i], expected[i], tolerance[output], scale);
    if (!wrong.empty()) text += fmt::format("output {}, {}: {}\n", i, to_string(graph.type(output)), wrong);
  }
  return text;
}

}  // namespace tempra::test
