#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/hopper_term.h"

namespace tempra::cuda {
namespace {

constexpr int kBarrierBytes = 1024;
// Blocks that start early go wherever there is room, so some multiprocessors may get two and others none.
// With this much shared memory each gets one.
constexpr int kOverHalf = 115 * 1024;

struct Problem {
  Term first;
  std::optional<Term> second;

  /// With two, the second term is beside the first and not behind it.
  int results = 1;

  int blocks() const { return (first.blocks + (second ? second->blocks : 0)) / results; }
  int slices() const { return std::max(first.slices, second ? second->slices : 0); }
  bool takes(int tiles_down, int columns, int teams) const {
    // Thirds need the registers for a second set of sums.
    if (first.in_thirds() && (tiles_down * teams > 1 || columns > 128)) return false;
    return columns % (16 * results) == 0 && first.takes_width(columns / results);
  }
};

// One wgmma: the arithmetic, or reading its operands from shared memory.
double wgmma_cycles(int columns) { return std::max(columns / 2.0, 18 + columns / 4.0); }

// The cycles of one warpgroup's epilogue on 64 rows.
double epilogue_cycles(Site site, int columns) {
  const plan::Step& step = site.job.step;
  std::size_t bytes = 0;
  for (const auto* list : {&step.extras, &step.stores}) {
    for (const plan::Access& access : *list) {
      const plan::Buffer& buffer = site.work.buffers[access.buffer];
      if (buffer.kind != plan::Buffer::Kind::Constant) bytes += size_of(buffer.dtype);
    }
  }
  return columns * (2.6 * static_cast<double>(bytes) + 0.2 * static_cast<double>(step.epilogue.code.size()));
}

// The constants of hopper_product.cuh. Its columns are those of all results.
struct Tiling {
  int groups, tiles_down, columns, teams = 1, split = 1, pair = 1;
  bool persistent = false;
  int stages = 0;
  bool alone = false;

  int rows() const { return groups * tiles_down * 64; }
  int result_columns(const Problem& p) const { return columns / p.results; }
  int stage_bytes(const Problem& p) const { return rows() * 128 + columns * p.first.column_bytes(); }
  int threads(const Problem& p) const {
    const bool is_large = tiles_down * columns > (p.first.in_thirds() ? 32 : 128);
    return groups * teams * 128 + (groups * teams > 1 && is_large ? 128 : 32);
  }
  int parcel_bytes(const Problem& p) const {
    const int parcel = 32 * p.first.run(result_columns(p)) * p.results;
    return split == 1 ? 0 : static_cast<int>(round_up(rows() * columns / parcel, split)) * parcel * 4;
  }
  int shared_bytes(const Problem& p) const {
    return std::max(stages * stage_bytes(p) + parcel_bytes(p) + kBarrierBytes,
                    alone || persistent ? kOverHalf : 0);
  }
  Dim tiles(const Problem& p) const {
    return ceil_div(p.first.product.rows, rows() * pair) * ceil_div(p.first.columns, result_columns(p));
  }
  Dim blocks(const Problem& p, const Gpu& gpu) const {
    return (persistent ? min(tiles(p), gpu.multiprocessors / pair) : tiles(p)) * (split * pair);
  }
  std::string label(const Problem& p) const {
    return fmt::format("wgmma {}{}{}x{}{}{}{}{} stages {}{}", p.first.in_thirds() ? "thirds " : "",
                       p.results > 1 ? "gated " : "", rows(), columns, teams > 1 ? " in turns" : "",
                       pair > 1 ? " paired" : "", persistent ? " persistent" : "",
                       split > 1 ? fmt::format(" split {}", split) : "", stages, alone ? " alone" : "");
  }
};

Recipe make(Site site, const Problem& problem, Tiling t) {
  Writer writer(site.work, "hopper_product", t.threads(problem));
  problem.first.write_common(writer, site.job, t.tiles_down, t.result_columns(problem));
  problem.first.write(writer, "First", problem.first.map_of_rows(t.rows()), t.result_columns(problem));
  if (problem.second) {
    problem.second->write(writer, "Second", problem.second->map_of_rows(t.rows()), t.result_columns(problem));
  } else {
    writer.text("struct Second : First { static constexpr int kBlocks = 0; };\n");
  }
  writer.constant("kSlices", problem.slices());
  writer.constant("kGroups", t.groups);
  writer.constant("kTeams", t.teams);
  writer.constant("kSplit", t.split);
  writer.constant("kPair", t.pair);
  writer.constant("kStages", t.stages);
  writer.flag("kPersistent", t.persistent);
  writer.cluster(t.split * t.pair);
  return {{writer.finish(t.blocks(problem, site.gpu), t.shared_bytes(problem),
                         problem.first.product.rows + 512)}};
}

// The constants are a fit to the tuner's timings on an H100.
double cost(Site site, const Problem& problem, Tiling t, const Sizes& sizes) {
  const double steps = std::ceil(static_cast<double>(problem.blocks()) / t.split);
  const double share = estimate(t.tiles(problem), sizes) * t.split * t.pair / site.gpu.multiprocessors;
  const double rounds = std::ceil(share * (t.split > 2 ? 1.099 : 1));  // large clusters do not fill the GPU
  const double resident = t.persistent
                              ? 1
                              : std::min({rounds, std::floor(228 * 1024.0 / (t.shared_bytes(problem) + 1024)),
                                          t.groups == 1 ? 4.0 : 2.0});
  const double rows = std::min<double>(t.rows(), estimate(problem.first.product.rows, sizes));
  const double math = problem.first.in_thirds()
                          ? std::max(t.groups * (330 + 4.7 * t.columns), (410 + 6.5 * t.columns) / resident)
                          : t.rows() / 64.0 * problem.slices() * wgmma_cycles(t.columns) + 80;
  const double weights = t.columns * problem.first.column_bytes() / 128.0 / t.pair;
  const double loading = rows * 2.7 + weights * (steps <= t.stages && rounds == 1 ? 0.8 : 1.6);
  const double latency =
      steps * (t.persistent ? rounds : 1) > t.stages ? 1000.0 / (t.stages - 1) / resident : 0;
  const double multiplying = steps * std::max({math, loading, latency, 210 / resident});
  const double ending =
      epilogue_cycles(site, t.result_columns(problem)) * t.tiles_down * (0.7 + 0.3 * t.groups) / t.split;
  const double exchange = t.split > 1 ? 1100 + 115 * t.split + t.rows() * t.columns * 0.23 : 0;
  double cycles = 0.25 * share * steps * (rows + weights) + 1000 * (t.pair - 1);
  if (t.teams > 1) {
    cycles += rounds * std::max(multiplying, (multiplying + ending * 1.5) / 2) + ending + 40;
  } else if (t.persistent) {
    cycles += rounds * (multiplying + ending) + 40;
  } else {
    cycles += rounds * multiplying + std::ceil(rounds / resident) * (ending + exchange + 700) - 700;
  }
  // Small blocks may double up on a multiprocessor, and large ones keep the next kernel from starting early.
  cycles += std::min(share, 1.0) * (t.shared_bytes(problem) < kOverHalf ? 0.43 * multiplying : 200);
  return kLaunchMicroseconds + cycles / kCyclesPerMicrosecond;
}

std::vector<Tiling> tilings_for(const Problem& problem, const Gpu& gpu) {
  std::vector<Tiling> all;
  const auto offer = [&](Tiling t, int budget) {
    const int steps = static_cast<int>(round_up(problem.blocks(), t.split)) / t.split;
    t.stages = std::min({(budget - t.parcel_bytes(problem) - kBarrierBytes) / t.stage_bytes(problem),
                         t.persistent ? 12 : steps, 24});
    const bool again = !all.empty() && all.back().label(problem) == t.label(problem);
    if (problem.takes(t.tiles_down, t.columns, t.teams) &&
        t.stages >= (t.persistent ? 3 : std::min(steps, 3)) && !again)
      all.push_back(t);
  };
  for (const int groups : {1, 2}) {
    for (const int columns : {16, 32, 48, 64, 80, 96, 128}) {
      for (const int split : {1, 2, 3, 4, 6, 8}) {
        Tiling t{groups, 1, columns, 1, split};
        if (split > 1 && (split * 2 > problem.blocks() ||
                          t.tiles(problem).lower_bound() * split > 2 * gpu.multiprocessors + 8))
          continue;
        for (const int budget : {56 * 1024, 112 * 1024, gpu.shared_bytes}) offer(t, budget);
        t.alone = true;
        if (t.blocks(problem, gpu).upper_bound() <= gpu.multiprocessors) offer(t, kOverHalf);
      }
    }
  }
  // clang-format off
  constexpr Tiling kPersistent[] = {
      {1, 1, 16, 2}, {1, 1, 32, 2}, {1, 1, 64, 2}, {1, 1, 128, 2}, {1, 1, 160, 2}, {1, 1, 192, 2}, {1, 1, 256, 2},
      {1, 2, 16, 2}, {1, 2, 32, 2}, {1, 2, 64, 2}, {1, 2, 96, 2},  {1, 2, 128, 2},
      {2, 1, 64},    {2, 1, 96},    {2, 1, 128},   {2, 1, 160},    {2, 1, 192},    {2, 1, 256},
      {2, 2, 64},    {2, 2, 96},     {2, 2, 128},
  };
  // clang-format on
  for (Tiling t : kPersistent) {
    t.persistent = true;
    if (t.tiles(problem).upper_bound() < gpu.multiprocessors / 3) continue;
    offer(t, gpu.shared_bytes);
    t.pair = 2;
    if (t.columns >= 96 && problem.blocks() >= 4) offer(t, gpu.shared_bytes);
  }
  return all;
}

// The constants of hopper_halo.cuh.
struct Patches {
  int groups, tiles_down, columns, stages;
  bool alone;

  int halo(const Term& term, int axis) const {
    const ir::Sliding& sliding = *term.product.sliding;
    return (axis == 0 ? tiles_down * 8 : 8) +
           static_cast<int>((sliding.taps[axis] - 1) * sliding.dilations[axis]);
  }
  std::int64_t shared_bytes(const Term& term) const {
    const std::int64_t stage = term.blocks_per_tap * round_up(halo(term, 0) * halo(term, 1) * 128, 1024);
    return std::max<std::int64_t>(
        std::int64_t{term.blocks} * columns * 128 + groups * stages * stage + kBarrierBytes,
        alone ? kOverHalf : 0);
  }
  Dim count(const Term& term) const {
    const Dims& out = term.product.result.shape;
    return out[0] * ceil_div(out[1], tiles_down * 8) * ceil_div(out[2], 8);
  }
  std::int64_t across(const Term& term) const { return round_up(term.columns, columns) / columns; }
  Dim blocks_down(const Term& term, const Gpu& gpu) const {
    return min(count(term), std::max<std::int64_t>(1, gpu.multiprocessors / across(term)));
  }
};

Recipe make(Site site, const Term& term, Patches t) {
  Writer writer(site.work, "hopper_halo", t.groups * 128);
  term.write_common(writer, site.job, t.tiles_down, t.columns);
  term.write(writer, "First", term.map_of_patch(t.halo(term, 1), t.halo(term, 0)), t.columns);
  writer.constant("kSlices", term.slices);
  writer.constant("kStages", t.stages);
  return {{writer.finish(t.blocks_down(term, site.gpu) * t.across(term),
                         static_cast<int>(t.shared_bytes(term)), term.product.rows + 512)}};
}

double cost(Site site, const Term& term, Patches t, const Sizes& sizes) {
  const double each =
      std::ceil(estimate(t.count(term), sizes) / estimate(t.blocks_down(term, site.gpu), sizes));
  const double math = t.tiles_down * term.blocks * term.slices * wgmma_cycles(t.columns);
  const double loading = t.halo(term, 0) * t.halo(term, 1) * term.blocks_per_tap * 1.5;
  const double ending = epilogue_cycles(site, t.columns) * t.tiles_down;
  const double latency = math + ending + (t.stages == 1 && each > t.groups ? 900 : 100);
  const double gaps = t.stages == 1 && each > t.groups ? 1.15 : 1 + 0.1 / t.groups;
  const double cycles = loading + std::max(each * std::max(math, loading) * gaps + ending,
                                           std::ceil(each / t.groups) * latency);
  return kLaunchMicroseconds +
         (cycles * (t.alone ? 1 : 1.13) + 0.2 * term.blocks * t.columns) / kCyclesPerMicrosecond;
}

void add_halo_candidates(Site site, const Term& term, Candidates& all) {
  const std::optional<ir::Sliding>& sliding = term.product.sliding;
  if (!sliding || sliding->strides != std::vector<std::int64_t>{1, 1} || term.product.taps == 1) return;
  for (const int columns : {16, 32, 64, 128}) {
    for (const auto& [groups, tiles_down, stages] : {std::array{1, 1, 1},
                                                     {2, 1, 1},
                                                     {2, 1, 2},
                                                     {3, 1, 1},
                                                     {3, 1, 2},
                                                     {4, 1, 2},
                                                     {2, 2, 2},
                                                     {3, 2, 2},
                                                     {4, 2, 1}}) {
      for (const bool alone : {true, false}) {
        const Patches t{groups, tiles_down, columns, stages, alone};
        const bool idle = (groups * stages - 1) * t.blocks_down(term, site.gpu).upper_bound() >=
                          t.count(term).upper_bound();
        const bool fits = t.shared_bytes(term) <= (alone ? site.gpu.shared_bytes : kOverHalf - 1) &&
                          tiles_down * columns * groups <= 384;
        if (!term.takes_width(columns) || !fits || idle) continue;
        all.push_back({fmt::format("halo {}x{} groups {} stages {}{}", tiles_down * 64, columns, groups,
                                   stages, alone ? " alone" : ""),
                       [=] { return make(site, term, t); },
                       [=](const Sizes& sizes) { return cost(site, term, t, sizes); }, false});
      }
    }
  }
}

}  // namespace

Candidates hopper_product_kernels(Site site) {
  const std::optional<Term> first = Term::of(site.job.step, site.work);
  if (!first) return {};
  std::optional<Term> second = site.job.partner ? Term::of(*site.job.partner, site.work) : std::nullopt;
  if (second) second->longest_run = first->longest_run;
  const auto problem = std::make_shared<const Problem>(Problem{*first, second, site.job.is_gated ? 2 : 1});
  Candidates all;
  for (const Tiling& t : tilings_for(*problem, site.gpu)) {
    all.push_back({t.label(*problem), [=] { return make(site, *problem, t); },
                   [=](const Sizes& sizes) { return cost(site, *problem, t, sizes); },
                   problem->second && t.split == 1 && !t.persistent});
  }
  if (!problem->second && !first->in_thirds()) add_halo_candidates(site, *first, all);
  return all;
}

}  // namespace tempra::cuda
