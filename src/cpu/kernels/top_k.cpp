#include <bit>
#include <cmath>

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {
namespace {

/// Bits that order as the numbers do, with NaN last and both zeros equal.
std::uint32_t ordered_bits(float x) {
  if (std::isnan(x)) return ~0U;
  const auto bits = std::bit_cast<std::uint32_t>(x + 0.F);
  return (bits >> 31) != 0 ? ~bits : bits | 1U << 31;
}

/// Sorts integer keys that hold a value above its position, which makes the order stable.
class TopK final : public Kernel {
 public:
  explicit TopK(const plan::Step& step)
      : x_(step.operands[0]),
        values_(step.stores[0]),
        positions_(step.stores[1]),
        around_(step.operands[0].type, step.operands[0].type.shape.size() - 1),
        k_(step.results[0].shape.back().value()),
        flip_(std::get<ir::TopK>(*step.op).largest ? ~0U : 0) {}

  std::string name() const override { return "top k"; }

  void run(const Call& call) const override {
    const Index length = around_.length;
    const auto cycles = static_cast<double>(4 * length + 100 * k_);
    call.team.split({0, around_.outer}, kBlockElements / length, cycles, [&](Range rows, Worker& worker) {
      const Index room = std::min(length, 4 * k_ + 256);
      auto* keys = worker.scratch<std::uint64_t>(Use::Products, room);
      for (Index row = rows.first; row < rows.last; ++row) {
        const float* x = x_.at(call) + row * length;
        select(x, keys, room);
        for (Index i = 0; i < k_; ++i) {
          const Index position = positions_.at<Index>(call)[row * k_ + i] =
              static_cast<std::uint32_t>(keys[i]);
          values_.at(call)[row * k_ + i] = x[position];
        }
      }
    });
  }

 private:
  /// Whenever the candidates fill their room it keeps the best, whose worst then turns most others away.
  void select(const float* x, std::uint64_t* keys, Index room) const {
    std::uint64_t bar = ~std::uint64_t{0};
    Index count = 0;
    const auto prune = [&] {
      std::nth_element(keys, keys + k_ - 1, keys + count);
      bar = keys[k_ - 1];
      count = k_;
    };
    for (Index i = 0; i < around_.length; ++i) {
      const std::uint64_t key =
          std::uint64_t{ordered_bits(x[i]) ^ flip_} << 32 | static_cast<std::uint64_t>(i);
      if (key > bar) continue;
      if (count == room) prune();
      keys[count++] = key;
    }
    prune();
    std::sort(keys, keys + k_);
  }

  Start x_, values_, positions_;
  Around around_;
  Index k_;
  std::uint32_t flip_;
};

}  // namespace

std::unique_ptr<Kernel> make_top_k(const plan::Step& step) {
  const Index length = step.operands[0].type.shape.back().value();
  if (length > std::numeric_limits<std::uint32_t>::max() || step.results[0].shape.back().value() > length)
    return nullptr;
  return std::make_unique<TopK>(step);
}

}  // namespace tempra::cpu
