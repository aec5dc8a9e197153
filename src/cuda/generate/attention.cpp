#include "cuda/generate/attention.h"

#include <cmath>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"

namespace tempra::cuda {
namespace {

struct Tiling {
  int warps, shares, keys, stages, element_bytes;

  int shared_bytes(const Heads& p) const {
    const auto pitch = [&](std::int64_t length) {
      return static_cast<int>(round_up(length, 16)) * element_bytes + 16;
    };
    const int tiles = warps * 16 * pitch(p.key_length) +
                      stages * shares * keys * (pitch(p.key_length) + pitch(p.value_length));
    return std::max(tiles, shares * warps * 16 * (static_cast<int>(round_up(p.value_length, 16)) * 4 + 32));
  }
  Dim blocks(const Heads& p) const { return p.batches * ceil_div(p.queries, warps * 16); }
};

Recipe attention(Site site, const Heads& p, Tiling tiling) {
  const plan::Step& step = site.job.step;
  Writer writer(site.work, "attention", tiling.warps * tiling.shares * 32);
  p.write(writer, step, tiling.keys);
  writer.flag("kTensorCores", step.precision != Precision::FP32);
  writer.constant("kShares", tiling.shares);
  writer.constant("kStages", tiling.stages);
  writer.accessor("Queries", step.operands[0], {p.key_length, p.queries, p.batches});
  writer.accessor("Keys", step.operands[1], {p.key_length, p.keys, p.batches});
  writer.accessor("Values", step.operands[2], {p.value_length, p.keys, p.batches});
  return {{writer.finish(tiling.blocks(p), tiling.shared_bytes(p))}};
}

}  // namespace

Heads::Heads(const plan::Step& step) {
  const Dims &q = step.operands[0].type.shape, &v = step.operands[2].type.shape;
  batches = product(q, 0, q.size() - 2);
  queries = q[q.size() - 2];
  keys = v[v.size() - 2];
  key_length = q.back().value();
  value_length = v.back().value();
}

void Heads::write(Writer& writer, const plan::Step& step, int keys_in_step) const {
  writer.alias("Element", stored_type(element_for(step.precision)));
  writer.constant("kKeyLength", key_length);
  writer.constant("kValueLength", value_length);
  writer.constant("kKeys", keys_in_step);
  writer.flag("kBiased", step.operands.size() > 3);
  writer.length("queries", queries);
  writer.length("keys", keys);
  writer.number("scale", std::get<ir::Attention>(*step.op).scale);
  writer.epilogue(step, {value_length, batches * queries});
  if (step.operands.size() > 3) {
    writer.accessor("Bias", step.operands[3], {keys, queries, batches});
  } else {
    writer.alias("Bias", "Store0");
  }
}

Candidates attention_kernels(Site site) {
  const Heads p(site.job.step);
  const Precision precision = site.job.step.precision;
  const auto element_bytes = static_cast<int>(size_of(element_for(precision)));
  const double slowness = precision == Precision::FP32 ? 5 : precision == Precision::TF32 ? 2 : 1;
  Candidates all;
  for (const auto& [warps, shares] : {std::array{1, 4}, {2, 1}, {2, 2}, {2, 4}, {4, 1}, {4, 2}, {8, 1}}) {
    for (const int keys : {32, 64, 128}) {
      const std::int64_t steps = ceil_div(p.keys, keys * shares).upper_bound();
      Tiling t{warps, shares, keys,
               static_cast<int>(steps * shares <= 4 || steps == 1 ? std::max<std::int64_t>(steps, 1) : 2),
               element_bytes};
      if (t.shared_bytes(p) > site.gpu.shared_bytes) t.stages = 1;
      const bool idle = keys * shares > 32 && p.keys.upper_bound() <= keys * shares / 2;
      if (t.shared_bytes(p) > site.gpu.shared_bytes || idle ||
          (keys == 128 && (p.value_length > 64 || steps > 2 || element_bytes > 2)))
        continue;
      const auto cost = [=](const Sizes& sizes) {
        const double rounds = std::ceil(estimate(t.blocks(p), sizes) / site.gpu.multiprocessors);
        const double work = slowness * keys * static_cast<double>(p.key_length + p.value_length),
                     taken = std::ceil(estimate(p.keys, sizes) / (keys * t.shares));
        const double per_warp = taken * (150 + work * (0.06 + 0.06 / t.warps)) + 200;
        return kLaunchMicroseconds +
               per_warp * (1.5 + rounds * t.warps * t.shares / 2.8) / kCyclesPerMicrosecond;
      };
      all.push_back({fmt::format("attention {}x{} shares {}", warps * 16, keys, shares),
                     [=] { return attention(site, p, t); }, cost});
    }
  }
  return all;
}

}  // namespace tempra::cuda
