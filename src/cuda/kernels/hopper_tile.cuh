// What Hopper's two kinds of product share: tiles of sums whose weights are packed. The host generates
// wgmma().
#pragma once

#include "fragments.cuh"
#include "hopper.cuh"

constexpr int kTileColumns = kTilesAcross * 8, kColumnBytes = TEMPRA_THIRDS ? 3 * 64 : kRowBytes,
              kWeightBytes = kTileColumns * kColumnBytes;

TEMPRA_INLINE int valid_in_tile(Index column) {
  return kColumns % kTileColumns == 0 ? kRun : valid_columns<kRun>(column, kColumns);
}
