#include "cpu/queue.h"

#include <chrono>
#include <cstring>

#include "core/error.h"

namespace tempra::cpu {

void Queue::copy(const Tensor& from, const Tensor& to) {
  ensure(from.byte_size() == to.byte_size(), "a copy between tensors of different sizes");
  if (from.size() > 0) std::memmove(to.data(), from.data(), from.byte_size());
}

double Queue::time(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace tempra::cpu
