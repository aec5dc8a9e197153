// Scatter, with the same bits on every run. Phase 0 clears a list for each row, phase 1 links each update
// into its row's list, and phase 2 combines each row's updates in their order. Replace needs only the last.
constexpr bool kLastWins = kSame<Combine, Replace>;
constexpr int kLongestList = 32;

template <class T>
TEMPRA_INLINE T combine_updates(const Params& p, Index row, Index column, T value) {
  const auto apply = [&](int update) { value = Combine{}(value, T(load<Updates>(p, {column, update}))); };
  const int head = heads(p)[row];
  if (head < 0) return value;
  if (kLastWins) return apply(head), value;
  int length = 0;
  for (int i = head; i >= 0 && length <= kLongestList; i = links(p)[i]) ++length;
  if (length > kLongestList) {
    for (int i = 0; i < updates(p); ++i) {
      const i64 index = load<Indices>(p, {i});
      if (index == row || index + rows(p) == row) apply(i);
    }
    return value;
  }
  for (int done = -1; length > 0; --length) {
    int next = 0x7FFFFFFF;
    for (int i = head; i >= 0; i = links(p)[i]) next = i > done ? lesser(next, i) : next;
    apply(done = next);
  }
  return value;
}

extern "C" __global__ void __launch_bounds__(kThreads) tempra_scatter(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Index i = global_thread(p);
  if constexpr (kPhase == 0) {
    if (i < rows(p)) heads(p)[i] = -1;
  } else if constexpr (kPhase == 1) {
    if (i >= updates(p)) return;
    i64 row = load<Indices>(p, {i});
    if (!p.fault.resolve(row, rows(p))) return;
    if (kLastWins) {
      atomicMax(heads(p) + row, int(i));
    } else {
      links(p)[i] = atomicExch(heads(p) + row, int(i));
    }
  } else if (i < rows(p) * columns(p)) {
    const Place at{modulo(i, columns(p)), quotient(i, columns(p))};
    store_one<Out>(p, at, combine_updates(p, at.row, at.column, load<Data>(p, at)));
  }
}
