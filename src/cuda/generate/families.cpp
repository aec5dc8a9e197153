#include "cuda/generate/families.h"

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "cuda/generate/product.h"

namespace tempra::cuda {
namespace {

Candidates joined(Candidates first, Candidates second) {
  first.append_range(second | std::views::as_rvalue);
  return first;
}

}  // namespace

Candidates candidates_for(Site site) {
  const plan::Step& step = site.job.step;
  if (site.job.is_survey) return survey_kernels(site);
  if (!step.op) return map_kernels(site);
  if (Product::of(step, site.work.buffers)) {
    Candidates all = site.gpu.has_wgmma() ? hopper_product_kernels(site) : Candidates{};
    if (site.job.partner) return all;
    return joined(all.empty() ? portable_halo_kernels(site) : std::move(all), portable_product_kernels(site));
  }
  const ir::Node node{*step.op};
  if (node.is<ir::Window>() && site.job.prologue) return portable_halo_kernels(site);
  if (node.is<ir::Conv, ir::Window>()) return window_kernels(site);
  if (node.is<ir::Reduce, ir::ArgReduce, ir::Softmax, ir::Normalize>())
    return joined(reduction_kernels(site), group_norm_kernels(site));
  if (node.is<ir::Attention>()) return joined(attention_kernels(site), hopper_attention_kernels(site));
  if (node.is<ir::Gather>()) return gather_kernels(site);
  if (node.is<ir::Resample>()) return resample_kernels(site);
  if (node.is<ir::Scatter>()) return scatter_kernels(site);
  if (node.is<ir::Cumulate>()) return cumulate_kernels(site);
  if (node.is<ir::TopK>()) return top_k_kernels(site);
  if (node.is<ir::Suppress>()) return suppress_kernels(site);
  ensure(node.is<ir::Recurrent>(), "a primitive has no GPU kernel");
  return recurrent_kernels(site);
}

}  // namespace tempra::cuda
