#include <cstring>

#include "core/error.h"
#include "cpu/kernels/kernel.h"
#include "cpu/scalar_loops.h"

namespace tempra::cpu {
namespace {

[[gnu::noinline]] Index from_the_end(Index index, Index length) {
  if (index < -length || index >= 0)
    fail("the index {} is out of range for an axis of length {}", index, length);
  return index + length;
}

Index checked(Index index, Index length) {
  if (static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(length)) [[likely]]
    return index;
  return from_the_end(index, length);
}

/// Calls `f(bytes)`. Common sizes are constants, so that their copies become single moves.
template <class F>
void with_size(Index bytes, const F& f) {
  switch (bytes) {
    case 1: return f(std::integral_constant<Index, 1>());
    case 4: return f(std::integral_constant<Index, 4>());
    case 8: return f(std::integral_constant<Index, 8>());
    case 16: return f(std::integral_constant<Index, 16>());
    default: return f(bytes);
  }
}

/// What both kernels know: `count` indices pick rows of `bytes` from each of `outer` tables.
class Indexing : public Kernel {
 protected:
  Indexing(const plan::Step& step, int axis)
      : data_(step.operands[0]),
        indices_(step.operands[1]),
        result_(step.stores[0]),
        around_(step.operands[0].type, axis),
        count_(product(step.operands[1].type.shape).value()),
        bytes_(around_.inner * static_cast<Index>(size_of(step.results[0].dtype))) {}

  Start data_, indices_, result_;
  Around around_;
  Index count_, bytes_;
};

class Gather final : public Indexing {
 public:
  explicit Gather(const plan::Step& step) : Indexing(step, std::get<ir::Gather>(*step.op).axis) {}

  std::string name() const override { return "gather"; }

  void run(const Call& call) const override {
    const double cycles = 2 + static_cast<double>(bytes_) / 12;
    call.team.split(
        {0, around_.outer * count_}, 8 * kBlockElements / bytes_, cycles, [&](Range rows, Worker&) {
          for (Index outer = rows.first / count_; outer * count_ < rows.last; ++outer) {
            const Index start = outer * count_;
            const Range some{std::max<Index>(rows.first - start, 0), std::min(rows.last - start, count_)};
            with_size(bytes_, [&](auto bytes) {
              pick(result_.at<std::byte>(call) + start * bytes,
                   data_.at<std::byte>(call) + outer * around_.length * bytes, around_.length,
                   indices_.at<Index>(call), some, bytes);
            });
          }
        });
  }

 private:
  /// Takes everything by value, since the compiler would read anything else again after each copy.
  template <class Size>
  static void pick(std::byte* to, const std::byte* table, Index length, const Index* indices, Range some,
                   Size bytes) {
#pragma GCC unroll 4
    for (Index i = some.first; i < some.last; ++i) {
      std::memcpy(to + i * bytes, table + checked(indices[i], length) * bytes, bytes);
    }
  }
};

class Scatter final : public Indexing {
 public:
  explicit Scatter(const plan::Step& step) : Indexing(step, 0), updates_(step.operands[2]) {
    using enum ir::Combine;
    const ir::Combine combine = std::get<ir::Scatter>(*step.op).combine;
    if (combine == Replace) return;
    combine_ = scalar_loop(combine == Sum       ? ir::Opcode::Add
                           : combine == Product ? ir::Opcode::Mul
                           : combine == Min     ? ir::Opcode::Min
                                                : ir::Opcode::Max,
                           step.results[0].dtype);
  }

  std::string name() const override { return "scatter"; }

  void run(const Call& call) const override {
    auto* rows = result_.at<std::byte>(call);
    call.team.split({0, around_.length * bytes_}, 16 * kBlockElements, 0.08, [&](Range part, Worker&) {
      std::memcpy(rows + part.first, data_.at<std::byte>(call) + part.first, part.size());
    });
    auto* combined = call.team.leader().scratch<std::byte>(Use::Result, combine_ != nullptr ? bytes_ : 0);
    const Index* indices = indices_.at<Index>(call);
    with_size(bytes_, [&](auto bytes) {
      const std::byte* update = updates_.at<std::byte>(call);
      for (Index i = 0; i < count_; ++i, update += bytes_) {
        std::byte* row = rows + checked(indices[i], around_.length) * bytes_;
        if (combine_ != nullptr)
          combine_(combined, std::array<const void*, 2>{row, update}.data(), around_.inner);
        std::memcpy(row, combine_ != nullptr ? combined : update, bytes);
      }
    });
  }

 private:
  Start updates_;
  simd::Loop combine_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_gather(const plan::Step& step) { return std::make_unique<Gather>(step); }
std::unique_ptr<Kernel> make_scatter(const plan::Step& step) { return std::make_unique<Scatter>(step); }

}  // namespace tempra::cpu
