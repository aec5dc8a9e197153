#pragma once

#include <array>
#include <map>
#include <mutex>

#include "cuda/runtime/driver.h"
#include "plan/backend.h"

namespace tempra::cuda {

/// The names of the layers that can report a bad index, by the code that they report.
class FaultNames {
 public:
  int code_for(const std::string& layer);
  std::string layer_for(int code) const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, int> codes_;
};

class Queue final : public plan::Queue {
 public:
  Queue(const Context& context, const FaultNames& names);
  ~Queue() override;

  Tensor allocate(DType type, Shape shape) override;
  void copy(const Tensor& from, const Tensor& to) override;
  void synchronize() override;
  void set_stream(void* stream) override;
  void wait_for(void* stream) override;
  void with_stream(const std::function<void(void*)>& work) override;
  double time(const std::function<void()>& work) override;

  // The rest is for plans, and needs the context to be current.
  const Context& context() const { return context_; }
  CUstream stream() const { return stream_; }
  /// A stream that only this queue captures on.
  CUstream own_stream() const { return own_stream_.get(); }
  /// Whether the caller is capturing a graph on the current stream.
  bool is_captured() const;
  int* fault() const { return reinterpret_cast<int*>(fault_.get()); }
  /// Throws if a kernel that has ended met a bad index.
  void report_fault();
  /// The memory that all plans of this queue share. It moves when it grows.
  std::byte* arena(std::size_t bytes);
  /// Notes that a graph of the caller's now holds the arena's address.
  void pin_arena() { arena_pinned_ = true; }

 private:
  class Pool;
  struct Staging {
    PinnedMemory memory;
    Owned<CUevent> free;
  };

  void order(CUstream first, CUstream second);
  Staging& staging(std::size_t number);
  void upload(std::byte* to, const std::byte* from, std::size_t bytes);
  void download(std::byte* to, const std::byte* from, std::size_t bytes);

  const Context& context_;
  const FaultNames& names_;
  Owned<CUstream> own_stream_;
  CUstream stream_ = nullptr;
  Owned<CUevent> ordering_, start_, end_;
  PinnedMemory fault_;
  std::array<std::unique_ptr<Staging>, 2> staging_;
  std::shared_ptr<Pool> pool_;
  DeviceMemory arena_;
  std::size_t arena_bytes_ = 0;
  bool arena_pinned_ = false;
  std::vector<DeviceMemory> pinned_arenas_;
};

}  // namespace tempra::cuda
