// Gather. Data and Indices both follow the result's elements; the index adds the way along the gathered axis.
extern "C" __global__ void __launch_bounds__(kThreads) tempra_gather(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Place at{global_thread(p) * V};
  if (at.column >= count(p)) return;
  const auto extras = fetch_extras<V>(p, at, V);
  i64 index = load<Indices>(p, at);
  const bool found = p.fault.resolve(index, length(p));
  const auto data = fetch<Data, V>(p, {at.column, 0, 0, Index(index) * pitch(p)}, found ? V : 0);
  Result values[V];
  FOR_UNROLLED (int j = 0; j < V; ++j) values[j] = data[j];
  finish(p, at, values, extras, V);
}
