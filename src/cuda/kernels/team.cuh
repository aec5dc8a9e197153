// kTeam threads share one line of a reduction. With kAlongColumns the line runs along columns, and each
// member takes V of its elements at a time. Otherwise it runs along rows, and each member works on V lines at
// once. The team may go on through all kBlocks blocks of a cluster.
#pragma once

#include "cluster.cuh"

constexpr int kTeams = kThreads / kTeam;
constexpr int kLines = kAlongColumns ? 1 : V;
constexpr int kBlockStep = kAlongColumns ? kTeam * V : kTeam, kTeamStep = kBlockStep * kBlocks;

struct Team {
  Index line;
  int first;  // this thread's first element along the line

  TEMPRA_INLINE explicit Team(const Params& p) {
    const int team = kAlongColumns ? threadIdx.x / kTeam : threadIdx.x % kTeams;
    line = (Index(block_number(p) / kBlocks) * kTeams + team) * kLines;
    first =
        blockIdx.x % kBlocks * kBlockStep + (kAlongColumns ? threadIdx.x % kTeam * V : threadIdx.x / kTeams);
  }

  TEMPRA_INLINE Place place(Index along) const {
    return kAlongColumns ? Place{along, line} : Place{line, along};
  }

  // How many of the V elements at place(along) exist.
  TEMPRA_INLINE int valid(const Params& p, Index along) const {
    if (kAlongColumns) return line < lines(p) ? valid_columns<V>(along, length(p)) : 0;
    return along < length(p) ? valid_columns<V>(line, lines(p)) : 0;
  }

  // Leaves each member with the combination of all members' values. The whole block calls it.
  template <class T, class Combine>
  static TEMPRA_INLINE void all_reduce(T (&values)[kLines], Combine combine) {
    constexpr int kApart = kAlongColumns ? 1 : kTeams, kSpan = kApart * kTeam;
    FOR_UNROLLED (int mask = kApart; mask < lesser(kSpan, 32); mask *= 2) {
      FOR_UNROLLED (T& value : values) value = combine(value, shuffle_xor(value, mask));
    }
    if constexpr (kTeam > 1 && kSpan > 32) {
      static_assert(kTeam == 1 || kApart <= 32);
      __shared__ T partial[kThreads / 32][kLines][kApart];
      const int warp = threadIdx.x / 32, slot = threadIdx.x % kApart,
                first_warp = warp / (kSpan / 32) * (kSpan / 32);
      __syncthreads();
      if (threadIdx.x % 32 < kApart) {
        FOR_UNROLLED (int j = 0; j < kLines; ++j) partial[warp][j][slot] = values[j];
      }
      __syncthreads();
      FOR_UNROLLED (int j = 0; j < kLines; ++j) {
        values[j] = partial[first_warp][j][slot];
        for (int other = 1; other < kSpan / 32; ++other)
          values[j] = combine(values[j], partial[first_warp + other][j][slot]);
      }
    }
    if constexpr (kBlocks > 1) {
      __shared__ T of_block[kBlocks][kLines][kTeams];
      const int team = kAlongColumns ? threadIdx.x / kTeam : threadIdx.x % kTeams;
      const int member = kAlongColumns ? threadIdx.x % kTeam : threadIdx.x / kTeams;
      sync_cluster();
      if (member < kBlocks) {
        FOR_UNROLLED (int j = 0; j < kLines; ++j)
          *in_block(&of_block[blockIdx.x % kBlocks][j][team], member) = values[j];
      }
      sync_cluster();
      FOR_UNROLLED (int j = 0; j < kLines; ++j) {
        values[j] = of_block[0][j][team];
        FOR_UNROLLED (int other = 1; other < kBlocks; ++other)
          values[j] = combine(values[j], of_block[other][j][team]);
      }
    }
  }
};
