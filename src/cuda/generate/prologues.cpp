#include "cuda/generate/prologues.h"

#include <algorithm>
#include <utility>

#include "cuda/generate/families.h"
#include "cuda/generate/product.h"

namespace tempra::cuda {
namespace {

using plan::Access;
using plan::Step;
using plan::View;

// The store of `step` that is all that `norm` reads of its results, if `norm` is one along contiguous lines.
std::optional<std::size_t> store_for(const Step& step, const Step& norm) {
  const auto* op = norm.op ? std::get_if<ir::Normalize>(&*norm.op) : nullptr;
  if (op == nullptr) return std::nullopt;
  const Access& input = norm.operands[0];
  if (op->axes != std::vector{input.type.rank() - 1} || input.view.strides.back() != 1 ||
      input.view.shape.back() == 1)
    return std::nullopt;
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < step.stores.size(); ++i) {
    const Access& store = step.stores[i];
    if (std::ranges::contains(norm.extras, store.buffer, &Access::buffer)) return std::nullopt;
    if (store.buffer == input.buffer && store.view.merged() == input.view.merged()) found = i;
  }
  return found;
}

// Blocks can also split a depth within a cluster, but exchanging their sums takes longer than this way does.
int parts_for(const Product& p, const Gpu& gpu) {
  if (p.sliding || !p.packable || p.batches != 1 || !divides(32, p.columns)) return 1;
  const std::int64_t tiles = (ceil_div(p.rows, 64) * ceil_div(p.columns, 64)).upper_bound();
  const int parts = tiles > gpu.multiprocessors / 2 ? 1 : tiles > gpu.multiprocessors / 8 ? 4 : 8;
  return p.depth.value() >= 1536 && divides(parts * 64, p.depth) ? parts : 1;
}

// Makes `step` a convolution with a group for each part of the depth. Returns the step that does the rest.
std::optional<Step> split_depth(Work& work, Step& step, const Gpu& gpu) {
  const std::optional<Product> p = Product::of(step, work.buffers);
  const int parts = p ? parts_for(*p, gpu) : 1;
  if (parts == 1) return std::nullopt;
  const Dims image{1, 1, p->rows, p->depth}, result{1, 1, p->rows, p->columns * parts};
  const std::optional<View> a = p->a.view.reshaped(image), b = p->b.view.reshaped({p->columns, p->depth});
  if (!a || !b) return std::nullopt;

  const auto sums = static_cast<int>(work.buffers.size());
  work.buffers.push_back({plan::Buffer::Kind::Temporary, DType::F32, product(result)});
  Step rest{.stores = std::move(step.stores)};
  const auto take = [&](const Access& access) {
    rest.extras.push_back(access);
    return rest.epilogue.input(static_cast<int>(rest.extras.size()) - 1, access.type.dtype);
  };
  std::vector<int> arguments(1);
  for (int part = 0; part < parts; ++part) {
    const Dims shape{p->rows, p->columns};
    const int term = take({{DType::F32, shape}, sums, {shape, {result.back(), 1}, p->columns * part}});
    arguments[0] = part == 0 ? term : rest.epilogue.add({ir::Opcode::Add, DType::F32, {arguments[0], term}});
  }
  for (const Access& extra : step.extras) arguments.push_back(take(extra));
  rest.epilogue.results = rest.epilogue.inline_call(step.epilogue, arguments);

  const Dim depth = floor_div(p->depth, parts);
  const View weights{
      {parts, p->columns, depth}, {depth * b->strides[1], b->strides[0], b->strides[1]}, b->offset};
  step.op = ir::Conv{{{1, 1}, {1, 1}, {1, 1}, {0, 0}}, parts};
  step.operands = {{{DType::F32, image}, p->a.buffer, *a},
                   {{DType::F32, {result.back(), 1, 1, depth}}, p->b.buffer, weights}};
  step.results = {{DType::F32, result}};
  step.epilogue = ir::Expr::identity(DType::F32);
  step.extras = {};
  step.stores = {{step.results[0], sums, View::dense(result)}};
  return rest;
}

std::optional<Step> prologue_of_norm(Work& work, Step& before, const Step& norm, const Gpu& gpu) {
  const std::optional<std::size_t> store = store_for(before, norm);
  if (!store) return std::nullopt;
  std::optional<Step> prologue = before.op ? split_depth(work, before, gpu) : std::exchange(before, {});
  if (!prologue) return std::nullopt;
  std::swap(prologue->stores[0], prologue->stores[*store]);
  std::swap(prologue->epilogue.results[0], prologue->epilogue.results[*store]);
  return prologue;
}

// Whether its windows are small and hardly overlap, so that a patch holds many.
bool fits_patches(const ir::Sliding& pool) {
  const auto fits = [&](int i) {
    return pool.taps[i] <= std::min<std::int64_t>(4, pool.strides[i] + 1) &&
           pool.strides[i] == std::clamp<std::int64_t>(pool.strides[i], 2, 4) && pool.dilations[i] == 1 &&
           pool.pads[i].is_constant() && std::abs(pool.pads[i].value()) < 4;
  };
  return pool.taps.size() == 2 && fits(0) && fits(1);
}

std::optional<Step> prologue_of_pool(const Work& work, Step& before, const Step& pool, const Gpu& gpu) {
  const Access& input = pool.operands[0];
  if (!fits_patches(std::get<ir::Window>(*pool.op).sliding) || !Product::of(before, work.buffers) ||
      before.stores.size() != 1 || before.stores[0].buffer != input.buffer ||
      before.stores[0].view.merged() != input.view.merged() || before.results[0] != input.type ||
      work.buffers[input.buffer].kind != plan::Buffer::Kind::Temporary) {
    return std::nullopt;
  }
  std::int64_t readers = 0;
  for (const Job& job : work.jobs) readers += std::ranges::count(job.reads(), input.buffer, &Access::buffer);
  const Job joined{.step = pool, .prologue = before};
  if (readers != 1 || portable_halo_kernels({work, joined, gpu}).empty()) return std::nullopt;
  return std::exchange(before, {});
}

}  // namespace

void make_prologues(Work& work, const Gpu& gpu) {
  for (std::size_t i = 1; i < work.jobs.size(); ++i) {
    Job &before = work.jobs[i - 1], &job = work.jobs[i];
    if (before.partner || !job.step.op) continue;
    job.prologue = std::holds_alternative<ir::Window>(*job.step.op)
                       ? prologue_of_pool(work, before.step, job.step, gpu)
                       : prologue_of_norm(work, before.step, job.step, gpu);
    if (!job.prologue) continue;
    job.step.origins.insert(job.step.origins.begin(), job.prologue->origins.begin(),
                            job.prologue->origins.end());
  }
}

}  // namespace tempra::cuda
