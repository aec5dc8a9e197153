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

// A convolution, and the pool that follows it in the same kernel.
struct Problem : Product {
  explicit Problem(Site site)
      : Product(*Product::of(conv_of(site.job), site.work.buffers)), made(site.job.step.results[0].shape) {
    if (!site.job.prologue) return;
    pool = std::get<ir::Window>(*site.job.step.op).sliding;
    kept_bytes = static_cast<int>(size_of(site.work.buffers[site.job.step.operands[0].buffer].dtype));
  }
  static const plan::Step& conv_of(const Job& job) { return job.prologue ? *job.prologue : job.step; }

  Dims made;
  ir::Sliding pool{{1, 1}, {1, 1}, {1, 1}, {0, 0}};
  int kept_bytes = 0;
};

// The constants of halo.cuh.
struct Patches {
  int warps_down, warps_across, tiles_down, tiles_across, stages = 1;

  int height() const { return warps_down * tiles_down; }
  int columns() const { return warps_across * tiles_across * 8; }
  int threads() const { return warps_down * warps_across * 32; }
  std::int64_t halo(const Problem& p, int axis) const {
    const ir::Sliding& sliding = *p.sliding;
    return ((axis == 0 ? height() : 16) - 1) * sliding.strides[axis] +
           (sliding.taps[axis] - 1) * sliding.dilations[axis] + 1;
  }
  std::int64_t halo_bytes(const Problem& p) const {
    if (!is_narrow(p)) return halo(p, 0) * halo(p, 1) * (pixel_bytes(p) + 16);
    const int element_pitch = divides(2, p.channels * p.sliding->strides[1]) ? 2 : 4;
    return halo(p, 0) * round_up((halo(p, 1) * p.channels.value() + 1) * element_pitch, 16);
  }
  // The elements of a narrow patch that each thread holds in registers.
  std::int64_t held(const Problem& p) const {
    if (!is_narrow(p)) return 0;
    const std::int64_t line = p.channels.value() * halo(p, 1), workers = round_up(line, threads());
    return workers / threads() * ceil_div(Dim(halo(p, 0)), workers / line).value();
  }
  std::int64_t shared_bytes(const Problem& p) const {
    const int kept = p.kept_bytes == 0 ? 0 : height() * 16 * (columns() * p.kept_bytes + 16);
    return columns() * (depth_bytes(p) + 16) + stages * halo_bytes(p) + kept;
  }
  std::int64_t resident(const Problem& p, const Gpu& gpu) const {
    return std::min<std::int64_t>(gpu.shared_bytes / (shared_bytes(p) + 512),
                                  (held(p) > 8 && tiles_down * tiles_across > 8 ? 384 : 512) / threads());
  }
  std::int64_t across(const Problem& p) const { return ceil_div(p.columns, columns()).value(); }
  Dim count(const Problem& p) const {
    const auto along = [&](int axis, int pixels) {
      return ceil_div(p.made[axis + 1], (pixels - p.pool.taps[axis]) / p.pool.strides[axis] + 1);
    };
    return p.made[0] * along(0, height()) * along(1, 16);
  }
  Dim blocks(const Problem& p, const Gpu& gpu) const {
    return min(count(p), std::max<std::int64_t>(1, gpu.multiprocessors * resident(p, gpu) / across(p))) *
           across(p);
  }
};

constexpr Patches kPatches[] = {{4, 2, 2, 4}, {4, 1, 2, 8}, {8, 1, 2, 8}, {4, 1, 2, 4}, {8, 1, 2, 4},
                                {8, 1, 1, 4}, {4, 1, 2, 2}, {8, 1, 2, 2}, {8, 1, 1, 2}, {4, 1, 2, 1},
                                {8, 2, 2, 4}, {4, 2, 1, 2}, {4, 1, 1, 4}, {8, 1, 1, 8}, {4, 1, 1, 1}};

Recipe make(Site site, const Problem& p, Patches t) {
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
    const char axis = "YX"[i];
    writer.constant(fmt::format("kTaps{}", axis), p.sliding->taps[i]);
    writer.constant(fmt::format("kStride{}", axis), p.sliding->strides[i]);
    writer.constant(fmt::format("kDilation{}", axis), p.sliding->dilations[i]);
    writer.constant(fmt::format("kPoolTaps{}", axis), p.pool.taps[i]);
    writer.constant(fmt::format("kPoolStride{}", axis), p.pool.strides[i]);
    writer.constant(fmt::format("kPoolPad{}", axis), p.pool.pads[i].value());
    writer.length(i == 0 ? "made_height" : "made_width", p.made[i + 1]);
  }
  writer.text(fmt::format("#define TEMPRA_NARROW {:d}\n", is_narrow(p)));
  writer.length("images", p.result.shape[0]);
  writer.sliding("A", p.a, *p.sliding, p.result.shape, p.channels);
  const std::int64_t lines = p.sliding->taps[0];
  Packed packed = packing(p.b, p.columns.value(), lines, p.depth.value() / lines, p.precision);
  packed.request.padded_channels = line_depth(p);
  packed.request.padded_depth = depth_bytes(p) / static_cast<std::int64_t>(size_of(p.element));
  writer.weights("B", p, packed);
  writer.constant("kLongestRun", site.job.prologue ? 8 : longest_run(site.job.step, site.work.buffers));
  writer.epilogue(Problem::conv_of(site.job), {p.columns, p.rows});
  writer.text(fmt::format("#define TEMPRA_POOLS {:d}\nnamespace pool {{\n", site.job.prologue.has_value()));
  if (site.job.prologue) {
    writer.alias("Combine", functor_for(std::get<ir::Window>(*site.job.step.op).combine));
    writer.epilogue(site.job.step, {p.columns, product(p.made, 0, 3)});
  }
  writer.text("}\n");
  return {{writer.finish(t.blocks(p, site.gpu), static_cast<int>(t.shared_bytes(p)), p.rows)}};
}

double cost(const Gpu& gpu, const Problem& p, Patches t, const Sizes& sizes) {
  const double patches = std::ceil(estimate(t.count(p) * t.across(p), sizes) / gpu.multiprocessors);
  const double slices = static_cast<double>(depth_bytes(p)) / 32;
  const double per_slice =
      std::max(1.6 * t.tiles_down * t.tiles_across, 4.0 * t.tiles_down + 2 * t.tiles_across);
  const double resident = std::min(patches, static_cast<double>(t.resident(p, gpu)));
  const double busy = t.threads() / 32.0 * (slices * per_slice + 3.0 * static_cast<double>(t.held(p))) +
                      t.height() * 16 * t.columns() * 0.08;
  const double waiting = (t.stages > 1 ? 300 : 900) + static_cast<double>(t.halo_bytes(p)) / 64 + slices * 20;
  const double weights = resident * t.columns() * slices * 0.4;
  return kLaunchMicroseconds + (weights + patches * (busy + waiting / resident)) *
                                   (p.kept_bytes > 0 && t.across(p) > 1 ? 2.2 : 1.3) / kCyclesPerMicrosecond;
}

}  // namespace

Candidates portable_halo_kernels(Site site) {
  const Problem p(site);
  const bool pools = site.job.prologue.has_value();
  // Other convolutions have faster kernels than these on some GPUs, which a pool must not rule out.
  if (!suits_halo(p, site.work) || (pools && !is_narrow(p))) return {};
  Candidates all;
  for (Patches t : kPatches) {
    for (t.stages = is_narrow(p) ? 2 : 1; t.stages <= 2; ++t.stages) {
      if (t.resident(p, site.gpu) == 0 || t.held(p) > 32 ||
          (t.columns() > 8 && p.columns.value() <= t.columns() / 2))
        continue;
      all.push_back({fmt::format("mma {}halo {}{}x{} warps {}x{} stages {}", is_narrow(p) ? "narrow " : "",
                                 pools ? "and pool " : "", t.height() * 16, t.columns(), t.warps_down,
                                 t.warps_across, t.stages),
                     [=] { return make(site, p, t); },
                     [=](const Sizes& sizes) { return cost(site.gpu, p, t, sizes); }, pools});
    }
  }
  return all;
}

}  // namespace tempra::cuda
