// Normalizes groups of neighbouring channels over all pixels of a channels-last picture. A block takes a
// chunk of whole pixels, so that its loads are contiguous. Phase 0 leaves the moments of each chunk and group
// in scratch memory. Phase 1 joins them and goes through the chunk again.
constexpr int kLanes = kChannels / V, kRows = kThreads / kLanes, kGroups = kChannels / kGroupChannels;
constexpr int kInFlight = 4;

struct Moments {
  float count, mean, squares;  // about the mean

  TEMPRA_INLINE void join(const Moments& other) {
    const float distance = other.mean - mean,
                share = other.count == 0 ? 0 : __fdividef(other.count, count + other.count);
    squares += other.squares + distance * (distance * (count * share));
    mean += distance * share;
    count += other.count;
  }
};

// Calls `use(group, moments)` with those of `part(group, i)` for all i below `parts`. kTeam threads share a
// group, and the whole block calls this.
template <class Part, class Use>
TEMPRA_INLINE void join_groups(int parts, Part part, Use use) {
  for (int first = 0; first < kGroups; first += kThreads / kTeam) {
    const int group = first + threadIdx.x / kTeam, member = threadIdx.x % kTeam;
    Moments moments{};
    for (int i = member; i < parts; i += kTeam * 8) {
      Moments some[8];
      FOR_UNROLLED (int k = 0; k < 8; ++k) {
        some[k] = part(lesser(group, kGroups - 1), lesser(i + k * kTeam, parts - 1));
        if (i + k * kTeam >= parts) some[k].count = some[k].squares = 0;
      }
      FOR_UNROLLED (const Moments& other : some) moments.join(other);
    }
    FOR_UNROLLED (int mask = 1; mask < kTeam; mask *= 2) moments.join(shuffle_xor(moments, mask));
    if (member == 0 && group < kGroups) use(group, moments);
  }
}

// How many of `total` things fall to number `i` of those that take `each` in turn.
TEMPRA_INLINE int share_of(Index total, Index i, Index each) { return int(lesser(total - i * each, each)); }

struct Chunk {
  Index image, number, first;
  int size;

  TEMPRA_INLINE explicit Chunk(const Params& p) {
    const Index chunks = quotient(pixels(p) + span(p) - 1, span(p));
    image = quotient(block_number(p), chunks), number = modulo(block_number(p), chunks);
    first = number * span(p), size = share_of(pixels(p), number, span(p));
  }

  // Calls `load(place, valid)` for a few of this thread's pixels, and then `use(place, valid, loaded)` for
  // each.
  template <class Load, class Use>
  TEMPRA_INLINE void sweep(Load load, Use use) const {
    for (int row = threadIdx.x / kLanes; threadIdx.x < kRows * kLanes && row < size;
         row += kInFlight * kRows) {
      const auto place = [&](int i) {
        return Place{Index(threadIdx.x % kLanes * V), first + row + i * kRows, image};
      };
      decltype(load(place(0), V)) loaded[kInFlight];
      FOR_UNROLLED (int i = 0; i < kInFlight; ++i) loaded[i] = load(place(i), row + i * kRows < size ? V : 0);
      FOR_UNROLLED (int i = 0; i < kInFlight; ++i) {
        if (row + i * kRows < size) use(place(i), loaded[i]);
      }
    }
  }
};

// Each thread sums about its own first element, so that a mean far from zero costs no digits.
TEMPRA_INLINE void measure(const Params& p, const Chunk& chunk, float2* partials, int chunks) {
  __shared__ float2 of_thread[kRows][kChannels];
  float origin[V] = {}, sum[V] = {}, squares[V] = {}, count = 0;
  chunk.sweep([&](const Place& at, int valid) { return fetch<In, V>(p, at, valid); },
              [&](const Place&, const auto& x) {
                FOR_UNROLLED (int j = 0; j < V; ++j) {
                  if (count == 0) origin[j] = x[j];
                  const float distance = x[j] - origin[j];
                  sum[j] += distance, squares[j] += distance * distance;
                }
                ++count;
              });
  FOR_UNROLLED (int j = 0; threadIdx.x < kRows * kLanes && j < V; ++j) {
    const float mean = __fdividef(sum[j], fmaxf(count, 1));
    of_thread[threadIdx.x / kLanes][threadIdx.x % kLanes * V + j] = {origin[j] + mean,
                                                                     squares[j] - mean * sum[j]};
  }
  __syncthreads();
  join_groups(
      kRows * kGroupChannels,
      [&](int group, int i) {
        const int row = i / kGroupChannels;
        const float2 part = of_thread[row][group * kGroupChannels + i % kGroupChannels];
        return Moments{float((chunk.size - row + kRows - 1) / kRows), part.x, part.y};
      },
      [&](int group, const Moments& all) {
        partials[group * chunks + chunk.number] = {all.mean, all.squares};
      });
}

TEMPRA_INLINE void apply(const Params& p, const Chunk& chunk, const float2* partials, int chunks) {
  __shared__ float2 of_group[kGroups];
  join_groups(
      chunks,
      [&](int group, int i) {
        const float2 part = partials[group * chunks + i];
        return Moments{float(share_of(pixels(p), i, span(p))) * kGroupChannels, part.x, part.y};
      },
      [&](int group, const Moments& all) {
        of_group[group] = {all.mean, rsqrtf(all.squares / all.count + epsilon())};
      });
  __syncthreads();
  float2 mine[V];
  FOR_UNROLLED (int j = 0; j < V; ++j) mine[j] = of_group[(threadIdx.x % kLanes * V + j) / kGroupChannels];
  struct Loaded {
    Vec<In::Stored, V> x;
    Extras<V> extras;
  };
  // Extras are read even beyond the chunk, at its last pixel, so that those of a channel are read only once.
  chunk.sweep(
      [&](const Place& at, int valid) {
        const Place inside{at.column, lesser(at.row, pixels(p) - 1), at.batch};
        return Loaded{fetch<In, V>(p, at, valid), fetch_extras<V>(p, inside, V)};
      },
      [&](const Place& at, const Loaded& loaded) {
        float values[V];
        FOR_UNROLLED (int j = 0; j < V; ++j) values[j] = (loaded.x[j] - mine[j].x) * mine[j].y;
        finish(p, at, values, loaded.extras, V);
      });
}

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    tempra_group_norm(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  const Chunk chunk(p);
  const int chunks = int(quotient(pixels(p) + span(p) - 1, span(p)));
  float2* partials = moments(p) + chunk.image * kGroups * chunks;
  await_inputs();
  if constexpr (kPhase == 0) {
    measure(p, chunk, partials, chunks);
  } else {
    apply(p, chunk, partials, chunks);
  }
}
