#pragma once

#include "prelude.cuh"

// The output column whose weights go into `slot`, so that each thread of a matrix instruction ends up with
// `run` neighbouring columns.
TEMPRA_INLINE int column_in_slot(u32 slot, u32 run) {
  const u32 within = slot % (4 * run);
  return slot - within + within % 8 / 2 * run + within / 8 * 2 + within % 2;
}
