#include "cuda/tuner.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"
#include "cuda/workbench.h"

namespace tempra::cuda {
namespace {

// Candidates differ only in the order of their sums. An epilogue with a step in it may magnify that, but
// rarely.
bool agree(const std::vector<double>& expected, const std::vector<double>& actual) {
  double squares = 0, finite = 1;
  for (const double value : expected) {
    if (std::isfinite(value)) squares += value * value, ++finite;
  }
  const double typical = std::sqrt(squares / finite);
  std::size_t wrong = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const double a = expected[i], b = actual[i];
    if (a != b && !(std::isnan(a) && std::isnan(b)) && !(std::fabs(a - b) <= 0.02 * (std::fabs(a) + typical)))
      ++wrong;
  }
  return wrong <= expected.size() / 2000;
}

class Tuner {
 public:
  Tuner(Variant& variant, const std::vector<Candidates>& candidates, const Load& load, Queue& queue)
      : variant_(variant),
        candidates_(candidates),
        load_(load),
        gpu_(queue.context().gpu),
        bench_(variant, queue) {}

  // Between its neighbours, whose prologues overlap it. Leaves the entrants that come close to the best.
  void race_in_place(Contest& contest) {
    const int job = contest.jobs[contest.jobs.size() / 2];
    std::vector<std::pair<double, int>> times;
    log("job {}: {} ({} alike)", job, name_of(variant_.work->jobs[job].step), contest.jobs.size());
    for (const auto& [entrant, loaded] : right_entrants(job, contest.entrants)) {
      std::vector<Workbench::Task> tasks;
      for (int other = std::max(job - 1, 0);
           other <= std::min<int>(job + 1, std::ssize(variant_.options) - 1); ++other) {
        const Loaded* kernels = other == job ? loaded.get() : variant_.options[other][0].loaded.get();
        // A scatter would crawl on the workbench, where all its indices are equal.
        if (other == job || kernels->scratch_bytes == 0) tasks.emplace_back(other, kernels);
      }
      times.emplace_back(bench_.time(tasks), entrant);
      log("  {:9.2f} us with its neighbours, {:8.2f} expected alone: {}", times.back().first,
          candidates_[job][entrant].cost({}), loaded->label);
    }
    bench_.clear();
    std::ranges::sort(times);
    contest.entrants.clear();
    for (const auto& [time, entrant] : times) {
      const bool is_close = contest.entrants.size() < 2 + times.size() / 4 && time < times[0].first * 1.15;
      // Only the network has the real mask, and so shows how much each kernel skips.
      if (is_close || (!variant_.work->jobs[job].survey.empty() && contest.entrants.size() < 12))
        contest.entrants.push_back(entrant);
    }
    adopt(contest, contest.entrants[0]);
  }

  // In the whole network, where weights come from memory and caches hold what they really would.
  void race_in_network(Contest& contest) {
    int winner = contest.entrants[0];
    double best = bench_.time_all();
    for (std::size_t i = 1; i < contest.entrants.size(); ++i) {
      adopt(contest, contest.entrants[i]);
      if (const double time = bench_.time_all(); time < best * (best > 500 ? 0.997 : 1))
        best = time, winner = contest.entrants[i];
    }
    contest.entrants = {winner};
    adopt(contest, winner);
    log("{:9.2f} us in all with {}", best, variant_.options[contest.jobs[0]][0].loaded->label);
  }

  void race_styles() {
    Style winner;
    double best = INFINITY;
    for (const Style style :
         {Style{true, false}, Style{false, false}, Style{true, true}, Style{false, true}}) {
      if (style.branches && variant_.options.size() > kMostJobsToBranch) continue;
      variant_.style = style;
      const double time = bench_.time_all();
      log("{:9.2f} us in all, eager {}, branching {}", time, style.eager, style.branches);
      if (time < best * 0.995) best = time, winner = style;
    }
    variant_.style = winner;
  }

 private:
  using Entry = std::pair<int, std::shared_ptr<const Loaded>>;

  template <class... Args>
  void log(fmt::format_string<Args...> format, Args&&... args) const {
    if (gpu_.logs) fmt::print(stderr, "tempra: {}\n", fmt::format(format, std::forward<Args>(args)...));
  }

  std::vector<Entry> right_entrants(int job, std::vector<int> entrants) {
    std::ranges::stable_partition(entrants, [&](int entrant) { return candidates_[job][entrant].plain; });
    std::vector<Entry> right;
    std::vector<double> expected;
    for (const int entrant : entrants) {
      std::shared_ptr<const Loaded> loaded = load_(job, entrant);
      if (gpu_.exhaustive) log("  checking {}", loaded->label);
      const std::vector<double> results = bench_.results_of({job, loaded.get()});
      if (right.empty()) expected = results;
      if (agree(expected, results)) {
        right.emplace_back(entrant, std::move(loaded));
      } else {
        log("  wrong: {}", loaded->label);
        if (gpu_.exhaustive)
          fail("the kernels \"{}\" and \"{}\" disagree", right[0].second->label, loaded->label);
      }
    }
    return right;
  }

  void adopt(const Contest& contest, int entrant) {
    for (const int job : contest.jobs) variant_.options[job][0].loaded = load_(job, entrant);
  }

  Variant& variant_;
  const std::vector<Candidates>& candidates_;
  const Load& load_;
  const Gpu& gpu_;
  Workbench bench_;
};

}  // namespace

void tune(Variant& variant, std::vector<Contest>& contests, const std::vector<Candidates>& candidates,
          const Load& load, Queue& queue, const plan::BackendOptions& options) {
  Tuner tuner(variant, candidates, load, queue);
  if (variant.options.size() > 1) tuner.race_styles();
  std::size_t done = 0;
  for (const auto race : {&Tuner::race_in_place, &Tuner::race_in_network}) {
    for (Contest& contest : contests) {
      if (options.progress) options.progress("tuning", done++, 2 * contests.size());
      if (contest.entrants.size() > 1) (tuner.*race)(contest);
    }
  }
  if (variant.options.size() > 1) tuner.race_styles();
  if (options.progress) options.progress("tuning", done, done);
}

}  // namespace tempra::cuda
