#include <cmath>

#include "cpu/kernels/kernel.h"

// The variance is taken about the mean, in a second pass, so that a large mean costs no accuracy.
namespace tempra::cpu {
namespace {

/// Over the last axes, as in layer normalisation.
class NormalizeRows final : public Kernel {
 public:
  NormalizeRows(const plan::Step& step, ir::Normalize op)
      : x_(step.operands[0]), output_(step, Output::Fuses::Nothing), op_(std::move(op)) {}

  std::string name() const override { return "normalize"; }

  void run(const Call& call) const override {
    const Index length = output_.columns();
    const double cycles = 60 + (0.5 + output_.cycles()) * static_cast<double>(length);
    call.team.split({0, output_.rows()}, kBlockElements / length, cycles, [&](Range rows, Worker& worker) {
      const float* x = x_.at(call) + rows.first * length;
      auto* moments = worker.scratch<Moments>(Use::Products, rows.size());
      for (Index i = 0; i < rows.size(); ++i) moments[i] = measure(x + i * length, length);
      for (Index first = 0; first < length; first += kBlockElements) {
        const Range columns{first, std::min(first + kBlockElements, length)};
        output_.produce(call, {rows, columns}, worker, [&](const simd::Destination& to) {
          for (Index i = 0; i < rows.size(); ++i) {
            simd::standardize(to.data + i * to.stride, x + i * length + first, columns.size(),
                              moments[i].mean, moments[i].scale);
          }
        });
      }
    });
  }

 private:
  struct Moments {
    float mean, scale;
  };

  Moments measure(const float* x, Index length) const {
    const auto count = static_cast<float>(length);
    const float mean = op_.center ? simd::fold_row(simd::Fold::Sum, x, length) / count : 0;
    return {mean, 1 / std::sqrt(simd::squares(x, length, mean) / count + op_.epsilon)};
  }

  Start x_;
  Output output_;
  ir::Normalize op_;
};

/// Over the rows of each image, and over groups of neighbouring columns: instance and group normalisation of
/// a channels-last tensor.
class NormalizeColumns final : public Kernel {
 public:
  NormalizeColumns(const plan::Step& step, ir::Normalize op, Index height, Index group)
      : x_(step.operands[0]),
        output_(step, Output::Fuses::Nothing),
        op_(std::move(op)),
        height_(height),
        group_(group),
        width_(output_.columns()),
        images_(output_.rows() / height),
        parts_(divide_up(height, std::max<Index>(4 * kBlockElements / width_, 16))) {}

  std::string name() const override { return "normalize"; }

  void run(const Call& call) const override {
    const Index statistics = images_ * width_;
    float* means = call.team.leader().scratch<float>(Use::Transformed, 2 * statistics);
    float* scales = means + statistics;
    std::fill_n(means, statistics, 0.F);
    if (op_.center) {
      average(call, means, [&](float* to, const float* x, Index rows, Index) {
        simd::fold_rows(simd::Fold::Sum, to, x, width_, rows, width_);
      });
    }
    average(call, scales, [&](float* to, const float* x, Index rows, Index image) {
      simd::column_squares(to, x, width_, rows, width_, means + image * width_);
    });
    for (float& scale : std::span(scales, statistics)) scale = 1 / std::sqrt(scale + op_.epsilon);

    const double cycles = 10 + (0.3 + output_.cycles()) * static_cast<double>(width_);
    call.team.split({0, output_.rows()}, kBlockElements / width_, cycles, [&](Range rows, Worker& worker) {
      output_.produce(call, {rows, {0, width_}}, worker, [&](const simd::Destination& to) {
        for (Index row = rows.first; row < rows.last; ++row) {
          const Index first = images_ == 1 ? 0 : row / height_ * width_;
          simd::standardize_columns(to.data + (row - rows.first) * to.stride, x_.at(call) + row * width_,
                                    width_, means + first, scales + first);
        }
      });
    });
  }

 private:
  /// Gives each column its group's average of what `sum(to, x, rows, image)` adds up.
  template <class F>
  void average(const Call& call, float* to, const F& sum) const {
    auto* sums = call.team.leader().scratch<float>(Use::Products, images_ * parts_ * width_);
    call.team.run(
        images_ * parts_, 0.2 * static_cast<double>(output_.rows() * width_), [&](Index task, Worker&) {
          const Index image = task / parts_;
          const Range rows = Range{image * height_, (image + 1) * height_}.part(task % parts_, parts_);
          sum(sums + task * width_, x_.at(call) + rows.first * width_, rows.size(), image);
        });
    for (Index image = 0; image < images_; ++image, to += width_) {
      simd::fold_rows(simd::Fold::Sum, to, sums + image * parts_ * width_, width_, parts_, width_);
      for (float* group = to; group < to + width_; group += group_) {
        const float total = group_ == 1 ? *group : simd::fold_row(simd::Fold::Sum, group, group_);
        std::fill_n(group, group_, total / static_cast<float>(height_ * group_));
      }
    }
  }

  Start x_;
  Output output_;
  ir::Normalize op_;
  Index height_, group_, width_, images_, parts_;
};

}  // namespace

std::unique_ptr<Kernel> make_normalize(const plan::Step& step) {
  const auto& op = std::get<ir::Normalize>(*step.op);
  const Dims& shape = step.results[0].shape;
  const std::size_t run = first_run_length(op.axes), rest = op.axes.size() - run;
  if (run == 0 || (rest > 0 && op.axes[run] + rest != shape.size())) return nullptr;
  if (op.axes[0] + run == shape.size()) return std::make_unique<NormalizeRows>(step, op);
  return std::make_unique<NormalizeColumns>(step, op, product(shape, op.axes[0], op.axes[0] + run).value(),
                                            product(shape, shape.size() - rest, shape.size()).value());
}

}  // namespace tempra::cpu
