#include "cuda/workbench.h"

#include <algorithm>
#include <random>

#include "core/dtype.h"

namespace tempra::cuda {
namespace {

constexpr std::int64_t kNoiseElements = 65521, kComparedElements = 1 << 16;
constexpr double kLongMicroseconds = 2000;

// Integers may be indices, so they are zero. Floats are never zeros, on which a GPU runs faster than on data.
Tensor make_noise(DType type) {
  Tensor noise(type, {kNoiseElements});
  std::minstd_rand random(1);  // every build should see the same data
  dispatch(type, [&]<class T>(T) {
    std::generate_n(static_cast<T*>(noise.data()), kNoiseElements, [&] {
      return T(is_float(type) ? std::uniform_real_distribution<float>(-1, 1)(random) : 0);
    });
  });
  return noise;
}

Tensor part_of(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  return {tensor.dtype(),
          {count},
          static_cast<std::byte*>(tensor.data()) + first * size_of(tensor.dtype()),
          tensor.device()};
}

}  // namespace

Workbench::Workbench(const Variant& variant, Queue& queue)
    : variant_(variant),
      queue_(queue),
      addresses_(variant.work->buffers.size() + variant.work->jobs.size()) {}

Tensor& Workbench::buffer(int number) {
  const auto [found, is_new] = buffers_.try_emplace(number);
  Tensor& tensor = found->second;
  if (!is_new) return tensor;
  const plan::Buffer& wanted = variant_.work->buffers[number];
  const DType type = is_coded(wanted.dtype) ? DType::U8 : wanted.dtype;
  if (!noise_.contains(type)) noise_[type] = make_noise(type);
  tensor = queue_.allocate(type, {wanted.count.value()});
  addresses_[number] = static_cast<std::byte*>(tensor.data());
  std::int64_t filled = std::min(tensor.size(), kNoiseElements);
  queue_.copy(part_of(noise_[type], 0, filled), part_of(tensor, 0, filled));
  while (filled < tensor.size()) {
    const std::int64_t more = std::min(filled, tensor.size() - filled);
    queue_.copy(part_of(tensor, 0, more), part_of(tensor, filled, more));
    filled += more;
  }
  return tensor;
}

void Workbench::prepare(Sequence& sequence, const std::vector<Task>& tasks, int repeats) {
  for (const auto& [number, loaded] : tasks) {
    const Job& job = variant_.work->jobs[number];
    for (const plan::Access* access : job.reads()) {
      const plan::Buffer::Kind kind = variant_.work->buffers[access->buffer].kind;
      if (kind != plan::Buffer::Kind::Constant && kind != plan::Buffer::Kind::Iota) buffer(access->buffer);
    }
    for (const plan::Access* access : job.writes()) buffer(access->buffer);
    const int place = static_cast<int>(variant_.work->buffers.size()) + number;
    if (Tensor& scratch = buffers_[place]; loaded->scratch_bytes != 0) {
      scratch = queue_.allocate(DType::U8, {loaded->scratch_bytes.value()});
      addresses_[place] = static_cast<std::byte*>(scratch.data());
    }
  }
  for (int repeat = 0; repeat < repeats; ++repeat) {
    for (const auto& [number, loaded] : tasks)
      sequence.add(launches_for(variant_, number, *loaded, {}, queue_));
  }
  sequence.bind(addresses_);
}

std::vector<double> Workbench::results_of(Task task) {
  Sequence sequence(queue_.context().gpu, variant_.style);
  prepare(sequence, {task}, 1);
  const Job& job = variant_.work->jobs[task.first];
  for (const plan::Access& store : job.step.stores) {
    const std::vector<const plan::Access*> reads = job.reads();
    if (std::ranges::contains(reads, store.buffer, &plan::Access::buffer)) continue;
    const Tensor& tensor = buffer(store.buffer);
    check(driver().cuMemsetD8Async(reinterpret_cast<CUdeviceptr>(tensor.data()),
                                   tensor.dtype() == DType::Bool ? 1 : 0xFF, tensor.byte_size(),
                                   queue_.stream()),
          "tuning");
  }
  sequence.enqueue(queue_.stream());
  std::vector<double> values;
  for (const plan::Access& store : job.step.stores) {
    const Tensor& tensor = buffer(store.buffer);
    const Tensor host(tensor.dtype(), {std::min(tensor.size(), kComparedElements)});
    for (const std::int64_t first : {std::int64_t{0}, tensor.size() - host.size()}) {
      queue_.copy(part_of(tensor, first, host.size()), host);
      const std::vector<double> more = to_doubles(host);
      values.append_range(more);
    }
  }
  return values;
}

// The run before each keeps the GPU busy while the host starts the timed one. Long runs vary little.
double Workbench::fastest_of(int trials, const std::function<void()>& work) {
  double fastest = INFINITY;
  for (int trial = 0; trial < trials && (trial == 0 || fastest < kLongMicroseconds); ++trial) {
    work();
    fastest = std::min(fastest, queue_.time(work) * 1000);
  }
  return fastest;
}

double Workbench::time(const std::vector<Task>& tasks) {
  constexpr int kRepeats = 6;
  Sequence sequence(queue_.context().gpu, variant_.style);
  prepare(sequence, tasks, kRepeats);
  return fastest_of(4, [&] { sequence.replay(queue_.stream(), queue_.own_stream()); }) / kRepeats;
}

double Workbench::time_all() {
  std::vector<void*> inputs, outputs;
  for (int i = 0; i < std::ssize(variant_.work->buffers); ++i) {
    const plan::Buffer& it = variant_.work->buffers[i];
    if (it.kind != plan::Buffer::Kind::Input && it.kind != plan::Buffer::Kind::Output) continue;
    std::vector<void*>& list = it.kind == plan::Buffer::Kind::Input ? inputs : outputs;
    list.resize(std::max<std::size_t>(list.size(), it.position + 1));
    list[it.position] = buffer(i).data();
  }
  Plan plan(variant_, {}, queue_);
  return fastest_of(5, [&] { plan.run(inputs, outputs), plan.run(inputs, outputs); }) / 2;
}

void Workbench::clear() {
  synchronize(queue_.stream());
  buffers_.clear();
}

}  // namespace tempra::cuda
