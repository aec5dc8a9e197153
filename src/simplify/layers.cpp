// Folding the neighbours of Conv, ConvTranspose, Gemm and MatMul into them.
#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "ir/build_ops.h"
#include "ir/reference.h"
#include "simplify/rules.h"

namespace tempra::simplifier {
namespace {

using Numbers = std::vector<double>;

/// A node that is linear in constant weights, with one bias for each channel of its result.
struct Layer {
  const Node* node;
  const Tensor* weights;
  std::int64_t channels;
  /// The result's rank, or 0 if only the channels are known to come last.
  int rank;
  /// The channels' axis, counted from the end of the result, from 1.
  int from_end;
  /// The weights are [groups, outer, channels / groups, inner].
  std::int64_t groups = 1, outer = 1;
};

/// x * scale + shift for each channel. An empty list does nothing.
struct Affine {
  Numbers scale, shift;
};

bool is_inference(const Rewriter& graph, const Node& norm) {
  return is(norm, "BatchNormalization") && norm.inputs.size() == 5 && norm.outputs.size() == 1 &&
         integer(norm, "training_mode") == 0 && integer(norm, "spatial", 1) == 1 && graph.opset() >= 7;
}

std::optional<Layer> layer_of(const Rewriter& graph, const std::string& result) {
  const Node* node = graph.sole_producer(result);
  const Tensor* weights = node == nullptr ? nullptr : graph.constant(input(*node, 1));
  if (weights == nullptr || !is_float(weights->dtype()) || weights->size() == 0) return std::nullopt;
  const Shape& shape = weights->shape();
  const int rank = static_cast<int>(shape.size());
  const int known_rank = graph.value(result) ? graph.value(result).rank() : 0;
  if (is(*node, "Conv") && rank >= 3) return Layer{node, weights, shape[0], rank, rank - 1};
  if (is(*node, "ConvTranspose") && rank >= 3) {
    const std::int64_t groups = integer(*node, "group", 1);
    if (groups < 1 || shape[0] % groups != 0) return std::nullopt;
    return Layer{node, weights, shape[1] * groups, rank, rank - 1, groups, shape[0] / groups};
  }
  if (is(*node, "Gemm", "MatMul") && rank == 2) {
    const int result_rank = is(*node, "Gemm") ? 2 : known_rank;
    if (integer(*node, "transB") != 0) return Layer{node, weights, shape[0], result_rank, 1};
    return Layer{node, weights, shape[1], result_rank, 1, 1, shape[0]};
  }
  if (is_inference(graph, *node) && rank == 1 && known_rank >= 2) {
    return Layer{node, weights, shape[0], known_rank, known_rank - 1};
  }
  return std::nullopt;
}

/// One number for each channel, from a constant that varies along no other axis than `from_end`.
std::optional<Numbers> per_channel(const Tensor* tensor, const Layer& layer, int from_end) {
  if (tensor == nullptr || !is_float(tensor->dtype())) return std::nullopt;
  const Shape& shape = tensor->shape();
  if (std::ssize(shape) > std::max(layer.rank, 1)) return std::nullopt;
  if (tensor->size() == 1) return Numbers(layer.channels, to_doubles(*tensor)[0]);
  const bool fits = tensor->size() == layer.channels && std::ssize(shape) >= from_end &&
                    shape[shape.size() - from_end] == layer.channels;
  return fits ? std::optional(to_doubles(ir::aligned(*tensor))) : std::nullopt;
}

std::optional<Affine> normalization(const Rewriter& graph, const Node& norm, const Layer& layer) {
  if (layer.from_end != layer.rank - 1) return std::nullopt;
  const auto operand = [&](int i) { return per_channel(graph.constant(norm.inputs[i]), layer, 1); };
  const std::optional<Numbers> scale = operand(1), shift = operand(2), mean = operand(3),
                               variance = operand(4);
  if (!scale || !shift || !mean || !variance) return std::nullopt;
  const double epsilon = attribute(norm, "epsilon", 1e-5F);
  Affine affine{*scale, *shift};
  for (std::int64_t c = 0; c < layer.channels; ++c) {
    affine.scale[c] /= std::sqrt((*variance)[c] + epsilon);
    affine.shift[c] -= (*mean)[c] * affine.scale[c];
  }
  return affine;
}

/// What an Add, Sub, Mul or Div does to the layer's result, which is its input `side`.
std::optional<Affine> arithmetic(const Rewriter& graph, const Node& node, int side, const Layer& layer) {
  std::optional<Numbers> numbers = per_channel(graph.constant(node.inputs[1 - side]), layer, layer.from_end);
  if (!numbers || (is(node, "Div") && side == 1)) return std::nullopt;
  if (is(node, "Sub") && side == 1) return Affine{Numbers(layer.channels, -1), *numbers};
  for (double& number : *numbers) number = is(node, "Sub") ? -number : is(node, "Div") ? 1 / number : number;
  return is(node, "Add", "Sub") ? Affine{{}, *numbers} : Affine{*numbers, {}};
}

/// A float tensor whose row r, of `inner` elements, is that of `source` times factor(r). Absent if an element
/// leaves the type's range.
std::optional<Tensor> scaled_rows(const Tensor& source, DType type, std::int64_t inner,
                                  const std::function<double(std::int64_t)>& factor) {
  const std::vector<double> from = to_doubles(ir::aligned(source));
  const Tensor result(type, source.shape());
  bool finite = true;
  dispatch(type, [&]<class T>(T) {
    if constexpr (!std::is_integral_v<T>) {
      T* to = static_cast<T*>(result.data());
      for (std::int64_t row = 0; row * inner < result.size(); ++row) {
        const double by = factor(row);
        for (std::int64_t i = row * inner; i < (row + 1) * inner; ++i) {
          to[i] = static_cast<T>(static_cast<Arithmetic<T>>(from[i] * by));
          finite &= std::isfinite(static_cast<Arithmetic<T>>(to[i]));
        }
      }
    }
  });
  return finite ? std::optional(result) : std::nullopt;
}

std::optional<Tensor> scaled_weights(const Layer& layer, const Numbers& scale) {
  const Tensor& weights = *layer.weights;
  const std::int64_t in_group = layer.channels / layer.groups;
  return scaled_rows(
      weights, weights.dtype(), weights.size() / layer.outer / layer.channels,
      [&](std::int64_t row) { return scale[row / in_group / layer.outer * in_group + row % in_group]; });
}

std::optional<Tensor> folded_bias(const Rewriter& graph, const Layer& layer, const Affine& affine) {
  const std::string& name = input(*layer.node, 2);
  std::optional<Numbers> bias =
      name.empty() ? Numbers(layer.channels) : per_channel(graph.constant(name), layer, 1);
  if (!bias) return std::nullopt;
  const double beta = attribute(*layer.node, "beta", 1.0F);
  for (std::int64_t c = 0; c < layer.channels; ++c) {
    (*bias)[c] *= affine.scale.empty() ? beta : beta * affine.scale[c];
    (*bias)[c] += affine.shift.empty() ? 0 : affine.shift[c];
  }
  return scaled_rows(Tensor::from(*bias, {layer.channels}), layer.weights->dtype(), layer.channels,
                     [](std::int64_t /*row*/) { return 1.0; });
}

/// Puts a copy of the layer, with `affine` folded in, in the place of `node`.
bool fold(Rewriter& graph, Node& node, const Layer& layer, const Affine& affine) {
  Node folded = *layer.node;
  const bool has_bias = !affine.shift.empty() || !input(folded, 2).empty();
  if (has_bias && is(folded, "MatMul")) {
    if (layer.rank != 2) return false;
    folded.op_type = "Gemm";
  }
  const std::optional<Tensor> bias = has_bias ? folded_bias(graph, layer, affine) : std::nullopt;
  if (has_bias && !bias) return false;
  if (!affine.scale.empty()) {
    const bool copies = graph.uses(folded.inputs[1]) > 1;
    if (copies && layer.weights->byte_size() > graph.sweep().allowance) return false;
    const std::optional<Tensor> weights = scaled_weights(layer, affine.scale);
    if (!weights) return false;
    folded.inputs[1] = graph.add_constant(*weights, node.outputs[0] + "_weights");
  }
  if (bias) {
    folded.inputs.resize(std::max<std::size_t>(folded.inputs.size(), 3));
    folded.inputs[2] = graph.add_constant(*bias, node.outputs[0] + "_bias");
    erase_attribute(folded, "beta");
  }
  folded.outputs = node.outputs;
  node = std::move(folded);
  return true;
}

/// What a Pad adds before and after each axis, if it adds zeros.
std::optional<Ints> zero_padding(const Rewriter& graph, const Node& pad, std::int64_t rank) {
  const bool zeros =
      input(pad, 2).empty() ? attribute(pad, "value", 0.0F) == 0 : graph.uniform(pad.inputs[2]) == 0.0;
  std::optional<Ints> pads = graph.list(pad, 1, "pads");
  const std::optional<Ints> axes = graph.list(pad, 3, "axes");
  if (!zeros || !pads || !axes || attribute<std::string>(pad, "mode", "constant") != "constant") return {};
  if (std::ssize(*pads) != 2 * (axes->empty() ? rank : std::ssize(*axes))) return std::nullopt;
  if (std::ranges::any_of(*pads, [](std::int64_t n) { return n < 0 || n > INT32_MAX; })) return std::nullopt;
  if (axes->empty()) return pads;
  Ints all(2 * rank, 0);
  for (std::size_t i = 0; i < axes->size(); ++i) {
    const int axis = ir::normalize_axis((*axes)[i], static_cast<int>(rank));
    all[axis] = (*pads)[i];
    all[rank + axis] = (*pads)[axes->size() + i];
  }
  return all;
}

bool has_rank(const Rewriter& graph, const std::string& name, int rank) {
  return graph.value(name) && graph.value(name).rank() == rank;
}

}  // namespace

bool fold_into_weights(Rewriter& graph, Node& node) {
  const bool normalizes = is_inference(graph, node);
  const bool binary = is(node, "Add", "Sub", "Mul", "Div") && node.inputs.size() == 2 && graph.opset() >= 7;
  for (int side = 0; side < (binary ? 2 : normalizes ? 1 : 0); ++side) {
    const std::optional<Layer> layer = layer_of(graph, node.inputs[side]);
    if (!layer) continue;
    const auto affine = binary ? arithmetic(graph, node, side, *layer) : normalization(graph, node, *layer);
    if (affine && fold(graph, node, *layer, *affine)) return true;
  }
  return false;
}

bool fold_pad(Rewriter& graph, Node& node) {
  const Node* pad = is(node, "Conv") ? graph.producer(input(node, 0)) : nullptr;
  const Dims* weights = pad == nullptr ? nullptr : graph.shape(input(node, 1));
  if (weights == nullptr || weights->size() < 3 || !is(*pad, "Pad")) return false;
  const auto automatic = attribute<std::string>(node, "auto_pad", "NOTSET");
  const std::int64_t rank = std::ssize(*weights), spatial = rank - 2;
  const std::optional<Ints> added = zero_padding(graph, *pad, rank);
  Ints pads = automatic == "VALID" ? Ints(2 * spatial, 0) : attribute(node, "pads", Ints(2 * spatial, 0));
  if (!added || automatic.starts_with("SAME") || std::ssize(pads) != 2 * spatial) return false;
  if ((*added)[0] + (*added)[1] + (*added)[rank] + (*added)[rank + 1] != 0) return false;
  for (std::int64_t axis = 0; axis < spatial; ++axis) {
    pads[axis] += (*added)[2 + axis];
    pads[spatial + axis] += (*added)[rank + 2 + axis];
  }
  node.inputs[0] = input(*pad, 0);
  erase_attribute(node, "auto_pad");
  set_attribute(node, "pads", pads);
  return true;
}

bool form_gemm(Rewriter& graph, Node& node) {
  const ir::Value sum = is(node, "Add") && graph.opset() >= 7 ? graph.value(node.outputs[0]) : ir::Value();
  if (!sum || sum.rank() != 2 || !is_float(sum.dtype()) || node.inputs.size() != 2) return false;
  for (const int side : {0, 1}) {
    const Node* product = graph.sole_producer(node.inputs[side]);
    if (product == nullptr || !is(*product, "MatMul") || *graph.shape(node.inputs[side]) != sum.shape())
      continue;
    if (!has_rank(graph, input(*product, 0), 2) || !has_rank(graph, input(*product, 1), 2)) continue;
    node.name = product->name;
    become(node, "Gemm", {product->inputs[0], product->inputs[1], node.inputs[1 - side]});
    return true;
  }
  return false;
}

bool fold_transpose_into_gemm(Rewriter& graph, Node& node) {
  if (!is(node, "Gemm")) return false;
  for (const int side : {0, 1}) {
    const Node* transpose = graph.producer(input(node, side));
    if (transpose == nullptr || !is(*transpose, "Transpose")) continue;
    if (attribute(*transpose, "perm", Ints{1, 0}) != Ints{1, 0}) continue;
    const char* flag = side == 0 ? "transA" : "transB";
    set_attribute(node, flag, std::int64_t{integer(node, flag) == 0 ? 1 : 0});
    node.inputs[side] = input(*transpose, 0);
    return true;
  }
  return false;
}

}  // namespace tempra::simplifier
