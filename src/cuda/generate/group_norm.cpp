#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

/// A norm whose operand lies in memory as images x pixels x groups x channels of a group.
struct Problem {
  static std::optional<Problem> of(Site site);

  /// With the axes of its accesses in that order.
  plan::Step step;
  Dim images = 1, pixels = 1;
  std::int64_t groups = 1, group_channels = 1;
  int vector = 1;

  std::int64_t channels() const { return groups * group_channels; }
  Grid grid() const { return {channels(), pixels, images}; }
};

std::optional<Problem> Problem::of(Site site) {
  Problem p{site.job.step};
  const auto* norm = std::get_if<ir::Normalize>(&*p.step.op);
  const plan::Access input = p.step.operands[0];
  if (norm == nullptr || !norm->center || site.job.prologue || input.type.dtype != DType::F32) return {};
  std::vector<int> order(input.type.rank());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, std::greater{},
                           [&](int axis) { return sample(input.view.strides[axis], 256); });

  // From the innermost on, runs of axes are by turns normalized and kept.
  Dims runs(4, 1);
  std::size_t run = 0;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    if (input.type.shape[*axis] == 1) continue;
    if (std::ranges::contains(norm->axes, *axis) != (run % 2 == 0)) ++run;
    if (run == runs.size()) return {};
    runs[run] = runs[run] * input.type.shape[*axis];
  }
  if (run < 2 || !runs[0].is_constant() || !runs[1].is_constant()) return {};
  p.group_channels = runs[0].value(), p.groups = runs[1].value(), p.pixels = runs[2], p.images = runs[3];
  for (auto* list : {&p.step.operands, &p.step.extras, &p.step.stores}) {
    for (plan::Access& access : *list) {
      access.type.shape = input.type.shape;
      access = permuted(access, order);
    }
  }
  const int widest = run_of(site.work, p.step.operands[0], p.grid());
  p.vector = widest == 4 && divides(8, p.channels()) ? 8 : widest;
  return p.channels() <= 512 * p.vector ? std::optional(p) : std::nullopt;
}

struct Chunks {
  int threads, wanted;

  std::int64_t rows(const Problem& p) const { return threads / (p.channels() / p.vector); }
  /// The pixels of each. They are few enough for a float to count them.
  Dim span(const Problem& p) const {
    const Dim even = ceil_div(p.pixels, max(floor_div(wanted, max(p.images, 1)), 1));
    return min(max(even, rows(p)), 1024 * rows(p));
  }
  Dim blocks(const Problem& p) const { return p.images * ceil_div(p.pixels, span(p)); }
};

Recipe make(Site site, const Problem& p, Chunks t) {
  Recipe recipe{{}, t.blocks(p) * p.groups * 8};
  for (const int phase : {0, 1}) {
    Writer writer(site.work, "group_norm", t.threads);
    writer.constant("kPhase", phase);
    writer.constant("V", p.vector);
    writer.constant("kChannels", p.channels());
    writer.constant("kGroupChannels", p.group_channels);
    writer.constant("kTeam", std::bit_floor<unsigned>(std::clamp<std::int64_t>(t.threads / p.groups, 1, 32)));
    writer.length("pixels", p.pixels);
    writer.length("span", t.span(p));
    writer.scratch("moments", "float2", 0);
    writer.number("epsilon", std::get<ir::Normalize>(*p.step.op).epsilon);
    writer.accessor("In", p.step.operands[0], p.grid());
    writer.epilogue(p.step, p.grid());
    recipe.kernels.push_back(writer.finish(t.blocks(p)));
  }
  return recipe;
}

double cost(const Gpu& gpu, const Problem& p, Chunks t, const Sizes& sizes) {
  const double blocks = estimate(t.blocks(p), sizes), span = estimate(t.span(p), sizes);
  const double sweeping = std::max(std::ceil(span / static_cast<double>(4 * t.rows(p))) * 1200,
                                   span * static_cast<double>(p.channels()) *
                                       (t.threads * t.wanted > 256 * gpu.multiprocessors ? 0.4 : 0.55));
  const double joining = 800 + blocks / estimate(p.images, sizes) * static_cast<double>(p.groups) / 4;
  return 2 * kLaunchMicroseconds +
         std::ceil(blocks / gpu.multiprocessors) * (sweeping + joining) / kCyclesPerMicrosecond;
}

}  // namespace

Candidates group_norm_kernels(Site site) {
  const std::optional<Problem> p = Problem::of(site);
  if (!p || p->channels() == 0 || p->pixels.upper_bound() < 256) return {};
  Candidates all;
  const int all_busy = site.gpu.multiprocessors;
  for (const Chunks t : {Chunks{512, all_busy / 2},
                         {512, all_busy},
                         {256, all_busy},
                         {256, 2 * all_busy},
                         {256, 4 * all_busy}}) {
    if (t.rows(*p) == 0) continue;
    all.push_back({fmt::format("group norm {}x{}", t.wanted, t.threads), [=] { return make(site, *p, t); },
                   [=](const Sizes& sizes) { return cost(site.gpu, *p, t, sizes); }, false});
  }
  return all;
}

}  // namespace tempra::cuda
