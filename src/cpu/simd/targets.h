#pragma once

// Highway compiles AVX2, AVX-512 or NEON, and the compiler's own baseline. The other targets would lengthen
// the build for little gain, and SVE's vectors cannot be kept in arrays. This comes before any of its
// headers.
#if defined(__x86_64__) && !defined(__SSSE3__)
#define HWY_DISABLED_TARGETS ~(HWY_AVX3 | HWY_AVX2 | HWY_BASELINE_TARGETS)
#elif defined(__aarch64__)
#define HWY_DISABLED_TARGETS ((HWY_SVE << 1) - 1)
#define HWY_COMPILE_ONLY_STATIC
#endif
