#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "core/error.h"
#include "cuda/generate/attention.h"
#include "cuda/generate/families.h"
#include "cuda/generate/survey.h"
#include "cuda/generate/wgmma.h"

namespace tempra::cuda {
namespace {

using plan::Access;
using plan::View;

View batch_view(const View& view) {
  return View{{view.shape.begin(), view.shape.end() - 2}, {view.strides.begin(), view.strides.end() - 2}}
      .merged();
}

/// Whether TMA can load an operand: aligned rows of Elements, along at most two batch axes that do not
/// repeat.
bool is_streamable(const Access& operand, DType element, const Work& work) {
  const View &view = operand.view, batch = batch_view(view);
  Dims strides = batch.strides;
  std::erase(strides, Dim(0));
  if (strides.size() > 2) return false;
  if (view.shape.rbegin()[1] != 1) strides.push_back(view.strides.rbegin()[1]);
  return work.buffers[operand.buffer].dtype == element && view.strides.back() == 1 &&
         divides(8, view.offset) && std::ranges::all_of(strides, [](const Dim& stride) {
           return divides(8, stride) && sample(stride, 256) > 0;
         });
}

/// Defines a struct with an operand's map, and the coordinates of a batch in it. A map may not be empty.
void write_operand(Writer& writer, std::string_view name, const Access& operand, int rows) {
  const View &view = operand.view, batch = batch_view(view);
  const Dim& length = view.shape[view.shape.size() - 2];
  TensorMap map{{operand.buffer, view.offset},
                {view.shape.back(), max(length, 1), 1, 1},
                {1, length == 1 ? 8 : max(view.strides.rbegin()[1], 8), 8, 8},
                {64, rows, 1, 1}};
  std::string coordinates[2] = {"0", "0"};
  for (std::size_t axis = batch.shape.size(), used = 0; axis-- > 0;) {
    if (batch.strides[axis] == 0) continue;
    map.shape[2 + used] = batch.shape[axis];
    map.strides[2 + used] = max(batch.strides[axis], 8);
    const std::string inner = writer.value_of(product(batch.shape, axis + 1, batch.shape.size()));
    coordinates[used++] =
        fmt::format("modulo(quotient(batch, {}), {})", inner, writer.value_of(batch.shape[axis]));
  }
  writer.text(fmt::format(
      "struct {} {{\n  static TEMPRA_INLINE const TensorMap& map(const Params& p) {{ return {}; }}\n"
      "  static TEMPRA_INLINE Index inner(const Params& p, Index batch) {{ return {}; }}\n"
      "  static TEMPRA_INLINE Index outer(const Params& p, Index batch) {{ return {}; }}\n}};\n",
      name, writer.map(std::move(map)), coordinates[0], coordinates[1]));
}

// The constants of hopper_attention.cuh.
struct Tiling {
  int groups, keys, resident, stages = 0;

  static int blocks_in(std::int64_t length) { return static_cast<int>(round_up(length, 64) / 64); }
  static int value_columns(const Heads& h) { return static_cast<int>(round_up(h.value_length, 8)); }
  int stage_bytes(const Heads& h) const {
    return (blocks_in(h.key_length) + blocks_in(h.value_length)) * keys * 128;
  }
  int shared_bytes(const Heads& h) const {
    return blocks_in(h.key_length) * groups * 64 * 128 + stages * stage_bytes(h) + 128;
  }
  /// A thread holds scores, weights and sums.
  bool fits_registers(const Heads& h) const {
    return keys * 3 / 4 + value_columns(h) / 2 + 28 <= std::min(255, 512 / (groups * resident));
  }
  Dim blocks(const Heads& h) const { return h.batches * ceil_div(h.queries, groups * 64); }
};

Recipe make(Site site, const Heads& h, Tiling t) {
  const plan::Step& step = site.job.step;
  Writer writer(site.work, "hopper_attention", t.groups * 128);
  h.write(writer, step, t.keys);
  writer.constant("kStages", t.stages);
  writer.constant("kResident", t.resident);
  writer.length("batches", h.batches);
  write_operand(writer, "Queries", step.operands[0], t.groups * 64);
  write_operand(writer, "Keys", step.operands[1], t.keys);
  write_operand(writer, "Values", step.operands[2], t.keys);
  writer.flag("kSurveyed", !site.job.survey.empty());
  write_survey(writer, site.job.survey);
  writer.text(define_wgmma("score", step.precision, t.keys));
  writer.text(
      define_wgmma("weigh", step.precision, Tiling::value_columns(h), Operands::RegistersAndTransposed));
  return {{writer.finish(t.blocks(h), t.shared_bytes(h), max(h.keys, h.queries) + 512)}};
}

// The constants are a fit to the tuner's timings on an H200.
double cost(const Gpu& gpu, const Heads& h, Tiling t, const Sizes& sizes) {
  const double each = std::ceil(estimate(t.blocks(h), sizes) / gpu.multiprocessors);
  const double together = std::min<double>(each, t.resident),
               steps = std::ceil(estimate(h.keys, sizes) / t.keys);
  const double products =
      t.keys * static_cast<double>(round_up(h.key_length, 16) + Tiling::value_columns(h)) / 32;
  const double softmax = 4.6 * t.keys + 100,
               loading = t.stage_bytes(h) / (h.key_length % 64 == 0 ? 36.0 : 22.0);
  const double busy = std::max(products, softmax) + 0.6 * std::min(products, softmax);
  const double step = std::max({together * t.groups * busy, together * loading, products + softmax + 250});
  return kLaunchMicroseconds +
         (std::ceil(each / together) * (steps * step + 600) + each * t.groups * 500) / kCyclesPerMicrosecond;
}

}  // namespace

bool suits_hopper_attention(const plan::Step& step, const Work& work, const Gpu& gpu) {
  return gpu.has_wgmma() && is_half(element_for(step.precision)) &&
         std::all_of(step.operands.begin(), step.operands.begin() + 3, [&](const Access& operand) {
           return is_streamable(operand, element_for(step.precision), work);
         });
}

Candidates hopper_attention_kernels(Site site) {
  if (!suits_hopper_attention(site.job.step, site.work, site.gpu)) return {};
  const Heads h(site.job.step);
  const std::int64_t most_keys = std::max<std::int64_t>(h.keys.upper_bound(), 1);
  std::vector<int> widths;
  if (most_keys <= 256) widths.push_back(static_cast<int>(round_up(most_keys, 16)));
  for (const int keys : {64, 128}) {
    if (most_keys > keys) widths.push_back(keys);
  }
  Candidates all;
  for (const int keys : widths) {
    for (const auto& [groups, resident] :
         {std::array{1, 2}, {1, 3}, {1, 4}, {2, 1}, {2, 2}, {3, 1}, {4, 1}}) {
      Tiling t{groups, keys, resident};
      const std::int64_t steps = ceil_div(h.keys, keys).upper_bound();
      const int room = (site.gpu.shared_bytes + 1024) / resident - 1024 - t.shared_bytes(h);
      t.stages = static_cast<int>(
          std::min<std::int64_t>({room / t.stage_bytes(h), std::max<std::int64_t>(steps, 1), 4}));
      const bool idle = h.queries.upper_bound() <= (groups - 1) * 64;
      if (t.stages < (steps > 1 ? 2 : 1) || !t.fits_registers(h) || idle) continue;
      all.push_back(
          {fmt::format("wgmma attention {}x{} by {} stages {}", groups * 64, keys, resident, t.stages),
           [=] { return make(site, h, t); }, [=](const Sizes& sizes) { return cost(site.gpu, h, t, sizes); },
           false});
    }
  }
  return all;
}

}  // namespace tempra::cuda
