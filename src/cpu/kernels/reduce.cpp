#include <cmath>

#include "cpu/kernels/kernel.h"
#include "ir/scalar.h"

namespace tempra::cpu {
namespace {

simd::Fold fold_of(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::Product: return simd::Fold::Product;
    case ir::Combine::Min: return simd::Fold::Min;
    case ir::Combine::Max: return simd::Fold::Max;
    default: return simd::Fold::Sum;
  }
}

/// Calls `f` with the function that combines two numbers.
template <class F>
void with_fold(simd::Fold fold, const F& f) {
  switch (fold) {
    case simd::Fold::Sum: return f([](auto a, auto b) { return scalar::add(a, b); });
    case simd::Fold::Product: return f([](auto a, auto b) { return scalar::mul(a, b); });
    case simd::Fold::Min: return f([](auto a, auto b) { return scalar::min(a, b); });
    case simd::Fold::Max: return f([](auto a, auto b) { return scalar::max(a, b); });
  }
}

/// Folds `rows` rows of `count` into one.
void fold_block(simd::Fold fold, float* to, const float* x, Index stride, Index rows, Index count) {
  if (stride > 1) return simd::fold_rows(fold, to, x, stride, rows, count);
  *to = simd::fold_row(fold, x, rows);
}

template <std::integral T>
void fold_block(simd::Fold fold, T* to, const T* x, Index stride, Index rows, Index count) {
  with_fold(fold, [=](auto combine) {
    for (Index j = 0; j < count; ++j) {
      T result = x[j];
      for (Index i = 1; i < rows; ++i) result = combine(result, x[i * stride + j]);
      to[j] = result;
    }
  });
}

/// Folds one run of neighbouring axes after another.
template <class T>
class Reduce final : public Kernel {
 public:
  explicit Reduce(const plan::Step& step) : x_(step.operands[0]), output_(step, Output::Fuses::Nothing) {
    const auto& op = std::get<ir::Reduce>(*step.op);
    fold_ = fold_of(op.combine);
    Dims shape = step.operands[0].type.shape;
    for (std::span<const int> axes = op.axes; !axes.empty();) {
      const std::size_t run = first_run_length(axes), first = axes[0], last = first + run;
      add_passes(product(shape, 0, first).value(), product(shape, first, last).value(),
                 product(shape, last, shape.size()).value());
      std::fill_n(shape.begin() + axes[0], run, 1);
      axes = axes.subspan(run);
    }
  }

  std::string name() const override { return "reduce"; }

  void run(const Call& call) const override {
    const T* x = x_.at<T>(call);
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      const Pass& pass = passes_[i];
      const Use use = i % 2 == 0 ? Use::Products : Use::Transformed;
      auto* to = call.team.leader().scratch<T>(use, pass.outer * pass.parts * pass.inner);
      run_pass(call, pass, x, to);
      x = to;
    }
    const Index columns = output_.columns();
    const double cycles = output_.cycles() * static_cast<double>(columns);
    call.team.split({0, output_.rows()}, kBlockElements / columns, cycles, [&](Range rows, Worker& worker) {
      output_.store(call, {rows, {0, columns}}, x + rows.first * columns, worker);
    });
  }

 private:
  /// Folds [outer, length, inner] into [outer, parts, inner].
  struct Pass {
    Index outer, length, inner, parts;
  };
  static constexpr Index kTaskElements = 4 * kBlockElements;

  /// A long axis is folded in parts, which threads can share.
  void add_passes(Index outer, Index length, Index inner) {
    if (length == 1) return;
    const Index parts = divide_up(length, std::max<Index>(kTaskElements / inner, 64));
    passes_.push_back({outer, length, inner, parts});
    add_passes(outer, parts, inner);
  }

  void run_pass(const Call& call, const Pass& pass, const T* x, T* to) const {
    const Index height = divide_up(pass.length, pass.parts), inner = pass.inner;
    const Index pieces = divide_up(inner, std::max<Index>(kTaskElements / height, 16));
    const Index each = height * divide_up(inner, pieces);
    call.team.split({0, pass.outer * pass.parts * pieces}, kTaskElements / each,
                    20 + 0.25 * static_cast<double>(each), [&](Range items, Worker&) {
                      const bool is_whole = pieces * pass.parts == 1;
                      for (Index item = items.first; item < items.last; ++item) {
                        Index result = item;
                        Range rows{item * pass.length, (item + 1) * pass.length}, columns{0, inner};
                        if (!is_whole) {
                          result = item / pieces;
                          const Index start = result / pass.parts * pass.length;
                          rows = Range{start, start + pass.length}.part(result % pass.parts, pass.parts);
                          columns = columns.part(item % pieces, pieces, 16);
                        }
                        fold_block(fold_, to + result * inner + columns.first,
                                   x + rows.first * inner + columns.first, inner, rows.size(),
                                   columns.size());
                      }
                    });
  }

  Start x_;
  Output output_;
  simd::Fold fold_;
  std::vector<Pass> passes_;
};

constexpr Index kSlabWidth = 256;

/// Calls `f(outer, columns)` on all threads for pieces of the slabs around an axis.
template <class F>
void for_each_slab(const Call& call, const Around& around, const F& f) {
  const Index pieces = divide_up(around.inner, kSlabWidth),
              each = around.length * std::min(around.inner, kSlabWidth);
  call.team.split({0, around.outer * pieces}, kBlockElements / each, 2 * static_cast<double>(each),
                  [&](Range items, Worker&) {
                    for (Index item = items.first; item < items.last; ++item) {
                      const Index first = item % pieces * kSlabWidth;
                      f(item / pieces, Range{first, std::min(first + kSlabWidth, around.inner)});
                    }
                  });
}

/// Finds the extreme with vectors, and then its first place.
class ArgReduce final : public Kernel {
 public:
  ArgReduce(const plan::Step& step, const ir::ArgReduce& op)
      : x_(step.operands[0]),
        y_(step.stores[0]),
        around_(step.operands[0].type, op.axis),
        fold_(op.largest ? simd::Fold::Max : simd::Fold::Min) {}

  std::string name() const override { return "arg reduce"; }

  void run(const Call& call) const override {
    const Index length = around_.length, inner = around_.inner;
    for_each_slab(call, around_, [&](Index outer, Range columns) {
      const float* x = x_.at(call) + outer * length * inner + columns.first;
      std::array<float, kSlabWidth> extremes;
      if (inner == 1) {
        extremes[0] = simd::fold_row(fold_, x, length);
      } else {
        simd::fold_rows(fold_, extremes.data(), x, inner, length, columns.size());
      }
      Index* y = y_.at<Index>(call) + outer * inner + columns.first;
      if (columns.size() >= 8 && length <= 1 << 24) {
        std::array<float, kSlabWidth> places;
        simd::find_in_columns(places.data(), x, inner, length, columns.size(), extremes.data());
        for (Index j = 0; j < columns.size(); ++j) y[j] = static_cast<Index>(places[j]);
        return;
      }
      for (Index j = 0; j < columns.size(); ++j) {
        Index i = 0;
        while (x[i * inner + j] != extremes[j] && !std::isnan(x[i * inner + j]) && i + 1 < length) ++i;
        y[j] = i;
      }
    });
  }

 private:
  Start x_, y_;
  Around around_;
  simd::Fold fold_;
};

/// Keeps running floats in double, as their error would otherwise grow with the length.
template <class T>
class Cumulate final : public Kernel {
 public:
  Cumulate(const plan::Step& step, const ir::Cumulate& op)
      : x_(step.operands[0]),
        y_(step.stores[0]),
        around_(step.operands[0].type, op.axis),
        sums_(op.combine == ir::Combine::Sum) {}

  std::string name() const override { return "cumulate"; }

  void run(const Call& call) const override {
    for_each_slab(call, around_, [&](Index outer, Range columns) {
      std::array<Running, kSlabWidth> running;
      std::fill_n(running.begin(), columns.size(), sums_ ? 0 : 1);
      const Index start = outer * around_.length * around_.inner + columns.first;
      const T* x = x_.at<T>(call) + start;
      T* y = y_.at<T>(call) + start;
      for (Index i = 0; i < around_.length; ++i, x += around_.inner, y += around_.inner) {
        for (Index j = 0; j < columns.size(); ++j) {
          running[j] =
              sums_ ? scalar::add(running[j], Running{x[j]}) : scalar::mul(running[j], Running{x[j]});
          y[j] = static_cast<T>(running[j]);
        }
      }
    });
  }

 private:
  using Running = std::conditional_t<std::integral<T>, T, double>;

  Start x_, y_;
  Around around_;
  bool sums_;
};

/// Integers are here for masks and positions.
template <template <class> class Typed, class... Arguments>
std::unique_ptr<Kernel> make_typed(const plan::Step& step, const Arguments&... arguments) {
  switch (step.operands[0].type.dtype) {
    case DType::F32: return std::make_unique<Typed<float>>(step, arguments...);
    case DType::I32: return std::make_unique<Typed<std::int32_t>>(step, arguments...);
    case DType::I64: return std::make_unique<Typed<std::int64_t>>(step, arguments...);
    default: return nullptr;
  }
}

}  // namespace

std::unique_ptr<Kernel> make_reduce(const plan::Step& step) { return make_typed<Reduce>(step); }

std::unique_ptr<Kernel> make_arg_reduce(const plan::Step& step) {
  return std::make_unique<ArgReduce>(step, std::get<ir::ArgReduce>(*step.op));
}

std::unique_ptr<Kernel> make_cumulate(const plan::Step& step) {
  return make_typed<Cumulate>(step, std::get<ir::Cumulate>(*step.op));
}

}  // namespace tempra::cpu
