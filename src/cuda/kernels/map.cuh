// An epilogue on its own: element-wise code and copies. A thread takes V of count(p) elements.
extern "C" __global__ void __launch_bounds__(kThreads) tempra_map(const __grid_constant__ Params p) {
  begin_kernel(p.eager);
  await_inputs();
  const Place at{global_thread(p) * V};
  if (at.column >= count(p)) return;
  const int valid = valid_columns<V>(at.column, count(p));
  const Result none[V] = {};
  finish(p, at, none, fetch_extras<V>(p, at, valid), valid);
}
