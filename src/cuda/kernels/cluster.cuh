// Blocks of a cluster write each other's shared memory (sm_90 and later).
#pragma once

TEMPRA_INLINE void sync_cluster() {
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
}

// Where a shared address of this block lies in another block of the cluster.
TEMPRA_INLINE u32 in_block(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

template <class T>
TEMPRA_INLINE T* in_block(T* pointer, int rank) {
  asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
  return pointer;
}
