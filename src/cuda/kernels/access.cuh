// Reading and writing tensors through the accessors that the host generates. An accessor has
//   Stored    the element type in memory
//   kRun      this many neighbouring columns are one aligned piece of memory
//   kRepeat   this many neighbouring columns are the same element
//   kWeights  whether it may be read before await_inputs()
//   kIota     whether the element is its own offset, with no memory behind it
//   base(p), and offset(p, column, row, batch).
#pragma once

struct Place {
  Index column, row, batch;
  Index shift;  // added to the offset

  // Not an aggregate: in a conditional expression, NVRTC 13.0 leaves an aggregate's omitted members
  // undefined.
  TEMPRA_INLINE Place(Index column = 0, Index row = 0, Index batch = 0, Index shift = 0)
      : column(column), row(row), batch(batch), shift(shift) {}
};

template <class A>
TEMPRA_INLINE Index offset_of(const Params& p, const Place& at, int j = 0) {
  return A::offset(p, at.column + j, at.row, at.batch) + at.shift;
}

template <int kBytes>
using Word = Choose<
    kBytes == 16, uint4,
    Choose<kBytes == 8, uint2, Choose<kBytes == 4, u32, Choose<kBytes == 2, unsigned short, unsigned char>>>>;

template <class A, class W>
TEMPRA_INLINE W read_word(const Params& p, Index offset) {
  const W* from = reinterpret_cast<const W*>(A::base(p) + offset);
  return A::kWeights ? __ldg(from) : *from;
}

template <class A>
TEMPRA_INLINE typename A::Stored read_one(const Params& p, Index offset) {
  using T = typename A::Stored;
  if constexpr (A::kIota) {
    return A::base(p) + offset;
  } else {
    return bit_cast<T>(read_word<A, Word<sizeof(T)>>(p, offset));
  }
}

// V neighbouring columns, starting at a multiple of V. Those from `valid` on are zero and are not read.
template <class A, int V>
TEMPRA_INLINE Vec<typename A::Stored, V> fetch(const Params& p, const Place& at, int valid = V) {
  using T = typename A::Stored;
  constexpr int kRun = lesser(A::kRun, V), kRepeat = lesser(A::kRepeat, V);
  Vec<T, V> result{};
  FOR_UNROLLED (int j = 0; j < V; j += greater(kRun, kRepeat)) {
    if (j >= valid) continue;
    if constexpr (kRun > 1) {
      using W = Word<sizeof(T) * kRun>;
      reinterpret_cast<W*>(&result)[j / kRun] = read_word<A, W>(p, offset_of<A>(p, at, j));
    } else {
      const T element = read_one<A>(p, offset_of<A>(p, at, j));
      FOR_UNROLLED (int k = 0; k < kRepeat; ++k) result.put(j + k, element);
    }
  }
  return result;
}

template <class A>
TEMPRA_INLINE Wide<typename A::Stored> load(const Params& p, const Place& at) {
  return fetch<A, 1>(p, at)[0];
}

template <class A, int V>
TEMPRA_INLINE void store(const Params& p, const Place& at, const Wide<typename A::Stored> (&values)[V],
                         int valid = V) {
  using T = typename A::Stored;
  constexpr int kRun = lesser(A::kRun, V);
  using W = Word<sizeof(T) * kRun>;
  FOR_UNROLLED (int j = 0; j < V; j += kRun) {
    const auto piece = Vec<T, kRun>::from(values + j);
    if (j < valid) *reinterpret_cast<W*>(A::base(p) + offset_of<A>(p, at, j)) = bit_cast<W>(piece);
  }
}

template <class A>
TEMPRA_INLINE void store_one(const Params& p, const Place& at, Wide<typename A::Stored> value) {
  const Wide<typename A::Stored> values[] = {value};
  store<A>(p, at, values);
}

// How many of V columns from `column` on exist.
template <int V>
TEMPRA_INLINE int valid_columns(Index column, Index columns) {
  if (columns % V == 0) return column < columns ? V : 0;
  return int(lesser<Index>(columns - column, V));
}

// The piece of work that comes at place `i`. The host has a kernel go backwards where the cache then holds
// its input.
TEMPRA_INLINE u32 in_order(const Params& p, u32 i, u32 count) { return p.backwards ? count - 1 - i : i; }
TEMPRA_INLINE u32 block_number(const Params& p) { return in_order(p, blockIdx.x, gridDim.x); }
TEMPRA_INLINE Index global_thread(const Params& p) { return Index(block_number(p)) * kThreads + threadIdx.x; }

// Quotients and remainders of numbers that are not negative. Unsigned division is the cheaper.
using UIndex = Choose<sizeof(Index) == 4, u32, u64>;
TEMPRA_INLINE Index quotient(Index a, Index b) { return Index(UIndex(a) / UIndex(b)); }
TEMPRA_INLINE Index modulo(Index a, Index b) { return Index(UIndex(a) % UIndex(b)); }
