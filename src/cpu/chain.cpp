#include "cpu/chain.h"

#include <cstring>
#include <numeric>
#include <ranges>

namespace tempra::cpu {
namespace {

/// Fewer rows than this do not repay fetching a kernel's weights.
Index fewest_rows(const RowKernel& kernel) { return kernel.weight_floats() > cache_floats() / 8 ? 96 : 24; }

/// The cycles that it takes to fetch a kernel's weights for a band, if those of all links overflow the cache.
double fetching(const RowKernel& kernel, Index all_weights) {
  return all_weights > cache_floats() / 2 ? 0.15 * static_cast<double>(kernel.weight_floats()) : 0;
}

/// The cycles that it takes to write a result of this size and read it again, beyond those in the cache.
/// Even a small one passes between the cores, which also meet after each kernel.
double round_trip(Index floats, int threads) {
  constexpr Index kOuterCache = 2 << 20, kTooLarge = 16 << 20;
  constexpr double kMeeting = 2000;
  const double each = floats > kTooLarge                      ? 100
                      : floats > kOuterCache                  ? 1
                      : floats / threads > cache_floats() / 4 ? 0.6
                                                              : 0.2;
  return each * static_cast<double>(floats) / threads + (threads > 1 ? kMeeting : 0);
}

}  // namespace

/// Goes through a strip, and calls `make(link, held, dropped, fresh)` for each piece of work in order. The
/// link then holds the rows `held`, having let go of `dropped` rows before them, and is to make those in
/// `fresh`.
template <class F>
class Chain::Walk {
 public:
  Walk(const Chain& chain, const F& make)
      : links_(chain.links_), make_(make), states_(links_.size()), band_(chain.band_) {}

  void through(Range strip) {
    const std::size_t last = links_.size() - 1;
    Range needed = strip;
    for (std::size_t i = last; i-- > 0;) {
      if (needed.size() > 0) needed = links_[i + 1].kernel->needs(needed);
      states_[i].limit = needed.last = round_up(needed.last, links_[i].kernel->granule());
    }
    for (Index first = strip.first; first < strip.last; first += band_) {
      const Range band{first, std::min(first + band_, strip.last)};
      provide(last - 1, links_[last].kernel->needs(band));
      make_(last, band, 0, band);
    }
  }

 private:
  struct State {
    Range held;
    /// The strip needs no row from here on.
    Index limit = 0;
  };

  void provide(std::size_t link, Range wanted) {
    const RowKernel& kernel = *links_[link].kernel;
    Range& held = states_[link].held;
    if (wanted.size() <= 0 || wanted.last <= held.last) return;
    if (wanted.first >= held.last)
      held.first = held.last = wanted.first / kernel.granule() * kernel.granule();
    const Index dropped = std::max<Index>(wanted.first - held.first, 0) * (held.size() > 0 ? 1 : 0);
    const Index enough = held.last + round_up(wanted.last - held.last, kernel.best_band());
    const Range fresh{held.last, std::min(enough, states_[link].limit)};
    held = {held.first + dropped, fresh.last};
    if (link > 0) provide(link - 1, kernel.needs(fresh));
    make_(link, held, dropped, fresh);
  }

  const std::vector<Link>& links_;
  const F& make_;
  std::vector<State> states_;
  Index band_;
};

Chain::Chain(std::vector<Link> links, std::size_t buffer_count, int threads)
    : links_(std::move(links)), buffer_count_(buffer_count), band_(choose_band()) {
  for (const Link& link : links_) {
    const Output& output = link.kernel->output();
    const Index weights = link.kernel->weight_floats();
    weight_floats_ += weights;
    cycles_ +=
        link.kernel->cycles() * static_cast<double>(round_up(output.rows(), link.kernel->best_band())) +
        fetching(*link.kernel, weights) * static_cast<double>(divide_up(output.rows(), 240));
    if (&link != &links_.back()) gain_ += round_trip(output.rows() * output.columns(), threads);
  }
  // More strips than threads repeat some work, but even out the threads' speeds, which differ on mixed or
  // shared cores. Short work does not repay that.
  const double uneven = threads > 1 && cycles_ > 50'000.0 * threads ? 0.15 : 0;
  const RowKernel& last = *links_.back().kernel;
  const Index granules = last.output().rows() / last.granule();
  shares_ = std::min<Index>(threads, granules);
  const auto time_with = [&](Index each) {
    each_ = each;
    return rehearse() * (1 + uneven / static_cast<double>(each * each));
  };
  const Index most = std::min<Index>(uneven > 0 ? 4 : 1, granules / shares_);
  gain_ +=
      cycles_ / threads - time_with(std::ranges::min(std::views::iota(Index{1}, most + 1), {}, time_with));
}

/// The rows of the last result that make bands of about half the cache in all.
Index Chain::choose_band() const {
  const RowKernel& last = *links_.back().kernel;
  const auto rows = static_cast<double>(last.output().rows());
  double floats_per_row = 0, fewest = 1;
  for (const Link& link : links_) {
    const double ratio = static_cast<double>(link.kernel->output().rows()) / rows;
    floats_per_row += ratio * static_cast<double>(link.kernel->output().columns());
    fewest = std::max(fewest, static_cast<double>(fewest_rows(*link.kernel)) / ratio);
  }
  const auto fitting = static_cast<Index>(static_cast<double>(cache_floats()) / 3 / floats_per_row);
  return std::max(fitting / last.best_band() * last.best_band(),
                  round_up(static_cast<Index>(fewest), last.best_band()));
}

/// A thread's strips shrink as 5, 3, 1 do, so that little is left to wait for at the end.
Range Chain::strip(Index i) const {
  const RowKernel& last = *links_.back().kernel;
  const Range all{0, last.output().rows()};
  const Index unit = all.size() >= 8 * shares_ * each_ * last.best_band() ? last.best_band() : last.granule();
  const Index pieces = each_ * each_, end = (i / each_ + 1) * pieces, left = each_ - i % each_;
  return {all.part(end - left * left, shares_ * pieces, unit).first,
          all.part(end - (left - 1) * (left - 1), shares_ * pieces, unit).first};
}

double Chain::rehearse() {
  std::vector<Index> most_rows(links_.size());
  std::vector<double> shares(shares_);
  for (Index i = 0; i < shares_ * each_; ++i) {
    Walk(*this, [&](std::size_t link, Range held, Index, Range fresh) {
      const RowKernel& kernel = *links_[link].kernel;
      most_rows[link] = std::max(most_rows[link], held.size());
      shares[i / each_] += kernel.cycles() * static_cast<double>(round_up(fresh.size(), kernel.best_band())) +
                           fetching(kernel, weight_floats_);
    }).through(strip(i));
  }
  offsets_ = {0};
  rings_.assign(links_.size(), 0);
  for (std::size_t i = 0; i + 1 < links_.size(); ++i) {
    const RowKernel& kernel = *links_[i].kernel;
    const Index unit = links_[i + 1].kernel->ring_unit();
    // A band is cut in two where it wraps round, which must waste no work.
    if (unit > 0 && kernel.best_band() == kernel.granule()) {
      rings_[i] = most_rows[i] = round_up(most_rows[i], std::lcm(unit, kernel.granule()));
    }
    offsets_.push_back(offsets_.back() + round_up(most_rows[i] * links_[i].kernel->output().columns(), 16));
  }
  return std::ranges::max(shares);
}

std::string Chain::name() const {
  std::string name;
  for (const Link& link : links_) name += (name.empty() ? "" : " > ") + link.kernel->name();
  return name;
}

void Chain::run(const Call& call) const {
  call.team.run(shares_ * each_, cycles_, [&](Index task, Worker& worker) {
    auto* bands = worker.scratch<float>(Use::Bands, offsets_.back());
    void** buffers = worker.scratch<void*>(Use::Addresses, static_cast<Index>(buffer_count_));
    std::copy_n(call.buffers, buffer_count_, buffers);
    Walk(*this, [&](std::size_t link, Range held, Index dropped, Range fresh) {
      const RowKernel& kernel = *links_[link].kernel;
      const Index columns = kernel.output().columns(), ring = rings_[link];
      const Call alone{buffers, Team(worker),
                       link > 0 ? rings_[link - 1] * links_[link - 1].kernel->output().columns() : 0};
      if (link + 1 == links_.size()) return kernel.run_rows(alone, fresh);

      float* band = bands + offsets_[link];
      // The kernels see a whole buffer, placed so that the rows which they touch fall on the band.
      const auto start_band_at = [&](Index row) {
        const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(band) - row * columns * sizeof(float);
        buffers[links_[link].buffer] = reinterpret_cast<void*>(start);
      };
      if (ring == 0) {
        std::memmove(band, band + dropped * columns, (fresh.first - held.first) * columns * sizeof(float));
        start_band_at(held.first);
        return kernel.run_rows(alone, fresh);
      }
      for (Index lap = fresh.first / ring * ring; lap < fresh.last; lap += ring) {
        start_band_at(lap);
        kernel.run_rows(alone, {std::max(fresh.first, lap), std::min(fresh.last, lap + ring)});
      }
      start_band_at(0);
    }).through(strip(task));
  });
}

}  // namespace tempra::cpu
