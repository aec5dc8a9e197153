// Cumulate. With kTeam == 1 a thread walks a whole line; otherwise a block scans one, a stretch at a time.
using Element = Wide<In::Stored>;
constexpr int kEach = 8;

// The combination of the values of the threads before this one, and of all threads.
TEMPRA_INLINE Element scan_block(Element value, Element& total) {
  __shared__ Element warps[kThreads / 32];
  const Combine combine;
  Element before = Combine::identity<Element>();
  FOR_UNROLLED (int mask = 1; mask < 32; mask *= 2) {
    const Element other = shuffle_xor(value, mask);
    if (threadIdx.x & mask) before = combine(other, before);
    value = combine(value, other);
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  total = Combine::identity<Element>();
  for (int warp = 0; warp < kThreads / 32; ++warp) {
    if (warp == threadIdx.x / 32) before = combine(total, before);
    total = combine(total, warps[warp]);
  }
  return before;
}

extern "C" __global__ void __launch_bounds__(kThreads) tempra_cumulate(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Combine combine;
  const Index line = global_thread(p) / kTeam;
  if (line >= lines(p)) return;
  Element carry = Combine::identity<Element>();
  for (Index start = 0; start < length(p); start += kTeam * kEach) {
    const Place at{start + Index(threadIdx.x % kTeam * kEach), line};
    const int valid = valid_columns<kEach>(at.column, length(p));
    const auto x = fetch<In, kEach>(p, at, valid);
    Element running[kEach], total = Combine::identity<Element>();
    FOR_UNROLLED (int j = 0; j < kEach; ++j) running[j] = total = j < valid ? combine(total, x[j]) : total;
    const Element before = kTeam > 1 ? combine(carry, scan_block(total, total)) : carry;
    FOR_UNROLLED (Element& value : running) value = combine(before, value);
    store<Out>(p, at, running, valid);
    carry = combine(carry, total);
  }
}
