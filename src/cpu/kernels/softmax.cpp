#include "cpu/kernels/kernel.h"

namespace tempra::cpu {
namespace {

class Softmax final : public Kernel {
 public:
  explicit Softmax(const plan::Step& step)
      : x_(step.operands[0]),
        output_(step, Output::Fuses::Nothing),
        log_(std::get<ir::Softmax>(*step.op).log) {}

  std::string name() const override { return "softmax"; }

  void run(const Call& call) const override {
    const Index length = output_.columns();
    const double cycles =
        (length <= kShortRow ? 0 : 60) + (2 + output_.cycles()) * static_cast<double>(length);
    call.team.split({0, output_.rows()}, kBlockElements / length, cycles, [&](Range rows, Worker& worker) {
      output_.produce(call, {rows, {0, length}}, worker, [&](const simd::Destination& to) {
        const float* x = x_.at(call) + rows.first * length;
        if (log_) {
          for (Index i = 0; i < rows.size(); ++i)
            simd::log_softmax(to.data + i * to.stride, x + i * length, length);
        } else if (length <= kShortRow) {
          run_short_rows(x, rows.size(), to, worker);
        } else {
          simd::softmax({x, length, rows.size(), length}, to);
        }
      });
    });
  }

 private:
  static constexpr Index kShortRow = 12;

  /// Rows that would not fill vectors are turned into columns.
  void run_short_rows(const float* x, Index rows, const simd::Destination& to, Worker& worker) const {
    const Index length = output_.columns();
    auto* columns = worker.scratch<float>(Use::Patch, length * rows);
    simd::copy({columns, rows, 1}, {const_cast<float*>(x), 1, length}, length, rows, sizeof(float));
    simd::column_softmax(columns, length, rows);
    simd::copy({to.data, 1, to.stride}, {columns, rows, 1}, length, rows, sizeof(float));
  }

  Start x_;
  Output output_;
  bool log_;
};

}  // namespace

std::unique_ptr<Kernel> make_softmax(const plan::Step& step) { return std::make_unique<Softmax>(step); }

}  // namespace tempra::cpu
