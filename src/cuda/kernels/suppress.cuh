// Greedy suppression. A block takes one problem, 32 candidates at a time: a warp tests one candidate against
// all that are kept and against the other 31, and then the 32 are settled in order.
static_assert(kThreads == 32 * 32);
using Real = Wide<Boxes::Stored>;
using Box = Vec<Real, 4>;

TEMPRA_INLINE bool overlaps(const Box& a, const Box& b, Real threshold) {
  const Real height = lesser(a[2], b[2]) - greater(a[0], b[0]),
             width = lesser(a[3], b[3]) - greater(a[1], b[1]);
  if (!(height > 0 && width > 0)) return false;
  // Each product is rounded on its own, so that a ratio that equals the threshold comes out as it does on a
  // CPU.
  const auto area = [](Real y, Real x) {
    return sizeof(Real) == 4 ? Real(__fmul_rn(y, x)) : Real(__dmul_rn(y, x));
  };
  const Real common = area(height, width);
  return common / (area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - common) > threshold;
}

extern "C" __global__ void __launch_bounds__(kThreads) tempra_suppress(const __grid_constant__ Params p) {
  __shared__ u32 rivals[32];
  __shared__ bool beaten[32];
  begin_kernel(p.eager);
  await_inputs();
  const Index problem = blockIdx.x;
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  const i64 candidates = lesser<i64>(load<Candidates>(p, {problem}), count(p)), limit = load<Limit>(p, {});
  const Real threshold = load<Threshold>(p, {});
  const auto box_at = [&](Index i) {
    return Box::from(fetch<Boxes, 4>(p, {0, i, problem}, i < candidates ? 4 : 0));
  };
  Box* kept = static_cast<Box*>(winners(p)) + problem * count(p);

  Index start = 0;
  for (i64 total = 0; start < candidates && total < limit; start += 32) {
    const Box mine = box_at(start + warp), other = box_at(start + lane);
    bool hit = false;
    for (Index i = lane; i < total; i += 32) hit |= overlaps(kept[i], mine, threshold);
    hit = __any_sync(~0U, hit);
    const u32 near = __ballot_sync(~0U, overlaps(other, mine, threshold));
    if (lane == 0) rivals[warp] = near, beaten[warp] = hit || start + warp >= candidates;
    __syncthreads();
    u32 chosen = 0;
    for (int i = 0; i < 32; ++i) {
      if (!beaten[i] && (rivals[i] & chosen) == 0 && total + __popc(chosen) < limit) chosen |= 1U << i;
    }
    if (warp == 0 && start + lane < count(p)) {
      const bool stays = chosen >> lane & 1;
      if (stays) kept[total + __popc(chosen & ((1U << lane) - 1))] = other;
      store_one<Out>(p, {start + lane, problem}, stays);
    }
    total += __popc(chosen);
    __syncthreads();
  }
  for (Index i = start + threadIdx.x; i < count(p); i += kThreads) store_one<Out>(p, {i, problem}, false);
}
