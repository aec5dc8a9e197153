// What Hopper's two kinds of product share: tiles of sums whose weights are packed. The host generates
// wgmma().
#pragma once

#include "fragments.cuh"
#include "hopper.cuh"

constexpr int kTileColumns = kTilesAcross * 8, kWeightBytes = kTileColumns * kRowBytes;

TEMPRA_INLINE int valid_in_tile(Index column) {
  return kColumns % kTileColumns == 0 ? kRun : valid_columns<kRun>(column, kColumns);
}
