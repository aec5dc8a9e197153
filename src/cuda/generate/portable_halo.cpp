#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

std::int64_t pixel_bytes(const Product& p) {
  return p.channels.value() * static_cast<std::int64_t>(size_of(p.element));
}

bool is_narrow(const Product& p) { return pixel_bytes(p) < 32; }

// The elements of depth that one line of a window takes, and the bytes that all its lines do.
std::int64_t line_depth(const Product& p) { return round_up(p.sliding->taps[1] * p.channels.value(), 2); }
std::int64_t depth_bytes(const Product& p) {
  return round_up(p.sliding->taps[0] * line_depth(p) * static_cast<std::int64_t>(size_of(p.element)), 32);
}

bool suits_halo(const Product& p, const Work& work) {
  if (!p.sliding || p.sliding->taps.size() != 2 || p.taps == 1 || p.batches != 1 || !p.packable ||
      p.precision == Precision::FP32) {
    return false;
  }
  if (is_narrow(p)) return is_half(p.element) && p.sliding->dilations[1] == 1 && depth_bytes(p) <= 512;
  return p.sliding->strides == std::vector<std::int64_t>{1, 1} && pixel_bytes(p) % 32 == 0 &&
         p.is_streamable(work.buffers);
}

// The constants of halo.cuh.
struct Patches {
  int warps_down, warps_across, tiles_down, tiles_across, stages = 1;

  int height() const { return warps_down * tiles_down; }
  int columns() const { return warps_across * tiles_across * 8; }
  int threads() const { return warps_down * warps_across * 32; }
  std::int64_t halo(const Product& p, int axis) const {
    const ir::Sliding& sliding = *p.sliding;
    return ((axis == 0 ? height() : 16) - 1) * sliding.strides[axis] +
           (sliding.taps[axis] - 1) * sliding.dilations[axis] + 1;
  }
  std::int64_t halo_bytes(const Product& p) const {
    if (!is_narrow(p)) return halo(p, 0) * halo(p, 1) * (pixel_bytes(p) + 16);
    const int element_pitch = divides(2, p.channels * p.sliding->strides[1]) ? 2 : 4;
    return halo(p, 0) * round_up((halo(p, 1) * p.channels.value() + 1) * element_pitch, 16);
  }
  // The elements of a narrow patch that each thread holds in registers.
  std::int64_t held(const Product& p) const {
    if (!is_narrow(p)) return 0;
    const std::int64_t line = p.channels.value() * halo(p, 1), workers = round_up(line, threads());
    return workers / threads() * ceil_div(Dim(halo(p, 0)), workers / line).value();
  }
  std::int64_t shared_bytes(const Product& p) const {
    return columns() * (depth_bytes(p) + 16) + stages * halo_bytes(p);
  }
  std::int64_t resident(const Product& p, const Gpu& gpu) const {
    return std::min<std::int64_t>(gpu.shared_bytes / (shared_bytes(p) + 512),
                                  (held(p) > 8 && tiles_down * tiles_across > 8 ? 384 : 512) / threads());
  }
  std::int64_t across(const Product& p) const { return ceil_div(p.columns, columns()).value(); }
  Dim count(const Product& p) const {
    return p.result.shape[0] * ceil_div(p.result.shape[1], height()) * ceil_div(p.result.shape[2], 16);
  }
  Dim blocks(const Product& p, const Gpu& gpu) const {
    return min(count(p), std::max<std::int64_t>(1, gpu.multiprocessors * resident(p, gpu) / across(p))) *
           across(p);
  }
};

constexpr Patches kPatches[] = {{4, 2, 2, 4}, {4, 1, 2, 8}, {8, 1, 2, 8}, {4, 1, 2, 4}, {8, 1, 2, 4},
                                {8, 1, 1, 4}, {4, 1, 2, 2}, {8, 1, 2, 2}, {8, 1, 1, 2}, {4, 1, 2, 1},
                                {4, 2, 1, 2}, {4, 1, 1, 4}, {8, 1, 1, 8}, {4, 1, 1, 1}};

Recipe make(Site site, const Product& p, Patches t) {
  Writer writer(site.work, "halo", t.threads());
  writer.alias("Element", stored_type(p.element));
  writer.flag("kTensorCores", true);
  writer.constant("kWarpsDown", t.warps_down);
  writer.constant("kTilesDown", t.tiles_down);
  writer.constant("kTilesAcross", t.tiles_across);
  writer.constant("kStages", t.stages);
  writer.constant("kResident", t.resident(p, site.gpu));
  writer.constant("kChannels", p.channels.value());
  writer.constant("kColumns", p.columns.value());
  for (const int i : {0, 1}) {
    writer.constant(i == 0 ? "kTapsY" : "kTapsX", p.sliding->taps[i]);
    writer.constant(i == 0 ? "kStrideY" : "kStrideX", p.sliding->strides[i]);
    writer.constant(i == 0 ? "kDilationY" : "kDilationX", p.sliding->dilations[i]);
  }
  writer.text(fmt::format("#define TEMPRA_NARROW {:d}\n", is_narrow(p)));
  writer.length("images", p.result.shape[0]);
  writer.sliding("A", p.a, *p.sliding, p.result.shape, p.channels);
  const std::int64_t lines = p.sliding->taps[0];
  Packed packed = packing(p.b, p.columns.value(), lines, p.depth.value() / lines, p.precision);
  packed.request.padded_channels = line_depth(p);
  packed.request.padded_depth = depth_bytes(p) / static_cast<std::int64_t>(size_of(p.element));
  writer.weights("B", p, packed);
  writer.epilogue(site.job.step, {p.columns, p.rows});
  return {{writer.finish(t.blocks(p, site.gpu), static_cast<int>(t.shared_bytes(p)), p.rows)}};
}

double cost(const Gpu& gpu, const Product& p, Patches t, const Sizes& sizes) {
  const double patches = std::ceil(estimate(t.count(p) * t.across(p), sizes) / gpu.multiprocessors);
  const double slices = static_cast<double>(depth_bytes(p)) / 32;
  const double per_slice =
      std::max(1.6 * t.tiles_down * t.tiles_across, 4.0 * t.tiles_down + 2 * t.tiles_across);
  const double resident = std::min(patches, static_cast<double>(t.resident(p, gpu)));
  const double busy = t.threads() / 32.0 * (slices * per_slice + 3.0 * static_cast<double>(t.held(p))) +
                      t.height() * 16 * t.columns() * 0.08;
  const double waiting = (t.stages > 1 ? 300 : 900) + static_cast<double>(t.halo_bytes(p)) / 64 + slices * 20;
  const double weights = resident * t.columns() * slices * 0.4;
  return kLaunchMicroseconds +
         (weights + patches * (busy + waiting / resident)) * 1.3 / kCyclesPerMicrosecond;
}

}  // namespace

Candidates portable_halo_kernels(Site site) {
  const Product p = *Product::of(site.job.step, site.work.buffers);
  if (!suits_halo(p, site.work)) return {};
  Candidates all;
  for (Patches t : kPatches) {
    for (t.stages = is_narrow(p) ? 2 : 1; t.stages <= 2; ++t.stages) {
      if (t.resident(p, site.gpu) == 0 || t.held(p) > 32 ||
          (t.columns() > 8 && p.columns.value() <= t.columns() / 2))
        continue;
      all.push_back({fmt::format("mma {}halo {}x{} warps {}x{} stages {}", is_narrow(p) ? "narrow " : "",
                                 t.height() * 16, t.columns(), t.warps_down, t.warps_across, t.stages),
                     [=] { return make(site, p, t); },
                     [=](const Sizes& sizes) { return cost(site.gpu, p, t, sizes); }, false});
    }
  }
  return all;
}

}  // namespace tempra::cuda
