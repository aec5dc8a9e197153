// Hopper's barriers, bulk copies and warpgroup products. Tiles in shared memory have rows of 128 bytes in the
// 128-byte swizzle.
#pragma once

#include "cluster.cuh"

constexpr int kRowBytes = 128, kRowElements = kRowBytes / sizeof(Element);

struct Barrier {
  u32 address;

  TEMPRA_INLINE Barrier operator[](int i) const { return {address + 8 * i}; }
  TEMPRA_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  TEMPRA_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  TEMPRA_INLINE void arrive_in(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(address, rank)) : "memory");
  }
  TEMPRA_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  // Waits for the end of the phase with this parity.
  TEMPRA_INLINE void await(u32 parity) const {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra "
        "again;}" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// A place in a ring of stages, and how often the ring has gone round.
template <int kRing>
struct Slot {
  int stage;
  u32 parity;

  TEMPRA_INLINE explicit Slot(u32 step) : stage(step % kRing), parity(step / kRing & 1) {}
  TEMPRA_INLINE void advance() {
    if (++stage == kRing) stage = 0, parity ^= 1;
  }
};

TEMPRA_INLINE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
TEMPRA_INLINE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

TEMPRA_INLINE void copy_bytes(u32 to, const char* from, int bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address)
      : "memory");
}

// To the same place in both blocks of a cluster of two.
TEMPRA_INLINE void copy_bytes_to_pair(u32 to, const char* from, int bytes, Barrier done) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], %2, "
      "[%3], %4;" ::"r"(to),
      "l"(from), "r"(bytes), "r"(done.address), "h"(short(3))
      : "memory");
}

TEMPRA_INLINE void copy_rows(u32 to, const TensorMap& map, int column, int row, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], "
      "[%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(column), "r"(row)
      : "memory");
}

struct Pixel {
  int x, y, image;
};

TEMPRA_INLINE void copy_patch(u32 to, const TensorMap& map, int channel, Pixel at, Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %5, "
      "%6}], [%2];" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(at.x), "r"(at.y), "r"(at.image)
      : "memory");
}

// One tap of consecutive windows, from the one whose corner is `at` on.
TEMPRA_INLINE void copy_tap(u32 to, const TensorMap& map, int channel, Pixel at, int dx, int dy,
                            Barrier done) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {%3, "
      "%4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
      "l"(&map), "r"(done.address), "r"(channel), "r"(at.x), "r"(at.y), "r"(at.image), "h"(short(dx)),
      "h"(short(dy))
      : "memory");
}

// An operand whose groups of 8 rows lie `group_bytes` apart. The swizzle follows the address, so it may start
// at any row.
TEMPRA_INLINE u64 describe(u32 address, u32 group_bytes = 8 * kRowBytes) {
  return (address & 0x3FFFF) >> 4 | 1ULL << 16 | u64(group_bytes >> 4) << 32 | 1ULL << 62;
}

// An operand with the depth down its columns, whose blocks of 128 bytes across lie `block_bytes` apart.
TEMPRA_INLINE u64 describe_transposed(u32 address, u32 block_bytes) {
  return describe(address) & ~(0x3FFFULL << 16) | u64(block_bytes >> 4) << 16;
}

// An operand with rows of 64 bytes, in the swizzle of that size.
TEMPRA_INLINE u64 describe_narrow(u32 address, u32 group_bytes) {
  return describe(address, group_bytes) ^ 3ULL << 62;
}

TEMPRA_INLINE u64 moved(u64 operand, u32 bytes) { return operand >> 32 << 32 | u32(operand) + bytes / 16; }

TEMPRA_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TEMPRA_INLINE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int kPending>
TEMPRA_INLINE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// Keeps the compiler from moving uses of these registers across the wait or the fence beside this.
template <class T, int kRows, int kColumns>
TEMPRA_INLINE void settle(T (&registers)[kRows][kColumns]) {
  FOR_UNROLLED (auto& row : registers) {
    FOR_UNROLLED (T& value : row) {
      if constexpr (kSame<T, float>) asm volatile("" : "+f"(value)::"memory");
      if constexpr (kSame<T, u32>) asm volatile("" : "+r"(value)::"memory");
    }
  }
}

// The same in every lane, in a way that the compiler can see.
TEMPRA_INLINE int uniform_warp() { return __shfl_sync(~0U, threadIdx.x / 32, 0); }
