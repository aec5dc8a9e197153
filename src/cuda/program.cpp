#include "cuda/program.h"

#include <algorithm>
#include <utility>

#include "core/error.h"
#include "core/trace.h"
#include "plan/layers.h"

namespace tempra::cuda {
namespace {

bool writes_anything(const Job& job, const Sizes& sizes) {
  return std::ranges::any_of(job.step.stores, [&](const plan::Access& store) {
    return std::ranges::all_of(store.view.shape, [&](const Dim& dim) { return dim.evaluate(sizes) > 0; });
  });
}

std::vector<const Loaded*> choose(const Variant& variant, const Sizes& sizes) {
  std::vector<const Loaded*> chosen;
  for (const std::vector<Variant::Option>& options : variant.options) {
    chosen.push_back(std::ranges::min_element(options, {}, [&](const Variant::Option& option) {
                       return option.cost(sizes);
                     })->loaded.get());
  }
  return chosen;
}

std::vector<std::size_t> scratch_for(const std::vector<const Loaded*>& chosen, const Sizes& sizes) {
  std::vector<std::size_t> bytes;
  for (const Loaded* loaded : chosen) bytes.push_back(loaded->scratch_bytes.evaluate(sizes));
  return bytes;
}

// Of a large tensor the cache holds the end at which the last job left it, so the next job starts there.
std::vector<bool> which_go_backwards(const Work& work, const Sizes& sizes) {
  constexpr std::size_t kLarge = 2 << 20;
  std::vector<bool> jobs, left_at_end(work.buffers.size());
  for (const Job& job : work.jobs) {
    const std::vector<const plan::Access*> reads = job.reads();
    std::size_t largest = kLarge;
    bool backwards = false;
    for (const plan::Access* read : reads) {
      const plan::Buffer& buffer = work.buffers[read->buffer];
      const std::size_t bytes = buffer.count.evaluate(sizes) * size_of(buffer.dtype);
      if (buffer.kind == plan::Buffer::Kind::Temporary && bytes > largest)
        largest = bytes, backwards = left_at_end[read->buffer];
    }
    for (const plan::Access* read : reads) left_at_end[read->buffer] = !backwards;
    for (const plan::Access* store : job.writes()) left_at_end[store->buffer] = !backwards;
    jobs.push_back(backwards);
  }
  return jobs;
}

}  // namespace

std::vector<Launch> launches_for(const Variant& variant, int job, const Loaded& loaded, const Sizes& sizes,
                                 const Queue& queue) {
  const Work& work = *variant.work;
  std::vector<Launch> launches;
  if (!writes_anything(work.jobs[job], sizes)) return launches;
  for (const Loaded::Part& part : loaded.parts) {
    launches.emplace_back(part, work, sizes, static_cast<int>(work.buffers.size()) + job, queue.fault(),
                          variant.fault_codes[job]);
    if (launches.back().is_empty()) launches.pop_back();
  }
  return launches;
}

Plan::Plan(const Variant& variant, Sizes sizes, Queue& queue)
    : variant_(variant),
      sizes_(std::move(sizes)),
      queue_(queue),
      chosen_(choose(variant, sizes_)),
      layout_(*variant.work, sizes_, scratch_for(chosen_, sizes_)),
      sequence_(queue.context().gpu, variant.style),
      addresses_(variant.work->buffers.size() + chosen_.size()) {
  const std::vector<std::vector<int>> after =
      variant.style.branches ? layout_.dependencies() : std::vector<std::vector<int>>{};
  const std::vector<bool> backwards = which_go_backwards(*variant.work, sizes_);
  for (int job = 0; job < std::ssize(chosen_); ++job) {
    std::vector<Launch> launches = launches_for(variant, job, *chosen_[job], sizes_, queue);
    if (backwards[job]) std::ranges::for_each(launches, &Launch::make_backwards);
    sequence_.add(std::move(launches), after.empty() ? std::nullopt : std::optional(after[job]));
  }

  for (int i = 0; i < std::ssize(variant.work->buffers); ++i) {
    const plan::Buffer& buffer = variant.work->buffers[i];
    const bool is_output = buffer.kind == plan::Buffer::Kind::Output;
    if (is_output || buffer.kind == plan::Buffer::Kind::Input) {
      edges_.push_back(
          {i, buffer.position, is_output, buffer.count.evaluate(sizes_) * size_of(buffer.dtype)});
    }
  }
}

std::vector<Plan::Detour> Plan::bind(std::span<void* const> inputs, std::span<void* const> outputs) {
  queue_.report_fault();
  std::vector<Detour> detours;
  if (std::byte* arena = queue_.arena(layout_.arena_bytes()); arena != arena_) {
    layout_.place(arena_ = arena, addresses_);
    bound_ = false;
  }
  for (const Edge& edge : edges_) {
    void* address = (edge.is_output ? outputs : inputs)[edge.position];
    if (reinterpret_cast<std::uintptr_t>(address) % 16 != 0) {
      detours.push_back({queue_.allocate(DType::U8, {static_cast<std::int64_t>(edge.bytes)}),
                         edge.is_output ? address : nullptr});
      if (!edge.is_output) copy_async(detours.back().aligned.data(), address, edge.bytes, queue_.stream());
      address = detours.back().aligned.data();
    }
    if (std::exchange(addresses_[edge.buffer], static_cast<std::byte*>(address)) != address) bound_ = false;
  }
  if (!bound_) sequence_.bind(addresses_);
  bound_ = true;
  return detours;
}

void Plan::finish(const std::vector<Detour>& detours) {
  for (const Detour& detour : detours) {
    if (detour.output != nullptr)
      copy_async(detour.output, detour.aligned.data(), detour.aligned.byte_size(), queue_.stream());
  }
}

void Plan::run(std::span<void* const> inputs, std::span<void* const> outputs) {
  const Current current(queue_.context().handle);
  const std::vector<Detour> detours = bind(inputs, outputs);
  if (queue_.is_captured()) {
    if (!detours.empty()) fail("tensors must be aligned to 16 bytes while a CUDA graph is captured");
    queue_.pin_arena();
    sequence_.capture(queue_.stream());
  } else if (!std::exchange(has_run_, true) || sequence_.size() <= 1) {
    sequence_.enqueue(queue_.stream());  // sizes that come only once are not worth a graph
  } else {
    sequence_.replay(queue_.stream(), queue_.own_stream());
  }
  finish(detours);
}

// Events around one kernel would cost more than many kernels take, so each is timed as a graph of repeats.
std::vector<plan::Layer> Plan::profile(std::span<void* const> inputs, std::span<void* const> outputs) {
  constexpr int kRepeats = 10;
  const Current current(queue_.context().handle);
  const std::vector<Detour> detours = bind(inputs, outputs);
  const plan::Schedule buffers{variant_.work->buffers};
  std::vector<plan::Layer> layers;
  for (int i = 0; i < std::ssize(chosen_); ++i) {
    const Job& job = variant_.work->jobs[i];
    const std::vector<Launch> launches = launches_for(variant_, i, *chosen_[i], sizes_, queue_);
    if (launches.empty()) continue;
    const TraceRange range(name_of(job.step));
    Sequence repeats(queue_.context().gpu, variant_.style);
    for (int repeat = 0; repeat < kRepeats; ++repeat) repeats.add(launches);
    repeats.bind(addresses_);
    const auto replay = [&] { repeats.replay(queue_.stream(), queue_.own_stream()); };
    replay();
    // Every tensor that the job touches, as one step's.
    plan::Step whole{.op = job.step.op, .results = job.step.results};
    for (const plan::Access* access : job.reads()) whole.operands.push_back(*access);
    for (const plan::Access* access : job.writes()) whole.stores.push_back(*access);
    double flops = flops_of(job.step, sizes_);
    for (const auto* other : {&job.partner, &job.prologue}) flops += *other ? flops_of(**other, sizes_) : 0;
    layers.push_back({name_of(job.step), chosen_[i]->label, flops, bytes_of(whole, buffers, sizes_),
                      queue_.time(replay) / kRepeats});
    plan::add_tensors(layers.back(), whole, buffers.buffers, sizes_);
  }
  finish(detours);
  return layers;
}

std::unique_ptr<plan::Plan> Program::plan(const Sizes& sizes, plan::Queue& queue) const {
  const auto suits = [&](const Variant& variant) {
    return !variant.sizes || std::ranges::includes(sizes, *variant.sizes);
  };
  const auto found = std::ranges::find_if(variants_, suits);
  ensure(found != variants_.end(), "no kernels were compiled for these sizes");
  return std::make_unique<Plan>(*found, sizes, dynamic_cast<Queue&>(queue));
}

}  // namespace tempra::cuda
