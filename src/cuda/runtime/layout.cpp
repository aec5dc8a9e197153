#include "cuda/runtime/layout.h"

#include <algorithm>
#include <set>

#include "plan/arena.h"

namespace tempra::cuda {

Layout::Layout(const Work& work, const Sizes& sizes, const std::vector<std::size_t>& scratch_bytes)
    : jobs_(work.jobs.size()) {
  const auto buffers = static_cast<int>(work.buffers.size());
  for (int i = 0; i < buffers; ++i) {
    const plan::Buffer& buffer = work.buffers[i];
    regions_.push_back({i});
    regions_.back().in_arena = buffer.kind == plan::Buffer::Kind::Temporary;
    if (regions_.back().in_arena)
      regions_.back().bytes = buffer.count.evaluate(sizes) * size_of(buffer.dtype);
  }
  for (int j = 0; j < std::ssize(work.jobs); ++j) {
    for (const plan::Access* access : work.jobs[j].reads()) regions_[access->buffer].readers.push_back(j);
    for (const plan::Access* access : work.jobs[j].writes()) regions_[access->buffer].writers.push_back(j);
    if (scratch_bytes[j] > 0) regions_.push_back({buffers + j, 0, scratch_bytes[j], {j}, {}, true});
  }
  std::vector<bool> follows(jobs_);  // the job before it
  for (const Region& region : regions_) {
    for (const int reader : region.readers) {
      if (std::ranges::binary_search(region.writers, reader - 1)) follows[reader] = true;
    }
  }
  std::erase_if(regions_, [](const Region& region) { return region.writers.empty(); });

  std::vector<plan::Lifetime> lifetimes;
  for (const Region& region : regions_) {
    // Reusing memory orders jobs that could have run side by side, so small buffers are held a little longer.
    constexpr std::size_t kSmall = 512 << 10;
    const int last = std::max(region.writers.back(), region.readers.empty() ? 0 : region.readers.back());
    const int held = std::min<int>(last + 12, std::ssize(follows) - 1);
    const bool branches = std::find(follows.begin() + last + 1, follows.begin() + held + 1, false) !=
                          follows.begin() + held + 1;
    lifetimes.push_back(
        {region.bytes, region.writers.front(), branches && region.bytes <= kSmall ? held : last});
  }
  const plan::Arena arena = plan::plan_arena(lifetimes);
  arena_bytes_ = arena.bytes;
  for (std::size_t i = 0; i < regions_.size(); ++i) regions_[i].offset = arena.offsets[i];
}

void Layout::place(std::byte* arena, std::vector<std::byte*>& addresses) const {
  for (const Region& region : regions_) {
    if (region.in_arena) addresses[region.buffer] = arena + region.offset;
  }
}

std::vector<std::vector<int>> Layout::dependencies() const {
  std::vector<std::set<int, std::greater<>>> before(jobs_);
  const auto order = [&](const std::vector<int>& first, const std::vector<int>& second) {
    for (const int a : first) {
      for (const int b : second) {
        if (a < b) before[b].insert(a);
      }
    }
  };
  for (const Region& region : regions_) {
    order(region.writers, region.readers);
    for (const Region& other : regions_) {
      if (&other == &region || other.offset >= region.offset + region.bytes ||
          region.offset >= other.offset + other.bytes)
        continue;
      order(region.readers, other.writers);
      order(region.writers, other.writers);
    }
  }
  std::vector<std::vector<int>> direct(jobs_);
  std::vector<std::vector<std::uint64_t>> implied(jobs_, std::vector<std::uint64_t>(jobs_ / 64 + 1));
  for (std::size_t j = 0; j < jobs_; ++j) {
    for (const int earlier : before[j]) {
      if ((implied[j][earlier / 64] >> earlier % 64 & 1) != 0) continue;
      direct[j].push_back(earlier);
      std::ranges::transform(implied[j], implied[earlier], implied[j].begin(), std::bit_or{});
    }
    implied[j][j / 64] |= std::uint64_t{1} << j % 64;
  }
  return direct;
}

}  // namespace tempra::cuda
