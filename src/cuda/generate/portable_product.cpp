#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

// The constants of product.cuh.
struct Tiling {
  int warps_down, warps_across, warps_deep, tiles_down, tiles_across, depth_bytes, stages;
  bool transposes = false;

  int rows() const { return warps_down * tiles_down * 16; }
  int columns() const { return warps_across * tiles_across * 8; }
  int threads() const { return warps_down * warps_across * warps_deep * 32; }
  Dim blocks(const Product& p) const {
    return p.batches * ceil_div(p.rows, rows()) * ceil_div(p.columns, columns());
  }
  int shared_bytes(const Product& p) const {
    const int sums =
        warps_deep == 1 ? 0 : warps_deep * rows() * columns() * std::max<int>(4, size_of(p.element));
    return std::max(stages * (rows() + columns()) * (depth_bytes + 16), sums);
  }
};

// clang-format off
constexpr Tiling kTilings[] = {
    {2, 2, 1, 4, 8, 64, 4},  {2, 4, 1, 4, 4, 64, 3},  {2, 2, 1, 4, 4, 128, 3}, {2, 2, 1, 2, 4, 128, 4},
    {2, 2, 2, 2, 4, 256, 3}, {2, 1, 2, 2, 4, 128, 5}, {2, 1, 4, 2, 4, 256, 4}, {1, 2, 4, 2, 4, 256, 4},
    {1, 1, 4, 2, 4, 256, 5}, {1, 1, 8, 2, 4, 512, 3}, {1, 1, 8, 2, 2, 512, 4}, {1, 1, 8, 1, 4, 512, 4},
    {1, 1, 8, 1, 2, 512, 5}, {1, 1, 8, 1, 1, 512, 5}, {1, 1, 4, 1, 1, 256, 5},
    {4, 1, 1, 2, 8, 128, 3}, {4, 1, 1, 2, 4, 128, 3}, {4, 1, 1, 2, 2, 128, 3}, {4, 1, 1, 2, 1, 128, 3},
    {4, 1, 1, 1, 8, 128, 4}, {4, 1, 1, 1, 4, 128, 4}, {4, 1, 1, 1, 2, 128, 4}, {4, 1, 1, 1, 1, 128, 4},
    {4, 2, 1, 2, 4, 128, 3}, {4, 2, 1, 1, 4, 128, 3}, {2, 2, 1, 1, 4, 128, 4}, {4, 2, 1, 1, 2, 128, 4},
    {2, 2, 2, 1, 4, 128, 4}, {2, 1, 2, 1, 1, 128, 4},
    {2, 4, 1, 4, 4, 64, 2, true}, {2, 2, 1, 4, 4, 64, 2, true}, {2, 2, 1, 4, 8, 64, 2, true},
    {4, 2, 1, 2, 4, 64, 2, true}, {2, 2, 1, 2, 4, 64, 2, true}, {4, 1, 1, 2, 4, 64, 2, true},
};
// clang-format on

bool on_tensor_cores(const Product& p) { return p.precision != Precision::FP32; }

// Cuts a tiling's depth and stages down to what the product and the GPU have.
std::optional<Tiling> fitted(Tiling t, const Product& p, const Gpu& gpu) {
  const std::int64_t bytes = (p.depth * static_cast<std::int64_t>(size_of(p.element))).upper_bound();
  const int unit = 32 * t.warps_deep;
  if (t.warps_deep > 1 && bytes <= unit / 2) return std::nullopt;
  if (t.columns() > 8 && p.columns.upper_bound() <= t.columns() / 2) return std::nullopt;
  if (p.result.dtype != DType::F32 && t.tiles_down * t.tiles_across > (size_of(p.element) < 4 ? 2 : 8))
    return std::nullopt;
  if (t.transposes)
    return p.result.dtype == DType::F32 && !on_tensor_cores(p) && bytes > 128 ? std::optional(t)
                                                                              : std::nullopt;

  if (bytes <= std::max(t.depth_bytes, t.rows() + t.columns() > 192 ? 128 : 384)) {
    t.depth_bytes = static_cast<int>(round_up(std::max<std::int64_t>(bytes, 1), unit));
    t.stages = 1;
  } else if (bytes < t.depth_bytes * t.stages) {
    t.stages = std::min(t.stages, static_cast<int>(round_up(bytes, t.depth_bytes) / t.depth_bytes) + 1);
  }
  while (t.stages > 2 && t.shared_bytes(p) > gpu.shared_bytes) --t.stages;
  return t.shared_bytes(p) <= gpu.shared_bytes ? std::optional(t) : std::nullopt;
}

// How many elements of depth one load of an operand brings.
int piece_of_a(Site site, const Product& p) {
  if (!p.sliding) return run_of(site.work, p.a, {p.depth, p.rows, p.batches});
  const Dim width = p.a.type.shape.back();
  return run_of(site.work, p.a, {width, product(p.a.type.shape, 0, p.a.type.rank() - 1), 1, {p.channels}});
}
int piece_of_b(Site site, const Product& p) {
  return p.packable ? 16 : run_of(site.work, p.b, {p.depth, p.columns, p.batches});
}

Recipe make(Site site, const Product& p, Tiling t) {
  Writer writer(site.work, "product", t.threads());
  writer.alias("Element", stored_type(p.element));
  writer.flag("kTensorCores", on_tensor_cores(p));
  writer.constant("kWarpsDown", t.warps_down);
  writer.constant("kWarpsAcross", t.warps_across);
  writer.constant("kWarpsDeep", t.warps_deep);
  writer.constant("kTilesDown", t.tiles_down);
  writer.constant("kTilesAcross", t.tiles_across);
  writer.constant("kDepthBytes", t.depth_bytes);
  writer.constant("kStages", t.stages);
  writer.flag("kTransposes", t.transposes);
  writer.constant("kLongestRun", t.transposes ? 8 : longest_run(site.job.step, site.work.buffers));
  writer.flag("kRowsFirst", piece_of_a(site, p) == 1 && (p.sliding || p.a.view.strides.back() != 1));
  writer.flag("kColumnsFirst", !p.packable && p.b.view.strides.back() != 1);
  writer.length("batches", p.batches);
  writer.length("rows", p.rows);
  writer.length("columns", p.columns);
  writer.length("depth", p.depth);
  writer.text(fmt::format("#define TEMPRA_SLIDES {:d}\n", p.sliding.has_value()));
  if (p.sliding) {
    writer.constant("kChannels", std::max<std::int64_t>(p.channels.value(), 1));
    writer.sliding("A", p.a, *p.sliding, p.result.shape, p.channels);
    writer.epilogue(site.job.step, {p.batches * p.columns, p.rows, 1, {p.columns}});
  } else {
    writer.accessor("A", p.a, {p.depth, p.rows, p.batches});
    writer.epilogue(site.job.step, {p.columns, p.batches * p.rows});
  }
  if (p.packable) {
    Packed packed = packing(p.b, (p.batches * p.columns).value(), p.taps, p.channels.value(), p.precision);
    packed.request.padded_depth = round_up(p.depth.value(), 8);
    writer.weights("B", p, packed);
  } else {
    writer.accessor("B", p.b, {p.depth, p.columns, p.batches});
  }
  return {{writer.finish(t.blocks(p), t.shared_bytes(p), p.sliding ? p.rows : p.depth)}};
}

double cost(const Gpu& gpu, const Product& p, Tiling t, int piece_a, int piece_b, const Sizes& sizes) {
  const double bytes = static_cast<double>(size_of(p.element)), depth = t.depth_bytes / bytes;
  const double steps = std::ceil(estimate(p.depth, sizes) / depth);
  const double blocks = std::ceil(estimate(t.blocks(p), sizes) / gpu.multiprocessors);
  const double resident = std::min(
      {blocks, std::floor(gpu.shared_bytes / (t.shared_bytes(p) + 1024.0) + 0.01), 512.0 / t.threads()});
  const double rate = !on_tensor_cores(p)
                          ? 128 / ((t.transposes ? 0.95 : 1.2) + 0.5 / t.tiles_down + 0.5 / t.tiles_across)
                      : p.precision == Precision::TF32 ? 500
                                                       : 1300;
  const double reads = t.threads() / 32.0 * (t.tiles_down * 16 + t.tiles_across * 8) * t.depth_bytes /
                       t.warps_deep / (on_tensor_cores(p) ? 128 : 64);
  const double math = std::max(t.rows() * t.columns() * depth / rate, reads);
  const auto loading = [&](int lines, int piece) {
    return lines * std::max(t.depth_bytes / 40.0, depth / piece / 8);
  };
  const double loads = loading(t.rows(), piece_a) + loading(t.columns(), piece_b);
  const double gathering = piece_a * bytes >= 16 ? 0 : t.rows() * depth / piece_a / t.threads() * 30;
  const bool streams = std::min(piece_a, piece_b) * bytes >= 16;
  const double ending = t.rows() * t.columns() * (0.06 + 0.02 * t.warps_deep);
  const double busy = blocks * (steps * (std::max(math, loads) + 0.3 * std::min(math, loads)) + ending);
  const double waiting = std::ceil(blocks / std::max(resident, 1.0)) *
                         (500 + steps * (100 + gathering +
                                         (t.transposes ? std::max(600 - math, 0.0)
                                                       : 600.0 / (streams ? std::max(t.stages - 1, 1) : 1))));
  return kLaunchMicroseconds + ((busy + waiting) * 1.3 - 1000) / kCyclesPerMicrosecond;
}

}  // namespace

Candidates portable_product_kernels(Site site) {
  const Product p = *Product::of(site.job.step, site.work.buffers);
  const int piece_a = piece_of_a(site, p), piece_b = piece_of_b(site, p);
  Candidates all;
  for (const Tiling& tiling : kTilings) {
    const std::optional<Tiling> t = fitted(tiling, p, site.gpu);
    if (!t) continue;
    all.push_back({fmt::format("{} {}x{} warps {}x{}x{}",
                               on_tensor_cores(p) ? "mma"
                               : t->transposes    ? "fma transposed"
                                                  : "fma",
                               t->rows(), t->columns(), t->warps_down, t->warps_across, t->warps_deep),
                   [=] { return make(site, p, *t); },
                   [=](const Sizes& sizes) { return cost(site.gpu, p, *t, piece_a, piece_b, sizes); }});
  }
  return all;
}

}  // namespace tempra::cuda
