#include "cuda/generate/jobs.h"

#include <algorithm>
#include <utility>

#include "core/dtype.h"
#include "core/fp16_range.h"
#include "cuda/generate/partners.h"
#include "cuda/generate/product.h"
#include "cuda/generate/prologues.h"
#include "cuda/generate/survey.h"

namespace tempra::cuda {
namespace {

using plan::Access;
using plan::Buffer;
using plan::Step;
using plan::View;

template <class... Ops>
bool is(const Step& step) {
  return step.op && (std::holds_alternative<Ops>(*step.op) || ...);
}
bool multiplies(const Step& step) { return is<ir::Conv, ir::MatMul, ir::Attention>(step); }

void settle_precision(Step& step, const std::vector<Buffer>& buffers, const Gpu& gpu) {
  if (!is<ir::Conv, ir::MatMul>(step)) return;
  const bool shallow =
      is<ir::MatMul>(step) && step.operands[0].type.shape.back().upper_bound() <= kDeepestExactProduct;
  const bool lacking = gpu.architecture < 80 && step.precision != Precision::FP16;
  const auto out_of_range = [&](const Access& operand) {
    const Buffer& buffer = buffers[operand.buffer];
    return buffer.kind == Buffer::Kind::Constant && buffer.dtype == DType::F32 && !fits_fp16(buffer.constant);
  };
  if (shallow || lacking || step.results[0].dtype != DType::F32 ||
      (step.precision == Precision::FP16 && std::ranges::any_of(step.operands, out_of_range))) {
    step.precision = Precision::FP32;
  }
}

// A temporary is kept in 16 bits only if a product would round it to that anyway, directly or after pooling
// or moving it, and no product wants it wider. So masks, sums of squares and box arithmetic stay in fp32.
void narrow_storage(plan::Schedule& schedule) {
  std::vector<std::optional<DType>> wanted(schedule.buffers.size());
  const auto want = [&](int buffer, DType type) {
    wanted[buffer] = wanted[buffer].value_or(type) == type ? type : DType::F32;
  };
  const auto type_of = [&](int buffer) {
    const Buffer& it = schedule.buffers[buffer];
    return it.kind == Buffer::Kind::Temporary && it.dtype == DType::F32 ? wanted[buffer].value_or(DType::F32)
                                                                        : it.dtype;
  };
  for (auto step = schedule.steps.rbegin(); step != schedule.steps.rend(); ++step) {
    if (multiplies(*step)) {
      for (std::size_t i = 0; i < std::min<std::size_t>(step->operands.size(), 3); ++i)
        want(step->operands[i].buffer, element_for(step->precision));
    } else if (step->epilogue.is_identity() &&
               (!step->op || is<ir::Gather, ir::Resample, ir::Window>(*step))) {
      const DType stored = type_of(step->stores[0].buffer);
      if (is_half(stored)) want((step->op ? step->operands : step->extras)[0].buffer, stored);
    }
  }
  for (int i = 0; i < std::ssize(schedule.buffers); ++i) schedule.buffers[i].dtype = type_of(i);
}

// Adds a job that copies `from` into a new buffer with rows of `pitch` elements.
Access staged(Work& work, const Step& reader, const Access& from, DType type, const Dims& shape,
              const Dim& pitch) {
  Dims padded = shape;
  padded.back() = pitch;
  Access to{{from.type.dtype, shape}, static_cast<int>(work.buffers.size()), View::dense(padded)};
  to.view.shape = shape;
  work.buffers.push_back({Buffer::Kind::Temporary, type, product(padded)});
  Step copy{.epilogue = ir::Expr::identity(from.type.dtype),
            .extras = {from},
            .stores = {to},
            .origins = reader.origins};
  copy.origins.resize(std::min<std::size_t>(copy.origins.size(), 1));
  work.jobs.push_back({std::move(copy)});
  return to;
}

// Windows of a thin input that tile it exactly are only another view of it, and so a plain matrix.
void unfold_patches(Work& work, Step& step, const Product& p) {
  const std::size_t axes = p.sliding->taps.size();
  const View& image = p.a.view;
  View patches{{image.shape[0]}, {image.strides[0]}, image.offset};
  std::vector<int> channels_first{0, static_cast<int>(axes) + 1};
  for (std::size_t i = 0; i < axes; ++i) {
    const Dim covered = p.result.shape[i + 1] * p.sliding->taps[i];
    if (p.sliding->strides[i] != p.sliding->taps[i] || p.sliding->dilations[i] != 1 ||
        p.sliding->pads[i] != 0 || min(covered, image.shape[i + 1]) != covered) {
      return;
    }
    patches.shape.push_back(p.result.shape[i + 1]);
    patches.strides.push_back(image.strides[i + 1] * p.sliding->strides[i]);
    channels_first.push_back(static_cast<int>(i) + 1);
  }
  const std::optional<View> weights = permuted(p.b, channels_first).view.reshaped({p.columns, p.depth});
  if (!weights) return;
  for (std::size_t i = 1; i < channels_first.size(); ++i) {
    patches.shape.push_back(p.b.type.shape[channels_first[i]]);
    patches.strides.push_back(image.strides[channels_first[i]]);
  }
  Dims shape = p.result.shape;
  shape.back() = p.depth;
  const Access rows = staged(work, step, {{DType::F32, shape}, p.a.buffer, patches}, p.element, shape,
                             round_up(p.depth.value(), 8));
  step.op = ir::MatMul{};
  step.operands = {rows, permuted({{DType::F32, weights->shape}, p.b.buffer, *weights}, {1, 0})};
}

void stage_operand(Work& work, Step& step, const Gpu& gpu) {
  constexpr std::int64_t kWorthACopy = 4 << 20;  // multiplications
  const std::optional<Product> p = Product::of(step, work.buffers);
  if (!p || !p->packable || (p->precision == Precision::FP32 && !gpu.has_wgmma()) ||
      (p->rows * p->columns * p->depth * p->batches).upper_bound() < kWorthACopy)
    return;
  const Dim width = p->a.type.shape.back();
  if (width.value() < 16) {
    if (p->sliding && p->batches == 1 && p->depth.value() >= 128) unfold_patches(work, step, *p);
  } else if (!p->is_streamable(work.buffers) && ((p->precision != Precision::FP32 && divides(8, width)) ||
                                                 (gpu.has_wgmma() && p->hopper_groups()))) {
    step.operands[0] = staged(work, step, p->a, p->element, p->a.type.shape, round_up(width.value(), 8));
  }
}

}  // namespace

std::vector<const Access*> Job::reads() const {
  std::vector<const Access*> list;
  const auto add = [&](const std::vector<Access>& accesses) {
    for (const Access& access : accesses) list.push_back(&access);
  };
  add(prologue && prologue->op ? prologue->operands : step.operands);
  add(step.extras);
  if (partner) add(partner->operands);
  if (prologue) add(prologue->extras);
  add(survey);
  return list;
}

std::vector<const Access*> Job::writes() const {
  std::vector<const Access*> list;
  for (const Access& access : step.stores) list.push_back(&access);
  if (!prologue || prologue->op) return list;
  for (const Access& access : prologue->stores) list.push_back(&access);
  return list;
}

Work make_work(plan::Schedule schedule, const Gpu& gpu) {
  std::erase_if(schedule.steps, [](const Step& step) {
    return std::ranges::all_of(step.stores,
                               [](const Access& store) { return product(store.view.shape) == 0; });
  });
  for (Step& step : schedule.steps) settle_precision(step, schedule.buffers, gpu);
  narrow_storage(schedule);
  Work work{std::move(schedule.buffers)};
  for (Step& step : schedule.steps) {
    stage_operand(work, step, gpu);
    std::vector<Access> survey = survey_for(work, step, gpu);
    work.jobs.push_back({.step = std::move(step), .survey = std::move(survey)});
  }
  if (gpu.has_wgmma()) join_products(work);
  make_prologues(work, gpu);
  std::erase_if(work.jobs,
                [](const Job& job) { return job.step.stores.empty(); });  // others took their steps
  return work;
}

}  // namespace tempra::cuda
