// halo.cuh's patches where a pixel has only a few channels, as in a network's first layer. A line of a window
// is then a run of neighbouring elements, which the depth takes in pairs. Where windows may start at an odd
// element, each element is stored twice, so that every pair is one aligned word.
#pragma once

constexpr int kRunLength = kTapsX * kChannels, kRunPairs = ceil_div(kRunLength, 2);
constexpr int kWeightChunks = ceil_div(kTapsY * kRunPairs, 8) * 2, kWeightPitch = kWeightChunks * 16 + 16;
constexpr int kElementPitch = kStrideX * kChannels % 2 == 0 ? 2 : 4;
constexpr int kLineBytes = ceil_div((kHaloWidth * kChannels + 1) * kElementPitch, 16) * 16;
static_assert(sizeof(Element) == 2 && kDilationX == 1);

// The input may have any layout and type, so it comes through registers. A thread stays in one column of the
// patch, which leaves it little to work out for each element.
class Delivery {
  static constexpr int kLineElements = kHaloWidth * kChannels, kPasses = ceil_div(kLineElements, kThreads);
  static constexpr int kCrews = kPasses * kThreads / kLineElements,
                       kEach = kPasses * ceil_div(kHaloHeight, kCrews);

  template <class Visit>
  static TEMPRA_INLINE void for_each_element(Visit visit) {
    FOR_UNROLLED (int i = 0; i < kEach; ++i) {
      const u32 worker = threadIdx.x + i % kPasses * kThreads, crew = kCrews > 1 ? worker / kLineElements : 0;
      const u32 y = crew + i / kPasses * kCrews;
      if (worker < kCrews * kLineElements && y < kHaloHeight)
        visit(i, worker % kHaloWidth, y, worker / kHaloWidth % kChannels);
    }
  }

 public:
  TEMPRA_INLINE void start(const Params& p, char*, const Patch& patch) {
    for_each_element([&](int i, u32 x, u32 y, u32 channel) {
      Place from{Index(channel)};
      const bool inside = patch.locate(p, x, y, from.shift);
      held_[i] = fetch<A, 1>(p, from, inside);
    });
  }

  TEMPRA_INLINE void finish(char* halo) const {
    for_each_element([&](int i, u32 x, u32 y, u32 channel) {
      auto* to =
          reinterpret_cast<Element*>(halo + y * kLineBytes + (x * kChannels + channel) * kElementPitch);
      to[0] = restored<Element>(held_[i]).stored(0);
      if (kElementPitch == 4 && x + channel > 0) to[-1] = restored<Element>(held_[i]).stored(0);
    });
  }

 private:
  Vec<A::Stored, 1> held_[kEach];
};

TEMPRA_INLINE void multiply(const char* halo, const char* weights, Sums& sums) {
  constexpr int kWindowPitch = kStrideX * kChannels * kElementPitch;
  FOR_UNROLLED (int chunk = 0; chunk < kWeightChunks; chunk += 2) {
    u32 left[kTilesDown][4];
    FOR_UNROLLED (int i = 0; i < 4; ++i) {
      const u32 pair = (chunk + i / 2) * 4 + threadIdx.x % 4, y = pair / kRunPairs, x = pair % kRunPairs * 2;
      // What lies beyond the window has no weight, but might be infinite.
      const u32 mask = y >= kTapsY ? 0 : x + 1 == kRunLength ? 0xFFFF : ~0U;
      const char* from = halo + lesser<u32>(y, kTapsY - 1) * kDilationY * kLineBytes + x * kElementPitch +
                         (threadIdx.x % 32 / 4 + i % 2 * 8) * kWindowPitch;
      FOR_UNROLLED (int m = 0; m < kTilesDown; ++m)
        left[m][i] = *reinterpret_cast<const u32*>(from + m * kStrideY * kLineBytes) & mask;
    }
    multiply_loaded<Element, kWeightPitch>(left, weights + chunk * 16, sums);
  }
}
