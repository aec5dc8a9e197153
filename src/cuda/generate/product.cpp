#include "cuda/generate/product.h"

#include <algorithm>
#include <numeric>

#include "core/dtype.h"

namespace tempra::cuda {
namespace {

bool is_pointwise(const ir::Conv& conv, const plan::Step& step) {
  const auto all = [](const auto& list, int value) {
    return std::ranges::count(list, value) == std::ssize(list);
  };
  const Dims &in = step.operands[0].type.shape, &out = step.results[0].shape;
  return conv.groups == 1 && all(conv.sliding.taps, 1) && all(conv.sliding.strides, 1) &&
         all(conv.sliding.pads, 0) && std::equal(in.begin(), in.end() - 1, out.begin());
}

// The im2col mode of TMA keeps corners and taps in 8 bits, and strides in 3.
bool suits_im2col(const Product& product) {
  const ir::Sliding& sliding = *product.sliding;
  if (sliding.taps.size() != 2 || !is_constant(sliding.pads)) return false;
  for (int i = 0; i < 2; ++i) {
    const Dim last = (product.result.shape[i + 1] - 1) * sliding.strides[i] - sliding.pads[i];
    const std::int64_t beyond = sample(last + 1 - product.a.type.shape[i + 1], 4096);
    const std::int64_t reach = (sliding.taps[i] - 1) * sliding.dilations[i];
    if (sliding.strides[i] > 8 ||
        std::max({std::abs(sliding.pads[i].value()), std::abs(beyond), reach}) > 112)
      return false;
  }
  return true;
}

}  // namespace

std::optional<Product> Product::of(const plan::Step& step, const std::vector<plan::Buffer>& buffers) {
  const auto* conv = step.op ? std::get_if<ir::Conv>(&*step.op) : nullptr;
  if (conv == nullptr && !(step.op && std::holds_alternative<ir::MatMul>(*step.op))) return std::nullopt;
  Product p{step.operands[0], step.operands[1]};
  p.result = step.results[0];
  const Dims& out = p.result.shape;
  const int rank = p.b.type.rank();
  if (conv != nullptr) {
    if (conv->groups > 1 && out.back() == conv->groups && p.b.type.shape.back() == 1) return std::nullopt;
    if (!is_pointwise(*conv, step)) p.sliding = conv->sliding;
    p.batches = conv->groups;
    p.rows = product(out, 0, out.size() - 1);
    p.columns = out.back().value() / conv->groups;
    p.taps = product(p.b.type.shape, 1, rank - 1).value();
  } else {
    std::vector<int> order(rank);
    std::ranges::iota(order, 0);
    std::swap(order[rank - 2], order[rank - 1]);
    p.b = permuted(p.b, order);
    p.batches = product(out, 0, rank - 2);
    p.rows = product(out, rank - 2, out.size() - 1);
    p.columns = out.back();
  }
  p.channels = p.b.type.shape.back();
  p.depth = p.channels * p.taps;
  const bool floats = p.result.dtype == DType::F32;
  p.precision = floats ? step.precision : Precision::FP32;
  p.element = floats ? element_for(p.precision) : p.result.dtype;
  const plan::View& weights = p.b.view;
  p.packable = floats && buffers[p.b.buffer].kind == plan::Buffer::Kind::Constant &&
               is_constant(weights.shape) && is_constant(weights.strides) && weights.offset.is_constant() &&
               p.depth != 0 && weights.merged().shape.size() <= PackRequest::kMostAxes;
  return p;
}

std::optional<std::int64_t> Product::hopper_groups() const {
  if (!packable || (sliding ? !suits_im2col(*this) : batches != 1)) return std::nullopt;
  const std::int64_t groups = batches.value();
  // Zero weights stand for the channels of other groups. In fp32 not even an infinity may leak that way.
  if (precision == Precision::FP32 && groups > 1 && !(divides(32, channels) && divides(32, columns)))
    return std::nullopt;
  for (std::int64_t joined = 1; joined <= std::min<std::int64_t>(groups, 32); ++joined) {
    const bool aligned =
        groups % joined == 0 && divides(32, columns * joined) && divides(8, channels * joined);
    if ((aligned || joined == groups) && channels.value() * joined >= 16) return joined;
  }
  return std::nullopt;
}

bool Product::is_streamable(const std::vector<plan::Buffer>& buffers) const {
  const plan::Buffer& buffer = buffers[a.buffer];
  const auto line = static_cast<std::int64_t>(16 / size_of(element));
  const std::optional<plan::View> view = sliding ? a.view : a.view.reshaped({batches * rows, depth});
  if (buffer.dtype != element || !view || view->strides.back() != 1 || !divides(line, view->offset))
    return false;
  for (std::size_t i = 0; i + 1 < view->shape.size(); ++i) {
    if (view->shape[i] != 1 && (!divides(line, view->strides[i]) || sample(view->strides[i], 256) <= 0))
      return false;
  }
  return true;
}

DType element_for(Precision precision) {
  return precision == Precision::FP16 ? DType::F16 : precision == Precision::BF16 ? DType::BF16 : DType::F32;
}

Packed packing(const plan::Access& weights, std::int64_t rows, std::int64_t taps, std::int64_t channels,
               Precision precision) {
  constexpr PackRequest::Type kTypes[] = {PackRequest::kFloat, PackRequest::kTF32, PackRequest::kHalf,
                                          PackRequest::kBFloat};
  const plan::View view = weights.view.merged();
  PackRequest request{};
  request.to_type = kTypes[static_cast<int>(precision)];
  request.rank = static_cast<int>(view.shape.size());
  std::ranges::copy(evaluate(view.shape), request.shape);
  std::ranges::copy(evaluate(view.strides), request.strides);
  request.rows = request.padded_rows = request.group_rows = rows;
  request.taps = taps;
  request.channels = request.padded_channels = channels;
  request.merged_groups = 1;
  request.padded_depth = taps * channels;
  return {{weights.buffer, view.offset}, request};
}

int longest_run(const plan::Step& step, const std::vector<plan::Buffer>& buffers) {
  const auto is_wide = [&](const plan::Access& store) { return size_of(buffers[store.buffer].dtype) > 2; };
  return std::ranges::any_of(step.stores, is_wide) ? 4 : 8;
}

std::int64_t sample(const Dim& dim, std::int64_t value) {
  std::vector<Symbol> symbols;
  dim.collect_symbols(symbols);
  Sizes sizes;
  for (const Symbol symbol : symbols) sizes[symbol] = value;
  return dim.evaluate(sizes);
}

plan::Access permuted(const plan::Access& access, const std::vector<int>& order) {
  plan::Access result = access;
  result.view = access.view.reshaped(access.type.shape).value();
  const plan::View old = result.view;
  for (std::size_t i = 0; i < order.size(); ++i) {
    result.type.shape[i] = result.view.shape[i] = old.shape[order[i]];
    result.view.strides[i] = old.strides[order[i]];
  }
  return result;
}

}  // namespace tempra::cuda
