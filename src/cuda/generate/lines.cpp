// Kernels that work along lines of a tensor: reductions, norms, softmax and running sums.
#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

using plan::Access;

std::vector<int> axes_of(const plan::Step& step) {
  const ir::Node node{*step.op};
  if (const auto* op = node.as<ir::Reduce>()) return op->axes;
  if (const auto* op = node.as<ir::Normalize>()) return op->axes;
  if (const auto* op = node.as<ir::ArgReduce>()) return {op->axis};
  if (const auto* op = node.as<ir::Cumulate>()) return {op->axis};
  return {step.results[0].rank() - 1};
}

struct Lines {
  Lines(const plan::Step& step, bool may_cross) : shape(step.operands[0].type.shape) {
    const std::vector<int> axes = axes_of(step);
    std::vector<int> kept;
    Dim along_stride = 0, across_stride = 0;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      const bool along = std::ranges::contains(axes, axis);
      if (!along) kept.push_back(axis);
      (along ? length : count) = (along ? length : count) * shape[axis];
      if (shape[axis] != 1) (along ? along_stride : across_stride) = step.operands[0].view.strides[axis];
    }
    along_columns = !may_cross || along_stride == 1 || across_stride != 1;
    order = along_columns ? kept : axes;
    for (const int axis : along_columns ? axes : kept) order.push_back(axis);
    const plan::View merged = arranged(step.operands[0]).view.merged();
    if (along_columns && !merged.shape.empty()) piece = merged.shape.back();
  }

  Grid grid() const { return along_columns ? Grid{length, count} : Grid{count, length}; }
  Access arranged(Access access) const {
    if (std::ranges::is_sorted(order)) return access;
    access.type.shape = shape;
    return permuted(access, order);
  }

  Dims shape;
  Dim length = 1, count = 1;
  /// The most elements of a line that are neighbours, if it runs along columns.
  Dim piece = 0;
  bool along_columns;
  std::vector<int> order;
};

struct Shares {
  int vector, team, threads, blocks = 1;
};

Recipe reduction(Site site, const Lines& lines, Shares shares) {
  plan::Step step = site.job.step;
  const ir::Node node{*step.op};
  const bool reduces = node.is<ir::Reduce, ir::ArgReduce>();
  Writer writer(site.work, reduces ? "reduce" : "normalize", shares.threads);
  writer.constant("V", shares.vector);
  writer.constant("kTeam", shares.team);
  writer.constant("kBlocks", shares.blocks);
  writer.cluster(shares.blocks);
  writer.flag("kAlongColumns", lines.along_columns);
  writer.length("lines", lines.count);
  writer.length("length", lines.length);
  writer.accessor("In", lines.arranged(step.operands[0]), lines.grid());
  if (reduces) {
    const auto* search = node.as<ir::ArgReduce>();
    writer.flag("kFindsPosition", search != nullptr);
    writer.alias("Combine", search == nullptr ? functor_for(node.as<ir::Reduce>()->combine)
                            : search->largest ? "Max"
                                              : "Min");
    writer.epilogue(step, {lines.count});
  } else {
    for (auto* list : {&step.extras, &step.stores}) {
      for (Access& access : *list) access = lines.arranged(access);
    }
    writer.epilogue(step, lines.grid());
    writer.text(
        fmt::format("#define TEMPRA_PROLOGUE {:d}\nnamespace prologue {{\n", site.job.prologue.has_value()));
    if (site.job.prologue) writer.epilogue(*site.job.prologue, lines.grid());
    writer.text("}\n");
    const auto* norm = node.as<ir::Normalize>();
    const std::int64_t pieces =
        ceil_div(lines.length, shares.blocks * shares.team * (lines.along_columns ? shares.vector : 1))
            .upper_bound();
    writer.constant("kHeld", pieces <= 32 / shares.vector ? pieces : 0);
    writer.flag("kSoftmax", norm == nullptr);
    writer.flag("kLogarithm", norm == nullptr && node.as<ir::Softmax>()->log);
    writer.flag("kCenters", norm != nullptr && norm->center);
    writer.number("epsilon", norm != nullptr ? norm->epsilon : 0);
  }
  const int per_block = shares.threads / shares.team * (lines.along_columns ? 1 : shares.vector);
  return {{writer.finish(ceil_div(lines.count, per_block) * shares.blocks)}};
}

double reduction_cost(const Gpu& gpu, const Lines& lines, Shares shares, const Sizes& sizes) {
  const int along = lines.along_columns ? shares.vector : 1, teams = shares.threads / shares.team;
  const double pieces = std::ceil(estimate(lines.length, sizes) / (shares.blocks * shares.team * along));
  const double blocks =
      std::ceil(estimate(lines.count, sizes) * along / (teams * shares.vector)) * shares.blocks;
  const double contiguous = (lines.along_columns ? shares.team : teams) * shares.vector;
  const double combining = std::log2(shares.team) * 6 * shares.vector / along +
                           (shares.team > 32 || !lines.along_columns ? 30 : 0);
  const double issued = std::ceil(blocks / gpu.multiprocessors) * shares.threads / 128 *
                        (pieces * (12 + 6 * shares.vector) * std::max(1.0, 16 / contiguous) + combining + 40);
  // A line that lies in short pieces uses little of each sector of memory.
  const double piece = estimate(lines.piece, sizes), elements = pieces * shares.threads * shares.vector;
  const bool is_scattered = lines.along_columns && piece < std::min(64.0, estimate(lines.length, sizes));
  const double waste = is_scattered ? std::ceil(blocks / gpu.multiprocessors) * elements * 12 / piece : 0;
  return kLaunchMicroseconds +
         (issued + waste + std::ceil(pieces / 4) * 400 + combining * 5 + (shares.blocks > 1 ? 1200 : 0)) /
             kCyclesPerMicrosecond;
}

}  // namespace

Candidates reduction_kernels(Site site) {
  const Lines lines(site.job.step, true);
  const int vector = std::min(8, run_of(site.work, lines.arranged(site.job.step.operands[0]), lines.grid()));
  const std::int64_t longest = ceil_div(lines.length, lines.along_columns ? vector : 1).upper_bound();
  Candidates all;
  for (int team = 1; team <= 1024 && (team == 1 || team / 2 < longest); team *= 2) {
    for (const int threads : {128, 256, 1024}) {
      const int teams = threads / team;
      const bool fits = lines.along_columns ? threads == std::max(team, 128)
                                            : (team == 1 ? threads == 128 : teams >= 1 && teams <= 32);
      Shares shares{threads == 1024 && !lines.along_columns ? std::min(vector, 4) : vector, team, threads};
      // The teams of a block meet in its static shared memory.
      const int meeting = lines.along_columns ? 0 : threads / 32 * shares.vector * std::min(teams, 32) * 16;
      if (!fits || meeting > 40 * 1024) continue;
      for (const int blocks : {1, 8}) {
        if (blocks > 1 && (!site.gpu.has_clusters() || team < 32 || threads == 128 || longest < team * 4))
          continue;
        shares.blocks = blocks;
        all.push_back({fmt::format("lines {}/{}{}", team, threads, blocks > 1 ? " in clusters" : ""),
                       [=] { return reduction(site, lines, shares); },
                       [=](const Sizes& sizes) { return reduction_cost(site.gpu, lines, shares, sizes); },
                       blocks == 1});
      }
    }
  }
  return all;
}

Candidates cumulate_kernels(Site site) {
  const auto make = [=] {
    const plan::Step& step = site.job.step;
    const Lines lines(step, false);
    const bool shared = lines.length.upper_bound() > 128 && lines.count.lower_bound() < 8192;
    const int threads =
        shared && lines.count.upper_bound() < 64 && lines.length.upper_bound() > 4096 ? 1024 : 128;
    Writer writer(site.work, "cumulate", threads);
    writer.constant("kTeam", shared ? threads : 1);
    writer.alias("Combine", functor_for(std::get<ir::Cumulate>(*step.op).combine));
    writer.length("lines", lines.count);
    writer.length("length", lines.length);
    writer.accessor("In", lines.arranged(step.operands[0]), lines.grid());
    writer.accessor("Out", lines.arranged(step.stores[0]), lines.grid());
    return Recipe{{writer.finish(shared ? lines.count : ceil_div(lines.count, threads))}};
  };
  return {{"cumulate", make}};
}

}  // namespace tempra::cuda
