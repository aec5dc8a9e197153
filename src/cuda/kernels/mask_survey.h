// What a survey of an attention mask says of each square of it. The host compiler and NVRTC both read this.
#pragma once

namespace tempra::cuda::survey {

constexpr int kSide = 64;

// A mask has a bit for each element, which is set unless it is masked, and these bits for each square.
// A square without any of these bits may hold anything.
constexpr unsigned kZero = 1;
// All its keys are masked.
constexpr unsigned kMasked = 2;
// Each of its queries has a key that is not, so for them a masked key has no weight.
constexpr unsigned kAnchors = 4;
// What is not masked is zero.
constexpr unsigned kBinary = 8;

}  // namespace tempra::cuda::survey
