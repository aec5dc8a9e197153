// The sums of a warp's tile, kTilesDown times 16 rows by kTilesAcross times 8 columns, as mma and wgmma both
// leave them. A thread has two of each eight columns. Weights are permuted so that those become kRun
// neighbouring outputs, which lets the epilogue load and store whole vectors straight from registers. With
// two kResults the second's sums follow the first's.
#pragma once

constexpr int kRun = lesser(kLongestRun, 2 * (kTilesAcross & -kTilesAcross)), kValues = kRun * kResults;
constexpr int kFragments = kTilesDown * 2 * (kTilesAcross * 2 / kRun);

using Sums = Result[kTilesDown][kTilesAcross * 4 * kResults];

// Ordinary arithmetic can deal out rows and columns as it likes. With these two bits swapped, neighbouring
// lanes share a row and lanes two apart a column, and shared memory serves both in half the cycles.
TEMPRA_INLINE int fragment_lane() {
  const int lane = threadIdx.x % 32;
  return kTensorCores ? lane : lane & 0b11001 | (lane & 2) << 1 | (lane & 4) >> 1;
}

// Fragments that share their columns are neighbours, so that they share the loads of a bias.
struct Fragment {
  int number;

  constexpr int group() const { return number / (2 * kTilesDown); }
  constexpr int tile() const { return number / 2 % kTilesDown; }
  constexpr int half() const { return number % 2; }
  // Within its 16-row tile, and within the warp's columns.
  TEMPRA_INLINE int row() const { return half() * 8 + fragment_lane() / 4; }
  TEMPRA_INLINE int column() const { return (group() * 4 + fragment_lane() % 4) * kRun; }

  TEMPRA_INLINE void read(const Sums& sums, Result (&values)[kValues]) const {
    FOR_UNROLLED (int j = 0; j < kValues; ++j) {
      const int across = j / kRun * kTilesAcross + (group() * kRun + j % kRun) / 2;
      values[j] = sums[tile()][across * 4 + half() * 2 + j % 2];
    }
  }
};

// Where a fragment goes. `at` is always inside the result, so extras can be read without a test of the row.
struct Target {
  Place at;
  int valid;
  bool exists;
};

// Runs the epilogue on kCount fragments, with up to kBudget bytes of their extras in flight. Construct it
// before the sums are ready. `locate` gives the Target of each.
template <int kCount, int kBudget, class Locate>
class Finisher {
  static constexpr int kAhead = greater(1, lesser<int>(kCount, kBudget / sizeof(Extras<kRun>)));

 public:
  TEMPRA_INLINE Finisher(const Params& p, Locate locate) : locate_(locate) {
    FOR_UNROLLED (int i = 0; i < kAhead; ++i) request(p, i);
  }

  template <class Read>
  TEMPRA_INLINE void run(const Params& p, Read read) {
    run(p, read, [](int, const auto&) {});
  }

  // `keep` is given what each fragment stores first, also where its target does not exist.
  template <class Read, class Keep>
  TEMPRA_INLINE void run(const Params& p, Read read, Keep keep) {
    FOR_UNROLLED (int i = 0; i < kCount; ++i) {
      const Target target = locate_(i);
      const Extras<kRun> extras = extras_[i % kAhead];
      if (i + kAhead < kCount) request(p, i + kAhead);
      Result values[kValues];
      read(i, values);
      keep(i, finish(p, target.at, values, extras, target.exists ? target.valid : 0));
    }
  }

 private:
  TEMPRA_INLINE void request(const Params& p, int i) {
    const Target target = locate_(i);
    extras_[i % kAhead] = fetch_extras<kRun>(p, target.at, target.valid);
  }

  Locate locate_;
  Extras<kRun> extras_[kAhead];
};

template <int kCount, int kBudget = (sizeof(Sums) > 256 ? 200 : 320), class Locate>
TEMPRA_INLINE Finisher<kCount, kBudget, Locate> start_epilogue(const Params& p, Locate locate) {
  return {p, locate};
}
