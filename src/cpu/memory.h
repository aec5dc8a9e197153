#pragma once

#include <cstddef>
#include <memory>

#include "cpu/index.h"

namespace tempra::cpu {

/// Uninitialised memory, aligned to a cache line. A large block asks for huge pages.
class Memory {
 public:
  /// Room for `count` elements. If the memory has to grow, what it held is lost.
  template <class T>
  T* reserve(Index count) {
    const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(T);
    if (bytes > bytes_ || !data_) grow(bytes);
    return data<T>();
  }

  template <class T>
  T* data() const {
    return static_cast<T*>(data_.get());
  }

 private:
  void grow(std::size_t bytes);

  std::shared_ptr<void> data_;
  std::size_t bytes_ = 0;
};

/// The floats that fit in one core's second-level cache.
Index cache_floats();

/// Starts to fetch floats into that cache. They need not exist.
inline void prefetch(const float* first, Index count) {
  for (Index i = 0; i < count; i += 16) __builtin_prefetch(first + i, 0, 2);
}

}  // namespace tempra::cpu
