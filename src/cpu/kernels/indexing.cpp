#include <cstring>

#include "core/error.h"
#include "cpu/kernels/kernel.h"
#include "cpu/scalar_loops.h"

namespace tempra::cpu {
namespace {

Index checked(Index index, Index length) {
  if (index < -length || index >= length)
    fail("the index {} is out of range for an axis of length {}", index, length);
  return index < 0 ? index + length : index;
}

/// Calls `f` with a function that copies `bytes` bytes. Common sizes become single moves.
template <class F>
void with_copier(Index bytes, const F& f) {
  switch (bytes) {
    case 1: return f([](void* to, const void* from) { std::memcpy(to, from, 1); });
    case 4: return f([](void* to, const void* from) { std::memcpy(to, from, 4); });
    case 8: return f([](void* to, const void* from) { std::memcpy(to, from, 8); });
    case 16: return f([](void* to, const void* from) { std::memcpy(to, from, 16); });
    default: return f([bytes](void* to, const void* from) { std::memcpy(to, from, bytes); });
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
    const Index length = around_.length, bytes = bytes_;
    const Index* indices = indices_.at<Index>(call);
    const double cycles = 2 + static_cast<double>(bytes) / 12;
    call.team.split(
        {0, around_.outer * count_}, 8 * kBlockElements / bytes, cycles, [&](Range rows, Worker&) {
          with_copier(bytes, [&](auto copy) {
            std::byte* to = result_.at<std::byte>(call) + rows.first * bytes;
            for (Index outer = rows.first / count_; outer * count_ < rows.last; ++outer) {
              const std::byte* table = data_.at<std::byte>(call) + outer * length * bytes;
              const Index last = std::min(rows.last - outer * count_, count_);
              for (Index i = std::max<Index>(rows.first - outer * count_, 0); i < last; ++i, to += bytes) {
                copy(to, table + checked(indices[i], length) * bytes);
              }
            }
          });
        });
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
    with_copier(bytes_, [&](auto copy) {
      const std::byte* update = updates_.at<std::byte>(call);
      for (Index i = 0; i < count_; ++i, update += bytes_) {
        std::byte* row = rows + checked(indices[i], around_.length) * bytes_;
        if (combine_ != nullptr)
          combine_(combined, std::array<const void*, 2>{row, update}.data(), around_.inner);
        copy(row, combine_ != nullptr ? combined : update);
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
