#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

constexpr int kThreads = 128, kWidestUnrolled = 32;

const ir::Sliding& sliding_of(const plan::Step& step) {
  const auto* conv = std::get_if<ir::Conv>(&*step.op);
  return conv != nullptr ? conv->sliding : std::get<ir::Window>(*step.op).sliding;
}

bool is_unrolled(const ir::Sliding& sliding) {
  return (sliding.taps.back() - 1) * sliding.dilations.back() < kWidestUnrolled;
}

Dim threads_for(const Dims& result, int vector, int strip) {
  return product(result, 0, result.size() - 2) * ceil_div(result[result.size() - 2], strip) *
         floor_div(result.back(), vector);
}

void write_weights(Writer& writer, Site site, const Dim& channels, std::int64_t taps) {
  const plan::Step& step = site.job.step;
  const plan::Access& weights = step.operands[1];
  const plan::View& view = weights.view;
  if (site.work.buffers[weights.buffer].kind == plan::Buffer::Kind::Constant &&
      weights.type.dtype == DType::F32 && is_constant(view.strides) && view.offset.is_constant()) {
    const Precision precision = step.precision == Precision::TF32 ? Precision::FP32 : step.precision;
    Packed packed = packing(weights, channels.value(), taps, 1, precision);
    packed.request.layout = PackRequest::kByDepth;
    writer.accessor("Weights", packed, element_for(precision), plan::View::dense({taps, channels}),
                    {channels, taps});
    return;
  }
  std::vector<int> order;
  for (int axis = 1; axis <= weights.type.rank(); ++axis) order.push_back(axis % weights.type.rank());
  writer.accessor("Weights", permuted(weights, order), {channels, taps});
}

Recipe window(Site site, int vector, int strip, bool pixels_first) {
  const plan::Step& step = site.job.step;
  const ir::Sliding& sliding = sliding_of(step);
  const Dims& result = step.results[0].shape;
  const Dim channels = result.back(), pixels = product(result, 0, result.size() - 1);
  const auto* pool = std::get_if<ir::Window>(&*step.op);
  const std::int64_t taps = product(to_dims(sliding.taps)).value();
  Writer writer(site.work, "window", kThreads);
  writer.constant("V", vector);
  writer.constant("kStrip", strip);
  writer.constant("kTaps", taps);
  writer.constant("kTapsAcross", is_unrolled(sliding) ? sliding.taps.back() : 0);
  writer.constant("kStrideAcross", sliding.strides.back());
  writer.constant("kDilationAcross", sliding.dilations.back());
  writer.flag("kPixelsFirst", pixels_first);
  writer.flag("kWeighted", pool == nullptr);
  writer.alias("Combine", functor_for(pool != nullptr ? pool->combine : ir::Combine::Sum));
  writer.length("pixels", pixels);
  writer.length("channels", channels);
  writer.sliding("In", step.operands[0], sliding, result, channels);
  if (pool == nullptr) {
    write_weights(writer, site, channels, taps);
  } else {
    writer.alias("Weights", "In");
  }
  writer.epilogue(step, {channels, pixels});
  return {{writer.finish(ceil_div(threads_for(result, vector, strip), kThreads), 0,
                         step.operands[0].view.shape[result.size() - 2])}};
}

}  // namespace

Candidates window_kernels(Site site) {
  const plan::Step& step = site.job.step;
  const ir::Sliding& sliding = sliding_of(step);
  const Dims& result = step.results[0].shape;
  const bool planar = step.operands[0].view.strides.back() != 1 || result.back() == 1;
  const std::int64_t across = sliding.taps.back(), stride = sliding.strides.back();
  const auto taps = static_cast<double>(product(to_dims(sliding.taps)).value());
  Candidates all;
  for (const int vector : {1, 2, 4, 8}) {
    if (!divides(vector, result.back()) ||
        (planar ? vector > 1 : vector < 4 && divides(vector * 4, result.back())))
      continue;
    for (const int strip : {1, 2, 4, 8}) {
      const bool shares =
          is_unrolled(sliding) && across > stride && result[result.size() - 2].upper_bound() >= strip;
      if (strip > 1 && (!shares || strip * vector > 32 || across * vector > 64)) continue;
      const auto cost = [=](const Sizes& sizes) {
        const double loads =
            taps / static_cast<double>(across) * static_cast<double>((strip - 1) * stride + across);
        const double instructions =
            60 + loads * (8 + vector) + taps * vector * (strip + 1) + strip * vector * 6;
        const double warps = std::ceil(estimate(threads_for(result, vector, strip), sizes) / kThreads /
                                       site.gpu.multiprocessors);
        return kLaunchMicroseconds + instructions * (warps + 2) / kCyclesPerMicrosecond;
      };
      all.push_back({fmt::format("window {}x{}", strip, vector),
                     [=] { return window(site, vector, strip, planar); }, cost, strip == 1});
    }
  }
  return all;
}

}  // namespace tempra::cuda
