#pragma once

// Long formulas run at the speed of their latencies unless several are interleaved, which GCC does on
// request. Before version 12, this would also reset its other options. It comes before any other header.
#if !defined(__clang__) && __GNUC__ >= 12
#pragma GCC optimize("schedule-insns", "sched-pressure")
#endif
