#include "cuda/generate/survey.h"

#include <algorithm>

#include "cuda/generate/attention.h"
#include "cuda/generate/families.h"
#include "cuda/kernels/mask_survey.h"

namespace tempra::cuda {
namespace {

using plan::Access;

Grid grid_of(const Access& matrices) {
  const Dims& shape = matrices.view.shape;
  return {shape.back(), shape.rbegin()[1], product(shape, 0, shape.size() - 2)};
}

// A new buffer with a matrix for each of the mask's.
Access matrices_like(Work& work, const Access& mask, DType type, const Dim& rows, const Dim& columns) {
  Dims shape = mask.view.shape;
  shape.rbegin()[1] = rows, shape.back() = columns;
  work.buffers.push_back({plan::Buffer::Kind::Temporary, type, product(shape)});
  return {{type, shape}, static_cast<int>(work.buffers.size()) - 1, plan::View::dense(shape)};
}

}  // namespace

std::vector<Access> survey_for(Work& work, const plan::Step& step, const Gpu& gpu) {
  if (step.operands.size() < 4 || !std::holds_alternative<ir::Attention>(*step.op) ||
      !suits_hopper_attention(step, work, gpu))
    return {};
  const Access& repeated = step.operands[3];
  Access mask = repeated;
  const std::size_t batch_axes = mask.view.shape.size() - 2;
  for (std::size_t i = 0; i < batch_axes; ++i) {
    if (mask.view.strides[i] == 0) mask.type.shape[i] = mask.view.shape[i] = 1;
  }
  const Grid grid = grid_of(mask);
  if (mask.view == repeated.view || grid.columns.upper_bound() <= 256 || grid.rows.upper_bound() < 32)
    return {};

  auto found = std::ranges::find_if(work.jobs, [&](const Job& job) {
    return job.is_survey && job.step.extras[0].buffer == mask.buffer && job.step.extras[0].view == mask.view;
  });
  if (found == work.jobs.end()) {
    const Dim across = ceil_div(grid.columns, survey::kSide);
    plan::Step look{.extras = {mask}, .origins = step.origins};
    look.stores.push_back(matrices_like(work, mask, DType::U8, ceil_div(grid.rows, survey::kSide), across));
    look.stores.push_back(matrices_like(work, mask, DType::I32, grid.rows, across * (survey::kSide / 32)));
    found = work.jobs.insert(found, {.step = std::move(look), .is_survey = true});
  }
  std::vector<Access> findings = found->step.stores;
  for (Access& access : findings) {
    for (std::size_t i = 0; i < batch_axes; ++i) {
      if (mask.view.shape[i] == 1) access.view.strides[i] = 0;
      access.type.shape[i] = access.view.shape[i] = repeated.view.shape[i];
    }
  }
  return findings;
}

void write_survey(Writer& writer, const std::vector<Access>& survey) {
  for (const int i : {0, 1}) {
    const char* name = i == 0 ? "Squares" : "Unmasked";
    survey.empty() ? writer.alias(name, "Bias") : writer.accessor(name, survey[i], grid_of(survey[i]));
  }
}

Candidates survey_kernels(Site site) {
  const auto make = [=] {
    const Access &mask = site.job.step.extras[0], &squares = site.job.step.stores[0];
    const Grid grid = grid_of(mask);
    Writer writer(site.work, "survey", survey::kSide * 8);
    writer.length("queries", grid.rows);
    writer.length("keys", grid.columns);
    writer.accessor("Bias", mask, grid);
    write_survey(writer, site.job.step.stores);
    return Recipe{{writer.finish(product(squares.view.shape))}};
  };
  return {{"mask survey", make}};
}

}  // namespace tempra::cuda
