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

#include "product_loader.cuh"
// It needs the loader's layouts.
#include "product_exact.cuh"

// Multiplies the team's part of one stage.
template <class Sum, int kSums>
TEMPRA_INLINE void multiply(const char* stage, int team, int row, int column,
                            Sum (&sums)[kTilesDown][kSums]) {
  const char *a = stage + team * (kDepthBytes / kWarpsDeep), *b = a + kTileRows * kPitch;
  if constexpr (kTransposes) {
    multiply_transposed(a + row * sizeof(Sum), b + column * sizeof(Sum), sums);
  } else {
#pragma unroll(kTensorCores ? 16 : 2)
    for (int byte = 0; byte < kDepthBytes / kWarpsDeep; byte += 32) {
      if constexpr (kTensorCores) {
        multiply_tiles<Element, kPitch, 16 * kPitch, kPitch>(a + row * kPitch + byte,
                                                             b + column * kPitch + byte, sums);
      } else {
        multiply_exactly(a + row * kPitch + byte, b + column * kPitch + byte, sums);
      }
    }
  }
}

// Tiles of 64 sums a thread would take just too many registers for these blocks to share a multiprocessor.
constexpr int kResident = sizeof(Sums) != 256 ? 1 : kTransposes && kThreads == 128 ? 3 : 512 / kThreads;

extern "C" __global__ void __launch_bounds__(kThreads, kResident)
    tempra_product(const __grid_constant__ Params p) {
  extern __shared__ __align__(16) char shared[];
  begin_kernel(p.eager);
  const Index across = ceil_div(columns(p), kTileColumns), down = ceil_div(rows(p), kTileRows);
  const Index first_column = modulo(block_number(p), across) * kTileColumns;
  const Index first_row = modulo(quotient(block_number(p), across), down) * kTileRows;
  const Index batch = batches(p) == 1 ? 0 : quotient(block_number(p), across * down);

  Loader<Choose<TEMPRA_SLIDES, WindowLine, MatrixLine<A>>, kTileRows, kRowsFirst> a([&](int line) {
    const Index row = first_row + row_in_slot(line);
#if TEMPRA_SLIDES
    return WindowLine{corner_of(p, row), batch * kChannels, row < rows(p)};
#else
    return MatrixLine<A>{row, batch, row < rows(p)};
#endif
  });
  Loader<MatrixLine<B>, kTileColumns, kColumnsFirst> b([&](int line) {
    const Index column = first_column + (kTransposes ? line : column_in_slot(line, kRun));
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
      if (kTransposes) a.land(stage(step)), b.land(stage(step) + kTileRows * kPitch);
      await_copies<kAhead - 1>();
      __syncthreads();
      if (kStages > 1 && step + kAhead < steps) fill_b(step + kAhead), fill_a(step + kAhead);
      commit_copies();
      multiply(stage(step), team, warp_row, warp_column, sums);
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
