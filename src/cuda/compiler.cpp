#include "cuda/compiler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "core/error.h"
#include "cuda/generate/product.h"
#include "cuda/runtime/nvrtc.h"
#include "cuda/tuner.h"

namespace tempra::cuda {
namespace {

std::vector<int> by_cost(const Candidates& candidates, const Sizes& sizes) {
  std::vector<double> costs;
  for (const Candidate& candidate : candidates)
    costs.push_back(candidates.size() == 1 ? 0 : candidate.cost(sizes));
  std::vector<int> order(candidates.size());
  std::ranges::iota(order, 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return costs[i]; });
  return order;
}

// The likeliest few, with no more than two that differ only in their stages, and one to check them against.
std::vector<int> shortlist(const Candidates& candidates, const std::vector<int>& order, std::size_t most) {
  std::map<std::string, int> alike;
  std::vector<int> list;
  for (const int i : order) {
    const std::string& label = candidates[i].label;
    const bool hopeless = candidates[i].cost({}) > 2.5 * candidates[order[0]].cost({});
    if (list.size() < most && !hopeless && ++alike[label.substr(0, label.find(" stages"))] <= 2)
      list.push_back(i);
  }
  const auto plain = std::ranges::find_if(order, [&](int i) { return candidates[i].plain; });
  if (plain != order.end() && !std::ranges::contains(list, *plain)) list.push_back(*plain);
  return list;
}

// Where sizes are open: the best candidate for a small result, a middling one and a large one.
std::vector<int> best_at_any_size(const Job& job, const Candidates& candidates,
                                  const std::vector<Symbol>& symbols) {
  const Dim elements = product(job.step.stores[0].view.shape);
  std::vector<int> best;
  std::int64_t value = 1;
  for (const std::int64_t target : {1 << 16, 1 << 20, 1 << 24}) {
    while (value < 4096 && sample(elements, value) < target) value *= 2;
    Sizes sizes;
    for (const Symbol symbol : symbols) sizes[symbol] = elements.is_constant() ? 64 : value;
    const int winner = by_cost(candidates, sizes)[0];
    if (!std::ranges::contains(best, winner)) best.push_back(winner);
  }
  return best;
}

// Compiling is what takes a build's time, so a fixed number of kernels is shared out by what is at stake.
void shorten(std::vector<Contest>& contests, const std::vector<Candidates>& candidates) {
  constexpr double kKernels = 320;
  const auto stake = [&](const Contest& contest) {
    return contest.entrants.size() == 1
               ? 0
               : std::sqrt(static_cast<double>(contest.jobs.size()) *
                           candidates[contest.jobs[0]][contest.entrants[0]].cost({}));
  };
  double total = 0;
  for (const Contest& contest : contests) total += stake(contest);
  for (Contest& contest : contests) {
    if (contest.entrants.size() == 1) continue;
    const double most = std::clamp(kKernels * stake(contest) / total, 4.0, 32.0);
    contest.entrants =
        shortlist(candidates[contest.jobs[0]], contest.entrants, static_cast<std::size_t>(most));
  }
}

// A variant before anything is loaded.
struct Draft {
  Variant variant;
  std::vector<Candidates> candidates;
  std::vector<Contest> contests;
  std::string style_key;
  bool needs_tuning = false;
};

class Compiler {
 public:
  Compiler(const plan::Schedule& schedule, const Gpu& gpu, const plan::BackendOptions& options)
      : schedule_(schedule), gpu_(gpu), options_(options), cache_(*options.cache), modules_(gpu, options) {}

  Draft draft(const std::optional<Sizes>& sizes, const std::vector<Symbol>& symbols) {
    Draft draft{
        {sizes, std::make_unique<Work>(make_work(sizes ? substitute(schedule_, *sizes) : schedule_, gpu_))}};
    const Work& work = *draft.variant.work;
    draft.variant.style.branches = work.jobs.size() <= kMostJobsToBranch;
    std::map<std::string, std::size_t> known;
    for (int job = 0; job < std::ssize(work.jobs); ++job) {
      draft.candidates.push_back(candidates_for({work, work.jobs[job], gpu_}));
      const Candidates& candidates = draft.candidates.back();
      ensure(!candidates.empty(), "a layer has no GPU kernel");
      if (!sizes) {
        draft.contests.push_back({{job}, best_at_any_size(work.jobs[job], candidates, symbols)});
        continue;
      }
      const std::vector<int> order = by_cost(candidates, {});
      const std::string key = key_for(candidates, order[0]);
      const auto [found, is_new] = known.try_emplace(key, draft.contests.size());
      if (is_new) draft.contests.push_back({{}, entrants_for(candidates, order, key), key});
      draft.contests[found->second].jobs.push_back(job);
      draft.needs_tuning = draft.needs_tuning || draft.contests[found->second].entrants.size() > 1;
      draft.style_key += key;
    }
    if (sizes && !options_.fast) {
      if (!gpu_.exhaustive) shorten(draft.contests, draft.candidates);
      draft.style_key = plan::Cache::key_for("style" + draft.style_key);
      const std::optional<std::string> style = cache_.find(draft.style_key);
      if (style) draft.variant.style = {style->contains("eager"), style->contains("branch")};
      draft.needs_tuning = draft.needs_tuning || !style;
    }
    return draft;
  }

  void compile(const std::vector<Draft>& drafts) {
    std::vector<Kernel> kernels;
    for (const Draft& draft : drafts) {
      for (const Contest& contest : draft.contests) {
        for (const int entrant : contest.entrants) {
          kernels.append_range(draft.candidates[contest.jobs[0]][entrant].make().kernels |
                               std::views::as_rvalue);
        }
      }
    }
    std::vector<const Kernel*> pointers;
    for (const Kernel& kernel : kernels) {
      pointers.push_back(&kernel);
      packs_ = packs_ || std::ranges::any_of(kernel.arguments, [](const Argument& it) {
                 return std::holds_alternative<Packed>(it);
               });
    }
    if (packs_) pointers.push_back(&Weights::packer());
    modules_.compile(pointers);
    if (packs_) modules_.keep(Weights::packer());
  }

  std::vector<Variant> load(std::vector<Draft> drafts, const Context& context, FaultNames& names) {
    const Current current(context.handle);
    Weights weights(schedule_.buffers, modules_);
    std::vector<Variant> variants;
    for (Draft& draft : drafts) {
      Variant& variant = draft.variant;
      const Load load = [&](int job, int entrant) {
        const Candidate& candidate = draft.candidates[job][entrant];
        Recipe recipe = candidate.make();
        for (const Kernel& kernel : recipe.kernels) {
          if (!draft.needs_tuning) modules_.keep(kernel);
        }
        return std::make_shared<const Loaded>(candidate.label, std::move(recipe), *variant.work, modules_,
                                              weights);
      };
      variant.fault_codes.resize(variant.work->jobs.size());
      if (draft.needs_tuning) {
        set_options(draft, load);
        Queue queue(context, names);
        tune(variant, draft.contests, draft.candidates, load, queue, options_);
        remember(draft);
      }
      set_options(draft, load);
      keep(draft);
      for (std::size_t job = 0; job < variant.fault_codes.size(); ++job) {
        const plan::Step& step = variant.work->jobs[job].step;
        if (step.op && ir::Node{*step.op}.is<ir::Gather, ir::Scatter>())
          variant.fault_codes[job] = names.code_for(name_of(step));
      }
      variants.push_back(std::move(variant));
    }
    return variants;
  }

 private:
  std::string key_for(const Candidates& candidates, int likeliest) const {
    std::string text = fmt::format("choice {} {}", gpu_.name, describe_compilation(gpu_.architecture));
    for (const Kernel& kernel : candidates[likeliest].make().kernels) {
      text += kernel.source + kernel.blocks.to_string();
      for (const TensorMap& map : kernel.maps) text += to_string(map.shape) + to_string(map.strides);
    }
    for (const Candidate& candidate : candidates) text += candidate.label;
    return plan::Cache::key_for(text);
  }

  std::vector<int> entrants_for(const Candidates& candidates, const std::vector<int>& order,
                                const std::string& key) {
    if (options_.fast || candidates.size() == 1) return {order[0]};
    if (gpu_.exhaustive) return order;
    const auto chosen = std::ranges::find(candidates, cache_.find(key).value_or(""), &Candidate::label);
    return chosen == candidates.end() ? order : std::vector{static_cast<int>(chosen - candidates.begin())};
  }

  static void set_options(Draft& draft, const Load& load) {
    std::vector<std::vector<Variant::Option>> options(draft.candidates.size());
    for (const Contest& contest : draft.contests) {
      for (const int job : contest.jobs) {
        for (const int entrant : contest.entrants) {
          if (options[job].empty() || !draft.variant.sizes)
            options[job].push_back({load(job, entrant), draft.candidates[job][entrant].cost});
        }
      }
    }
    draft.variant.options = std::move(options);
  }

  void remember(Draft& draft) {
    for (const Contest& contest : draft.contests)
      cache_.store(contest.key, draft.candidates[contest.jobs[0]][contest.entrants[0]].label);
    const Style& style = draft.variant.style;
    cache_.store(draft.style_key, fmt::format("{} {}", style.eager ? "eager" : "patient",
                                              style.branches ? "branch" : "chain"));
    draft.needs_tuning = false;
  }

  void keep(const Draft& draft) {
    if (!draft.variant.sizes || options_.fast) return;
    cache_.keep(draft.style_key);
    for (const Contest& contest : draft.contests) {
      if (cache_.find(contest.key)) cache_.keep(contest.key);
    }
  }

  const plan::Schedule& schedule_;
  const Gpu& gpu_;
  const plan::BackendOptions& options_;
  plan::Cache& cache_;
  Modules modules_;
  bool packs_ = false;
};

}  // namespace

std::unique_ptr<Program> compile_program(const plan::Schedule& schedule, const std::vector<Sizes>& tuned,
                                         const Gpu& gpu, const Context* context, FaultNames& names,
                                         const plan::BackendOptions& options) {
  const std::vector<Symbol> symbols = symbols_of(schedule);
  Compiler compiler(schedule, gpu, options);
  std::vector<Draft> drafts;
  for (const Sizes& sizes : symbols.empty() ? std::vector<Sizes>{{}} : tuned) {
    Sizes used;
    for (const Symbol symbol : symbols) used[symbol] = sizes.at(symbol);
    if (std::ranges::none_of(drafts, [&](const Draft& draft) { return draft.variant.sizes == used; }))
      drafts.push_back(compiler.draft(used, {}));
  }
  if (!symbols.empty()) drafts.push_back(compiler.draft(std::nullopt, symbols));
  compiler.compile(drafts);
  return std::make_unique<Program>(context == nullptr ? std::vector<Variant>{}
                                                      : compiler.load(std::move(drafts), *context, names));
}

}  // namespace tempra::cuda
