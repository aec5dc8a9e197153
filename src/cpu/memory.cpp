#include "cpu/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.h"

namespace tempra::cpu {

void Memory::grow(std::size_t bytes) {
  constexpr std::size_t kLine = 64, kHugePage = 2 << 20;
  data_.reset();
  void* data = nullptr;
  if (posix_memalign(&data, bytes >= kHugePage ? kHugePage : kLine, std::max(bytes, kLine)) != 0) {
    fail("out of memory: cannot allocate {} MB for the model at this size", bytes >> 20);
  }
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(data, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  data_.reset(data, std::free);
  bytes_ = bytes;
}

Index cache_floats() {
  static const Index bytes = [] {
    Index reported = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return reported > 0 ? std::clamp<Index>(reported, 256 << 10, 2 << 20) : 512 << 10;
  }();
  return bytes / static_cast<Index>(sizeof(float));
}

}  // namespace tempra::cpu
