// TopK. In phase 0 a block sorts one chunk of a line. If lines have several chunks, phase 1 finds each
// element's final rank by searching the other chunks. No two elements tie, since the position is part of the
// order.
using Element = Wide<In::Stored>;

struct alignas(16) Entry {
  u64 key, position;
  TEMPRA_INLINE bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

// An unsigned number that is smaller the earlier the value comes.
template <class T>
TEMPRA_INLINE u64 key_of(T value) {
  u64 ascending;
  if constexpr (scalar::kIsFloat<T>) {
    const u64 bits = value == 0 ? 0 : __double_as_longlong(value);
    ascending = value != value ? ~0ULL : bits >> 63 ? ~bits : bits | 1ULL << 63;
  } else {
    ascending = u64(value) ^ u64(scalar::kIsSigned<T>) << 63;
  }
  return kLargest ? ~ascending : ascending;
}

TEMPRA_INLINE void emit(const Params& p, Index line, Index rank, Index position) {
  store_one<Values>(p, {rank, line}, load<In>(p, {position, line}));
  store_one<Positions>(p, {rank, line}, position);
}

TEMPRA_INLINE void sort_chunk(const Params& p, Index line, Index start) {
  __shared__ Entry entries[kChunk];
  for (int i = threadIdx.x; i < kChunk; i += kThreads) {
    entries[i] = {start + i < length(p) ? key_of(load<In>(p, {start + i, line})) : ~0ULL, u64(start + i)};
  }
  for (int size = 2; size <= kChunk; size *= 2) {
    for (int apart = size / 2; apart > 0; apart /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < kChunk / 2; pair += kThreads) {
        const int i = 2 * pair - (pair & (apart - 1));
        const Entry a = entries[i], b = entries[i + apart];
        if ((b < a) == ((i & size) == 0)) entries[i] = b, entries[i + apart] = a;
      }
    }
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kChunk && i < wanted(p) && start + i < length(p); i += kThreads) {
    if (kOneChunk) {
      emit(p, line, i, Index(entries[i].position));
    } else {
      static_cast<Entry*>(sorted(p))[line * length(p) + start + i] = entries[i];
    }
  }
}

TEMPRA_INLINE void rank_chunk(const Params& p, Index line, Index start) {
  const Entry* entries = static_cast<const Entry*>(sorted(p)) + line * length(p);
  const auto kept = [&](Index first) {
    return int(lesser<Index>(lesser<Index>(kChunk, wanted(p)), length(p) - first));
  };
  for (int i = threadIdx.x; i < kept(start); i += kThreads) {
    const Entry mine = entries[start + i];
    Index rank = i;
    for (Index other = 0; other < length(p) && rank < wanted(p); other += kChunk) {
      int low = 0, high = other == start ? 0 : kept(other);
      while (low < high) {
        const int middle = (low + high) / 2;
        if (entries[other + middle] < mine) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      rank += low;
    }
    if (rank < wanted(p)) emit(p, line, rank, Index(mine.position));
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) tempra_top_k(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Index chunks = ceil_div(length(p), kChunk), line = quotient(blockIdx.x, chunks),
              start = modulo(blockIdx.x, chunks) * kChunk;
  if constexpr (kPhase == 0) {
    sort_chunk(p, line, start);
  } else {
    rank_chunk(p, line, start);
  }
}
