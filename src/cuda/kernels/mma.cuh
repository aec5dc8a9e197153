// Warp-level matrix instructions and asynchronous copies, with what older GPUs do in their place.
#pragma once

// Loads four, or two, matrices of 8 rows of 16 bytes. Each lane names one row.
template <bool kTransposed = false>
TEMPRA_INLINE void load_matrices(u32 (&r)[4], const char* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

TEMPRA_INLINE void load_matrices(u32 (&r)[2], const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(r[0]), "=r"(r[1])
               : "r"(shared_address(row))
               : "memory");
}

// The row that a lane names for a 16-row tile of A, or for two 8-column tiles of B, 32 bytes deep.
TEMPRA_INLINE int lane_offset_in_a(int pitch) {
  return threadIdx.x % 16 * pitch + threadIdx.x % 32 / 16 * 16;
}
TEMPRA_INLINE int lane_offset_in_b(int pitch) {
  return (threadIdx.x % 8 + threadIdx.x % 32 / 16 * 8) * pitch + threadIdx.x % 16 / 8 * 16;
}

#define TEMPRA_MMA(shape, type)                                              \
  asm("mma.sync.aligned." shape ".row.col.f32." type "." type                \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

// d += a b, for 16 rows, 8 columns and 32 bytes of depth. Floats are TF32.
template <class T>
TEMPRA_INLINE void mma(float* d, const u32 (&a)[4], u32 b0, u32 b1) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kSame<T, Half>) TEMPRA_MMA("m16n8k16", "f16");
  if constexpr (kSame<T, BFloat>) TEMPRA_MMA("m16n8k16", "bf16");
  if constexpr (kSame<T, float>) TEMPRA_MMA("m16n8k8", "tf32");
#else
  static_assert(kSame<T, Half>);
  FOR_UNROLLED (int k = 0; k < 2; ++k) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[2 * k]), "r"(a[2 * k + 1]), "r"(k == 0 ? b0 : b1));
  }
#endif
}

// The instruction would drop the bits that TF32 lacks, not round them.
TEMPRA_INLINE u32 to_tf32(float value) {
  u32 word;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(value));
  return word;
}

template <class T, int kCount>
TEMPRA_INLINE void load_operand(u32 (&registers)[kCount], const char* row) {
  load_matrices(registers, row);
  if constexpr (kSame<T, float>) {
    FOR_UNROLLED (u32& word : registers) word = to_tf32(__uint_as_float(word));
  }
}

// Multiplies 32 bytes of depth, with A in registers.
template <class T, int kPitchB, class Sum, int kDown, int kSums>
TEMPRA_INLINE void multiply_loaded(const u32 (&left)[kDown][4], const char* b, Sum (&sums)[kDown][kSums]) {
  constexpr int kAcross = kSums / 4;
  u32 right[kAcross == 1 ? 2 : 4];
  FOR_UNROLLED (int n = 0; n < kAcross; ++n) {
    if (n % 2 == 0)
      load_operand<T>(right, b + n * 8 * kPitchB + lane_offset_in_b(kPitchB) % (kAcross * 8 * kPitchB));
    FOR_UNROLLED (int m = 0; m < kDown; ++m)
      mma<T>(sums[m] + 4 * n, left[m], right[n % 2 * 2], right[n % 2 * 2 + 1]);
  }
}

// The same where rows of A are kPitchA apart within a tile, and its tiles are kTileA apart.
template <class T, int kPitchA, int kTileA, int kPitchB, class Sum, int kDown, int kSums>
TEMPRA_INLINE void multiply_tiles(const char* a, const char* b, Sum (&sums)[kDown][kSums]) {
  u32 left[kDown][4];
  FOR_UNROLLED (int m = 0; m < kDown; ++m)
    load_operand<T>(left[m], a + m * kTileA + lane_offset_in_a(kPitchA));
  multiply_loaded<T, kPitchB>(left, b, sums);
}

// Whether 16 bytes of an accessor can go to shared memory as they are.
template <class A, class T>
constexpr bool kCopiesAsync =
    __CUDA_ARCH__ >= 800 && kSame<typename A::Stored, T> && A::kRun * sizeof(T) >= 16;

// Writes zeros unless `valid`.
template <class A>
TEMPRA_INLINE void copy_async(const Params& p, char* to, const Place& from, bool valid) {
  if constexpr (!A::kIota) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(A::base(p) + (valid ? offset_of<A>(p, from) : 0)), "r"(valid ? 16 : 0)
                 : "memory");
  }
}

TEMPRA_INLINE void commit_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int kPending>
TEMPRA_INLINE void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// The same elements, as another type stores them.
template <class To, class From, int V>
TEMPRA_INLINE Vec<To, V> restored(const Vec<From, V>& from) {
  if constexpr (kSame<To, From>) {
    return from;
  } else {
    return Vec<To, V>::from(from);
  }
}

// Brings 16 bytes of Ts to shared memory, asynchronously if it can. Those from `valid` on are zero.
template <class A, class T>
TEMPRA_INLINE void copy_chunk(const Params& p, char* to, const Place& from, int valid) {
  constexpr int kCount = 16 / sizeof(T);
  if constexpr (kCopiesAsync<A, T>) {
    copy_async<A>(p, to, from, valid > 0);
  } else {
    *reinterpret_cast<Vec<T, kCount>*>(to) = restored<T>(fetch<A, kCount>(p, from, valid));
  }
}
