// Kernels in which a thread makes a few elements of the result on its own.
#include <algorithm>
#include <utility>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

using plan::Access;

constexpr int kThreads = 256;

// As wide as the widest access, unless that would leave most of the GPU idle.
int vector_for(Site site, const Grid& grid, const Dim& multiple) {
  int widest = 1;
  for (const Access& access : site.job.step.stores)
    widest = std::max(widest, run_of(site.work, access, grid));
  for (const Access& access : site.job.step.extras) {
    if (site.job.step.stores.size() == 1 && widest == 1)
      widest = std::min(4, run_of(site.work, access, grid));
  }
  widest = std::min(widest, 8);
  while (widest > 1 && (!divides(widest, multiple) || grid.columns.upper_bound() / widest < 16 * kThreads))
    widest /= 2;
  return widest;
}

// Starts a kernel in which each thread takes V elements, where V divides `multiple`.
struct Flat {
  Flat(Site site, const char* family, const Dim& multiple)
      : grid{product(site.job.step.stores[0].view.shape)},
        vector(vector_for(site, grid, multiple)),
        writer(site.work, family, kThreads) {
    writer.constant("V", vector);
    writer.length("count", grid.columns);
    writer.epilogue(site.job.step, grid);
  }
  Recipe finish() { return {{writer.finish(ceil_div(grid.columns, vector * kThreads))}}; }

  Grid grid;
  int vector;
  Writer writer;
};

// `access` as a function of the result's elements: its axes stand between `before` and `after` repeats.
Access spread(Access access, const Dim& before, const Dim& after) {
  access.view.shape.insert(access.view.shape.begin(), before);
  access.view.strides.insert(access.view.strides.begin(), 0);
  access.view.shape.push_back(after);
  access.view.strides.emplace_back(0);
  return access;
}

Recipe gather(Site site) {
  const plan::Step& step = site.job.step;
  const int axis = std::get<ir::Gather>(*step.op).axis;
  Access data = step.operands[0];
  const Dim length = data.view.shape[axis], pitch = data.view.strides[axis];
  const Dim inner = product(data.view.shape, axis + 1, data.view.shape.size());
  Flat flat(site, "gather", inner);
  flat.writer.length("length", length);
  flat.writer.length("pitch", pitch);
  flat.writer.accessor("Indices", spread(step.operands[1], product(data.view.shape, 0, axis), inner),
                       flat.grid);
  data.view.shape[axis] = product(step.operands[1].view.shape);
  data.view.strides[axis] = 0;
  flat.writer.accessor("Data", data, {flat.grid.columns, 1, 1, {pitch}});
  return flat.finish();
}

Recipe resample(Site site) {
  const plan::Step& step = site.job.step;
  const std::vector<int>& axes = std::get<ir::Resample>(*step.op).axes;
  const Dims& shape = step.results[0].shape;
  Flat flat(site, "resample", product(shape, axes.back() + 1, shape.size()));
  Writer& writer = flat.writer;
  Access data = step.operands[0];
  Grid grid = flat.grid;
  writer.constant("kAxes", std::ssize(axes));
  writer.text("template <int> struct Along;\n");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Dim taps = step.operands[1 + 2 * i].view.shape[1];
    writer.text(fmt::format("template <> struct Along<{}> {{\n", i));
    writer.length("taps", taps);
    writer.length("pitch", data.view.strides[axis]);
    for (const int k : {1, 2}) {
      Access by_element =
          spread(step.operands[k + 2 * i], product(shape, 0, axis), product(shape, axis + 1, shape.size()));
      std::swap(by_element.view.shape[2], by_element.view.shape[3]);
      std::swap(by_element.view.strides[2], by_element.view.strides[3]);
      writer.accessor(k == 1 ? "Positions" : "Weights", by_element, {taps, grid.columns});
    }
    writer.text("};\n");
    grid.shifts.push_back(std::exchange(data.view.strides[axis], 0));
  }
  data.view.shape = shape;
  writer.accessor("Data", data, grid);
  return flat.finish();
}

Recipe scatter(Site site) {
  const plan::Step& step = site.job.step;
  const Dims& shape = step.results[0].shape;
  const Dim rows = shape[0], columns = product(shape, 1, shape.size()),
            updates = step.operands[1].view.shape[0];
  Recipe recipe{{}, (rows + updates) * 4};
  for (const Dim& threads : {rows, updates, rows * columns}) {
    Writer writer(site.work, "scatter", kThreads);
    writer.constant("kPhase", std::ssize(recipe.kernels));
    writer.alias("Combine", functor_for(std::get<ir::Scatter>(*step.op).combine));
    writer.length("rows", rows);
    writer.length("columns", columns);
    writer.length("updates", updates);
    writer.accessor("Data", step.operands[0], {columns, rows});
    writer.accessor("Indices", step.operands[1], {updates});
    writer.accessor("Updates", step.operands[2], {columns, updates});
    writer.accessor("Out", step.stores[0], {columns, rows});
    writer.scratch("heads", "int", 0);
    writer.scratch("links", "int", rows * 4);
    recipe.kernels.push_back(writer.finish(ceil_div(threads, kThreads), 0, updates));
  }
  return recipe;
}

}  // namespace

Candidates map_kernels(Site site) {
  return {{"map", [=] { return Flat(site, "map", 0).finish(); }}};
}
Candidates gather_kernels(Site site) {
  return {{"gather", [=] { return gather(site); }}};
}
Candidates resample_kernels(Site site) {
  return {{"resample", [=] { return resample(site); }}};
}
Candidates scatter_kernels(Site site) {
  return {{"scatter", [=] { return scatter(site); }}};
}

}  // namespace tempra::cuda
