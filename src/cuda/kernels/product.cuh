// Conv and MatMul as one implicit product, on any GPU and for any views. kWarpsDown by kWarpsAcross warps
// share a tile, and kWarpsDeep such teams split its depth. They multiply Elements with mma.sync, or exactly
// without it. With TEMPRA_SLIDES, A is a convolution's input and a batch is one of its groups.
#include "fragments.cuh"
#include "mma.cuh"
#include "permutation.cuh"
#if TEMPRA_SLIDES
#include "sliding.cuh"
#endif

constexpr int kTileRows = kWarpsDown * kTilesDown * 16, kTileColumns = kWarpsAcross * kTilesAcross * 8;
constexpr int kChunk = 16 / sizeof(Element), kChunks = kDepthBytes / 16, kTileDepth = kChunks * kChunk;
constexpr int kPitch = kDepthBytes + 16;  // an odd multiple of 16, so that eight rows never share a bank
constexpr int kStageBytes = (kTileRows + kTileColumns) * kPitch;
static_assert(kDepthBytes % (32 * kWarpsDeep) == 0 && kStages * kStageBytes <= kSharedBytes);

// One line of an operand that is a plain matrix, or a batch of them.
template <class Accessor>
struct MatrixLine {
  using Source = Accessor;
  static constexpr int kPiece = kChunk;
  Index line, batch;
  bool exists;

  TEMPRA_INLINE int locate(const Params& p, Index k, Place& at) const {
    at = {k, line, batch};
    return exists ? valid_columns<kPiece>(k, depth(p)) : 0;
  }
};

#if TEMPRA_SLIDES
// One window of a convolution's input. The depth runs over taps and then channels.
struct WindowLine {
  using Source = A;
  static constexpr int kPiece = lesser(kChunk, kChannels & -kChannels);
  Corner corner;
  Index first_channel;
  bool exists;

  TEMPRA_INLINE int locate(const Params& p, Index k, Place& at) const {
    at = {first_channel + Index(u32(k) % kChannels)};
    return (find_tap(p, corner, u32(k) / kChannels, at.shift) & exists & (k < depth(p))) ? kPiece : 0;
  }
};
#endif

// Fills one operand's part of a stage. With kLinesFirst neighbouring threads take neighbouring lines.
template <class Line, int kLines, bool kLinesFirst>
class Loader {
  using Source = typename Line::Source;
  static constexpr int kEach = ceil_div(kLines * kChunks, kThreads), kPiece = Line::kPiece;

  // Where whole warps take the same chunks, each such crew gets its own copy of the code. Taps are then
  // constants.
  static constexpr int kCrews =
      kLinesFirst && kLines % 32 == 0 && kThreads % kLines == 0 ? kThreads / kLines : 0;

  // Spelled so that the compiler sees what does not depend on `i`.
  static TEMPRA_INLINE int line_of(int i) {
    if (kLinesFirst)
      return kThreads % kLines == 0 ? threadIdx.x % kLines : (threadIdx.x + i * kThreads) % kLines;
    return (threadIdx.x + i * kThreads) / kChunks;
  }
  static TEMPRA_INLINE int chunk_of(int i, int crew) {
    if (kLinesFirst) return kCrews > 0 ? crew + i * kCrews : (threadIdx.x + i * kThreads) / kLines;
    return kThreads % kChunks == 0 ? threadIdx.x % kChunks : (threadIdx.x + i * kThreads) % kChunks;
  }
  static TEMPRA_INLINE bool takes(int i, int crew) {
    if (kCrews > 0) return chunk_of(i, crew) < kChunks;
    return (i + 1) * kThreads <= kLines * kChunks || threadIdx.x + i * kThreads < kLines * kChunks;
  }

 public:
  template <class MakeLine>
  TEMPRA_INLINE explicit Loader(MakeLine make_line) {
    FOR_UNROLLED (int i = 0; i < kEach; ++i) lines_[i] = make_line(line_of(i));
  }

  TEMPRA_INLINE void fill(const Params& p, char* tile, Index first) const {
    if constexpr (kCrews > 1 && kStages == 1) {
      FOR_UNROLLED (int crew = 0; crew < kCrews; ++crew) {
        if (threadIdx.x / kLines == crew) fill(p, tile, 0, crew);
      }
    } else {
      fill(p, tile, first, kCrews > 1 ? threadIdx.x / kLines : 0);
    }
  }

 private:
  TEMPRA_INLINE void fill(const Params& p, char* tile, Index first, int crew) const {
    Place at;
    if constexpr (kCopiesAsync<Source, Element> && kPiece == kChunk) {
      FOR_UNROLLED (int i = 0; i < kEach; ++i) {
        const bool valid = lines_[i].locate(p, first + chunk_of(i, crew) * kChunk, at) > 0;
        if (takes(i, crew))
          copy_async<Source>(p, tile + line_of(i) * kPitch + chunk_of(i, crew) * 16, at, valid);
      }
    } else {
      // Many loads go out before the first store, which the compiler would not move them across.
      constexpr int kBatch = greater(1, 64 / kChunk);
      FOR_UNROLLED (int start = 0; start < kEach; start += kBatch) {
        Vec<typename Source::Stored, kChunk> chunks[kBatch] = {};
        FOR_UNROLLED (int i = start; i < lesser(start + kBatch, kEach); ++i) {
          FOR_UNROLLED (int j = 0; j < kChunk; j += kPiece) {
            const int valid = lines_[i].locate(p, first + chunk_of(i, crew) * kChunk + j, at);
            const auto piece = fetch<Source, kPiece>(p, at, takes(i, crew) ? valid : 0);
            FOR_UNROLLED (int e = 0; e < kPiece; ++e) chunks[i - start].put(j + e, piece.stored(e));
          }
        }
        FOR_UNROLLED (int i = start; i < lesser(start + kBatch, kEach); ++i) {
          auto* to =
              reinterpret_cast<Vec<Element, kChunk>*>(tile + line_of(i) * kPitch + chunk_of(i, crew) * 16);
          if (takes(i, crew)) *to = restored<Element>(chunks[i - start]);
        }
      }
    }
  }

  Line lines_[kEach];
};

// What multiply_tiles() does, in ordinary arithmetic.
template <class T>
TEMPRA_INLINE void multiply_exactly(const char* a, const char* b, T (&sums)[kTilesDown][kTilesAcross * 4]) {
  using Chunk = Vec<Element, kChunk>;
  FOR_UNROLLED (int byte = 0; byte < 32; byte += 16) {
    Chunk left[kTilesDown * 2];
    FOR_UNROLLED (int m = 0; m < kTilesDown * 2; ++m) {
      left[m] = *reinterpret_cast<const Chunk*>(a + (m * 8 + fragment_lane() / 4) * kPitch + byte);
    }
    FOR_UNROLLED (int n = 0; n < kTilesAcross * 2; ++n) {
      const Chunk right =
          *reinterpret_cast<const Chunk*>(b + (n / 2 * 8 + fragment_lane() % 4 * 2 + n % 2) * kPitch + byte);
      FOR_UNROLLED (int k = 0; k < kChunk; ++k) {
        FOR_UNROLLED (int m = 0; m < kTilesDown * 2; ++m) {
          T& sum = sums[m / 2][n / 2 * 4 + m % 2 * 2 + n % 2];
          sum = scalar::add(sum, scalar::mul(left[m][k], right[k]));
        }
      }
    }
  }
}

template <bool kOnTensorCores>
TEMPRA_INLINE void multiply(const char* a, const char* b, Sums& sums) {
  if constexpr (kOnTensorCores) {
    multiply_tiles<Element, kPitch, 16 * kPitch, kPitch>(a, b, sums);
  } else {
    multiply_exactly(a, b, sums);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, sizeof(Sums) == 256 ? 512 / kThreads : 1)
    tempra_product(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char shared[];
  begin_kernel(p.eager);
  const Index across = ceil_div(columns(p), kTileColumns), down = ceil_div(rows(p), kTileRows);
  const Index first_column = modulo(block_number(p), across) * kTileColumns;
  const Index first_row = modulo(quotient(block_number(p), across), down) * kTileRows;
  const Index batch = batches(p) == 1 ? 0 : quotient(block_number(p), across * down);

#if TEMPRA_SLIDES
  const Loader<WindowLine, kTileRows, kRowsFirst> a([&](int line) {
    return WindowLine{corner_of(p, first_row + line), batch * kChannels, first_row + line < rows(p)};
  });
#else
  const Loader<MatrixLine<A>, kTileRows, kRowsFirst> a([&](int line) {
    return MatrixLine<A>{first_row + line, batch, first_row + line < rows(p)};
  });
#endif
  const Loader<MatrixLine<B>, kTileColumns, kColumnsFirst> b([&](int line) {
    const Index column = first_column + column_in_slot(line, kRun);
    return MatrixLine<B>{column, batch, column < columns(p)};
  });

  const int steps = int(ceil_div(depth(p), kTileDepth));
  constexpr int kAhead = greater(kStages - 1, 1);
  const auto stage = [&](int step) { return shared + u32(step) % kStages * kStageBytes; };
  const auto fill_a = [&](int step) { a.fill(p, stage(step), Index(step) * kTileDepth); };
  const auto fill_b = [&](int step) {
    b.fill(p, stage(step) + kTileRows * kPitch, Index(step) * kTileDepth);
  };
  if (!B::kWeights) await_inputs();
  for (int step = 0; step < kAhead && step < steps; ++step) fill_b(step);
  if (B::kWeights) await_inputs();
  for (int step = 0; step < kAhead; ++step) {
    if (step < steps) fill_a(step);
    commit_copies();
  }

  constexpr int kTeamWarps = kWarpsDown * kWarpsAcross, kMine = ceil_div(kFragments, kWarpsDeep);
  const int warp = threadIdx.x / 32, team = kWarpsDeep == 1 ? 0 : warp / kTeamWarps;
  const int warp_row = warp % kWarpsDown * kTilesDown * 16,
            warp_column = warp % kTeamWarps / kWarpsDown * kTilesAcross * 8;
  Sums sums = {};
  const auto accumulate = [&] {
    for (int step = 0; step < steps; ++step) {
      await_copies<kAhead - 1>();
      __syncthreads();
      if (kStages > 1 && step + kAhead < steps) fill_b(step + kAhead), fill_a(step + kAhead);
      commit_copies();
      const char* tile = stage(step) + team * (kDepthBytes / kWarpsDeep);
#pragma unroll(kTensorCores ? 16 : 2)
      for (int byte = 0; byte < kDepthBytes / kWarpsDeep; byte += 32) {
        multiply<kTensorCores>(tile + warp_row * kPitch + byte,
                               tile + (kTileRows + warp_column) * kPitch + byte, sums);
      }
    }
  };

  // Small tiles have the registers to load their extras meanwhile.
  constexpr bool kSmall = sizeof(Sums) <= 128;
  if (!kSmall) accumulate();
  auto epilogue = start_epilogue<kMine, 160>(p, [&](int i) {
    const Fragment fragment{lesser(i * kWarpsDeep + team, kFragments - 1)};
    const Index row = first_row + warp_row + fragment.tile() * 16 + fragment.row(),
                column = first_column + warp_column + fragment.column();
    const Index inside = lesser(row, rows(p) - 1);
    return Target{
        TEMPRA_SLIDES ? Place{batch * columns(p) + column, inside} : Place{column, batch * rows(p) + inside},
        columns(p) % kTileColumns == 0 ? kRun : valid_columns<kRun>(column, columns(p)),
        row < rows(p) && i * kWarpsDeep + team < kFragments};
  });
  if (kSmall) accumulate();

  if constexpr (kWarpsDeep == 1) {
    epilogue.run(p, [&](int i, Result(&values)[kRun]) { Fragment{i}.read(sums, values); });
  } else {
    static_assert(kWarpsDeep == 1 || sizeof(Sums) * kThreads <= kSharedBytes);
    auto* partial = reinterpret_cast<Result(*)[kRun][kThreads]>(shared);
    __syncthreads();
    FOR_UNROLLED (int f = 0; f < kFragments; ++f) {
      Result values[kRun];
      Fragment{f}.read(sums, values);
      FOR_UNROLLED (int j = 0; j < kRun; ++j) partial[f][j][threadIdx.x] = values[j];
    }
    __syncthreads();
    epilogue.run(p, [&](int i, Result(&values)[kRun]) {
      const int f = lesser(i * kWarpsDeep + team, kFragments - 1), thread = threadIdx.x % (kTeamWarps * 32);
      FOR_UNROLLED (int j = 0; j < kRun; ++j) {
        values[j] = partial[f][j][thread];
        FOR_UNROLLED (int t = 1; t < kWarpsDeep; ++t)
          values[j] = scalar::add(values[j], partial[f][j][thread + t * kTeamWarps * 32]);
      }
    });
  }
}
