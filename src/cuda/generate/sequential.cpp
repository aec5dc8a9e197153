// Kernels whose steps depend on each other: sorting, suppression and recurrences.
#include <algorithm>
#include <bit>

#include "core/dtype.h"
#include "cuda/generate/families.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/writer.h"

namespace tempra::cuda {
namespace {

Recipe top_k(Site site) {
  const plan::Step& step = site.job.step;
  const Dims& shape = step.operands[0].type.shape;
  const Dim lines = product(shape, 0, shape.size() - 1), length = shape.back(),
            wanted = step.results[0].shape.back();
  const int chunk = static_cast<int>(
      std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(length.upper_bound(), 64, 2048)));
  const bool one_chunk = length.upper_bound() <= chunk;
  Recipe recipe{{}, one_chunk ? 0 : lines * length * 16};
  for (int phase = 0; phase < (one_chunk ? 1 : 2); ++phase) {
    Writer writer(site.work, "top_k", chunk / 2);
    writer.constant("kPhase", phase);
    writer.constant("kChunk", chunk);
    writer.flag("kOneChunk", one_chunk);
    writer.flag("kLargest", std::get<ir::TopK>(*step.op).largest);
    writer.length("length", length);
    writer.length("wanted", wanted);
    writer.scratch("sorted", "void", 0);
    writer.accessor("In", step.operands[0], {length, lines});
    writer.accessor("Values", step.stores[0], {wanted, lines});
    writer.accessor("Positions", step.stores[1], {wanted, lines});
    recipe.kernels.push_back(writer.finish(lines * ceil_div(length, chunk)));
  }
  return recipe;
}

Recipe suppress(Site site) {
  const plan::Step& step = site.job.step;
  const Dim problems = step.results[0].shape[0], count = step.results[0].shape[1];
  Writer writer(site.work, "suppress", 1024);
  writer.length("count", count);
  writer.scratch("winners", "void", 0);
  writer.accessor("Boxes", step.operands[0], {4, count, problems});
  writer.accessor("Candidates", step.operands[1], {problems});
  writer.accessor("Threshold", step.operands[2], {1});
  writer.accessor("Limit", step.operands[3], {1});
  writer.accessor("Out", step.stores[0], {count, problems});
  return {{writer.finish(problems)},
          problems * count * static_cast<std::int64_t>(4 * size_of(step.operands[0].type.dtype))};
}

struct RecurrentShares {
  int threads, blocks, team;
  bool holds_weights;
  std::int64_t most_gates, shared_bytes;
};

RecurrentShares share_out(Site site) {
  const plan::Step& step = site.job.step;
  const std::int64_t hidden = step.results[0].shape[2].value(), states = step.results[1].shape[0].value();
  const auto bytes = static_cast<std::int64_t>(size_of(step.results[0].dtype));
  std::int64_t gates = 0;
  RecurrentShares shares{hidden <= 32 ? 128 : 512, 1, 1};
  for (std::size_t i = 2; i < step.operands.size(); ++i) {
    gates += step.operands[i].type.shape[0].value();
    shares.most_gates = std::max(shares.most_gates, step.operands[i].type.shape[0].value());
  }
  while (site.gpu.has_clusters() && shares.blocks < 8 && gates * hidden * hidden > shares.blocks * 16384)
    shares.blocks *= 2;
  const std::int64_t own = ceil_div(hidden, shares.blocks).value();
  while (shares.team < 32 && shares.most_gates * own * shares.team * 2 <= shares.threads &&
         shares.team * 8 <= hidden)
    shares.team *= 2;
  std::int64_t held = 0;
  for (std::size_t i = 2; i < step.operands.size(); ++i) {
    held += ceil_div(step.operands[i].type.shape[0] * own * shares.team, shares.threads).value() *
            round_up(hidden, 4 * shares.team) / shares.team;
  }
  shares.holds_weights = held * bytes <= 320;
  if (!shares.holds_weights) shares.team = 8;
  shares.shared_bytes =
      round_up((2 * states * round_up(hidden, 4 * shares.team) + shares.most_gates * own) * bytes, 16);
  if (shares.shared_bytes > site.gpu.shared_bytes)
    unsupported("a recurrent layer with {} hidden units is too wide for this GPU", hidden);
  return shares;
}

Recipe recurrent(Site site) {
  const plan::Step& step = site.job.step;
  const std::vector<ir::Recurrent::Stage>& stages = std::get<ir::Recurrent>(*step.op).stages;
  const Dims& x = step.operands[0].type.shape;
  const Dim steps = x[0], samples = x[1], hidden = x[3];
  const std::int64_t inputs = x[2].value(), states = step.results[1].shape[0].value();
  const RecurrentShares shares = share_out(site);
  Writer writer(site.work, "recurrent", shares.threads);
  writer.alias("Result", wide_type(step.results[0].dtype));
  writer.cluster(shares.blocks);
  writer.constant("kBlocks", shares.blocks);
  writer.constant("kTeam", shares.team);
  writer.flag("kHoldsWeights", shares.holds_weights);
  writer.constant("kHidden", hidden.value());
  writer.constant("kInputs", inputs);
  writer.constant("kStates", states);
  writer.constant("kStages", std::ssize(stages));
  writer.constant("kMostGates", shares.most_gates);
  writer.length("steps", steps);
  writer.length("samples", samples);
  writer.accessor("In", step.operands[0], {hidden, inputs, steps * samples});
  writer.accessor("Initial", step.operands[1], {hidden, samples, states});
  writer.accessor("Sequence", step.stores[0], {hidden, steps * samples});
  writer.accessor("Final", step.stores[1], {hidden, samples, states});
  writer.text("template <int> struct Stage;\n");
  int sources = 0;
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const std::int64_t gates = step.operands[2 + i].type.shape[0].value();
    std::vector<std::string> in, next;
    for (std::int64_t k = 0; k < inputs + gates + states; ++k) in.push_back(fmt::format("in[{}]", k));
    for (std::int64_t k = 0; k < states; ++k) next.push_back(fmt::format("next[{}]", k));
    writer.text(fmt::format("template <> struct Stage<{}> {{\n", i));
    writer.constant("kGates", gates);
    writer.constant("kSource", stages[i].source);
    writer.accessor("Weights", step.operands[2 + i], {hidden, hidden, gates});
    writer.text(
        fmt::format("static TEMPRA_INLINE void update(const Result* in, Result* next) {{\n{}}}\n}};\n",
                    statements_for(stages[i].update, in, next, false)));
    sources |= 1 << stages[i].source;
  }
  writer.constant("kSources", sources);
  return {{writer.finish(samples * shares.blocks, static_cast<int>(shares.shared_bytes))}};
}

}  // namespace

Candidates top_k_kernels(Site site) {
  return {{"top_k", [=] { return top_k(site); }}};
}
Candidates suppress_kernels(Site site) {
  return {{"suppress", [=] { return suppress(site); }}};
}
Candidates recurrent_kernels(Site site) {
  return {{"recurrent", [=] { return recurrent(site); }}};
}

}  // namespace tempra::cuda
