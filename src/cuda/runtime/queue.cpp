#include "cuda/runtime/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/dtype.h"

namespace tempra::cuda {
namespace {

constexpr std::size_t kStagingBytes = 1 << 20;

// Sizes that differ by less than an eighth share a class.
std::size_t size_class(std::size_t bytes) {
  const std::size_t unit = std::max<std::size_t>(std::bit_floor(bytes) / 8, 512);
  return (bytes / unit + 1) * unit;
}

}  // namespace

int FaultNames::code_for(const std::string& layer) {
  const std::lock_guard lock(mutex_);
  return codes_.try_emplace(layer, static_cast<int>(codes_.size()) + 1).first->second;
}

std::string FaultNames::layer_for(int code) const {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find_if(codes_, [&](const auto& entry) { return entry.second == code; });
  return found == codes_.end() ? "" : found->first;
}

// Memory that tensors have given back. Reusing it needs no wait, since the queue's work runs in order.
// What a caller's CUDA graph has captured is written at each replay, so it serves only captures from then on.
class Queue::Pool {
 public:
  DeviceMemory take(std::size_t bytes, bool captured) {
    const std::lock_guard lock(mutex_);
    if (auto found = captured ? captured_.extract(bytes) : Blocks::node_type())
      return std::move(found.mapped());
    if (auto found = free_.extract(bytes)) {
      free_bytes_ -= bytes;
      return std::move(found.mapped());
    }
    if (free_bytes_ > std::max<std::size_t>(64 << 20, 4 * bytes)) free_.clear(), free_bytes_ = 0;
    return allocate_device(bytes);
  }

  void give_back(DeviceMemory memory, std::size_t bytes, bool captured) {
    const std::lock_guard lock(mutex_);
    (captured ? captured_ : free_).emplace(bytes, std::move(memory));
    if (!captured) free_bytes_ += bytes;
  }

 private:
  using Blocks = std::multimap<std::size_t, DeviceMemory>;

  std::mutex mutex_;
  Blocks free_, captured_;
  std::size_t free_bytes_ = 0;
};

Queue::Queue(const Context& context, const FaultNames& names)
    : context_(context), names_(names), pool_(std::make_shared<Pool>()) {
  const Current current(context_.handle);
  own_stream_ = make_stream();
  stream_ = own_stream_.get();
  ordering_ = make_event();
  start_ = make_event(true);
  end_ = make_event(true);
  fault_ = allocate_pinned(sizeof(int));
  *fault() = 0;
}

// Freeing device and pinned memory waits for the work that uses it.
Queue::~Queue() = default;

bool Queue::is_captured() const { return stream_ != own_stream_.get() && is_capturing(stream_); }

Tensor Queue::allocate(DType type, Shape shape) {
  struct Lease {
    std::weak_ptr<Pool> pool;
    DeviceMemory memory;
    std::size_t bytes;
    bool captured;
    ~Lease() {
      if (const std::shared_ptr<Pool> alive = pool.lock(); alive && memory)
        alive->give_back(std::move(memory), bytes, captured);
    }
  };
  const Current current(context_.handle);
  const std::size_t bytes = size_class(element_count(shape) * size_of(type));
  const bool captured = is_captured();
  const std::shared_ptr<Lease> lease(new Lease{pool_, pool_->take(bytes, captured), bytes, captured});
  return {type, std::move(shape), lease->memory.get(), Device::cuda(context_.index), lease};
}

Queue::Staging& Queue::staging(std::size_t number) {
  std::unique_ptr<Staging>& it = staging_[number % staging_.size()];
  if (!it) it = std::make_unique<Staging>(Staging{allocate_pinned(kStagingBytes), make_event()});
  check(driver().cuEventSynchronize(it->free.get()), "running the model");
  return *it;
}

// While one piece crosses the bus, the host copies the next.
void Queue::upload(std::byte* to, const std::byte* from, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const Staging& through = staging(done / kStagingBytes);
    const std::size_t piece = std::min(kStagingBytes, bytes - done);
    std::memcpy(through.memory.get(), from + done, piece);
    copy_async(to + done, through.memory.get(), piece, stream_);
    check(driver().cuEventRecord(through.free.get(), stream_), "copying");
  }
}

void Queue::download(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t pieces = (bytes + kStagingBytes - 1) / kStagingBytes;
  const auto length = [&](std::size_t piece) {
    return std::min(kStagingBytes, bytes - piece * kStagingBytes);
  };
  for (std::size_t piece = 0; piece <= pieces; ++piece) {
    if (piece < pieces) {
      const Staging& through = staging(piece);
      copy_async(through.memory.get(), from + piece * kStagingBytes, length(piece), stream_);
      check(driver().cuEventRecord(through.free.get(), stream_), "copying");
    }
    if (piece > 0)
      std::memcpy(to + (piece - 1) * kStagingBytes, staging(piece - 1).memory.get(), length(piece - 1));
  }
  report_fault();
}

void Queue::copy(const Tensor& from, const Tensor& to) {
  ensure(from.byte_size() == to.byte_size(), "a copy is between tensors of different sizes");
  const Current current(context_.handle);
  auto* target = static_cast<std::byte*>(to.data());
  const auto* source = static_cast<const std::byte*>(from.data());
  if (from.device().is_cpu() && to.device().is_cpu()) {
    std::copy_n(source, to.byte_size(), target);
  } else if (from.device().is_cpu()) {
    upload(target, source, to.byte_size());
  } else if (to.device().is_cpu()) {
    download(target, source, to.byte_size());
  } else {
    copy_async(target, source, to.byte_size(), stream_);
  }
}

void Queue::synchronize() {
  const Current current(context_.handle);
  cuda::synchronize(stream_);
  report_fault();
}

void Queue::report_fault() {
  volatile int* flag = fault();
  if (*flag == 0) return;
  cuda::synchronize(stream_);  // so that no other thread of that kernel sets it again
  const int code = *flag;
  *flag = 0;
  fail("node \"{}\": an index is out of range", names_.layer_for(code));
}

// A capture records no wait for outside work: whoever starts one has synchronised.
void Queue::order(CUstream first, CUstream second) {
  if (first == second) return;
  const Current current(context_.handle);
  if (is_capturing(second) || is_capturing(first)) return;
  check(driver().cuEventRecord(ordering_.get(), first), "ordering streams");
  check(driver().cuStreamWaitEvent(second, ordering_.get(), 0), "ordering streams");
}

void Queue::set_stream(void* stream) {
  order(stream_, static_cast<CUstream>(stream));
  stream_ = static_cast<CUstream>(stream);
}

void Queue::wait_for(void* stream) { order(static_cast<CUstream>(stream), stream_); }

void Queue::with_stream(const std::function<void(void*)>& work) {
  const Current current(context_.handle);
  work(stream_);
}

double Queue::time(const std::function<void()>& work) {
  const Current current(context_.handle);
  check(driver().cuEventRecord(start_.get(), stream_), "timing");
  work();
  check(driver().cuEventRecord(end_.get(), stream_), "timing");
  check(driver().cuEventSynchronize(end_.get()), "running the model");
  float milliseconds = 0;
  check(driver().cuEventElapsedTime(&milliseconds, start_.get(), end_.get()), "timing");
  return milliseconds;
}

std::byte* Queue::arena(std::size_t bytes) {
  if (bytes <= arena_bytes_) return arena_.get();
  cuda::synchronize(stream_);
  if (std::exchange(arena_pinned_, false)) pinned_arenas_.push_back(std::move(arena_));
  arena_.reset();
  arena_bytes_ = 0;
  arena_ = allocate_device(size_class(bytes));
  arena_bytes_ = size_class(bytes);
  return arena_.get();
}

}  // namespace tempra::cuda
