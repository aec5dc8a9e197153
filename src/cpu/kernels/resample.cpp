#include "core/dtype.h"
#include "cpu/kernels/kernel.h"

namespace tempra::cpu {
namespace {

/// Linear or cubic interpolation along a line of single elements.
template <int kTaps>
void resample_plane(float* y, const float* x, const Index* positions, const float* weights, Index count) {
  for (Index i = 0; i < count; ++i, positions += kTaps, weights += kTaps) {
    float sum = weights[0] * x[positions[0]];
#pragma GCC unroll 4
    for (int t = 1; t < kTaps; ++t) sum += weights[t] * x[positions[t]];
    y[i] = sum;
  }
}

/// A line is what lies from the last resampled axis inwards. For each line of the result, the earlier axes
/// blend some lines of the input into one, and the last axis then reads that.
class Resample final : public Kernel {
 public:
  Resample(const plan::Step& step, const ir::Resample& op)
      : x_(step.operands[0]),
        y_(step.stores[0]),
        in_(step.operands[0].type, op.axes.back()),
        out_(step.results[0], op.axes.back()) {
    for (int axis = 0; axis <= op.axes.back(); ++axis) {
      const Around from(step.operands[0].type, axis);
      Side side{from.length, step.results[0].shape[axis].value(), from.inner};
      if (const auto found = std::ranges::find(op.axes, axis); found != op.axes.end()) {
        const plan::Access* tables = &step.operands[1 + 2 * (found - op.axes.begin())];
        side.positions.emplace(tables[0]);
        side.weights.emplace(tables[1]);
        side.taps = tables[0].type.shape[1].value();
      }
      if (axis < op.axes.back()) terms_ *= side.taps;
      sides_.push_back(side);
    }
  }

  std::string name() const override { return "resample"; }

  void run(const Call& call) const override {
    for (const Side& side : sides_) {
      if (!side.positions) continue;
      const auto is_inside = [&](Index position) { return position >= 0 && position < side.input; };
      const std::span positions(side.positions->at<Index>(call), side.output * side.taps);
      ensure(std::ranges::all_of(positions, is_inside), "Resample reads out of range");
    }
    const Index length = out_.length * out_.inner;
    const double cycles = static_cast<double>(sides_.back().taps * (length + 8 * out_.length)) / 4;
    call.team.split({0, out_.outer}, 2 * kBlockElements / length, cycles, [&](Range lines, Worker& worker) {
      for (Index line = lines.first; line < lines.last; ++line) {
        resample_line(call, blend_lines(call, line, worker), y_.at(call) + line * length, worker);
      }
    });
  }

 private:
  struct Side {
    Index input, output, stride, taps = 1;
    std::optional<Start> positions, weights;
  };

  const float* blend_lines(const Call& call, Index line, Worker& worker) const {
    auto* offsets = worker.scratch<Index>(Use::Lines, terms_);
    auto* weights = worker.scratch<float>(Use::Products, terms_);
    offsets[0] = 0, weights[0] = 1;
    Index found = 1;
    for (auto side = std::next(sides_.rbegin()); side != sides_.rend(); found *= side++->taps) {
      const Index place = line % side->output;
      line /= side->output;
      for (Index tap = side->taps; tap-- > 0;) {
        const Index entry = place * side->taps + tap;
        const Index source = side->positions ? side->positions->at<Index>(call)[entry] : place;
        const float weight = side->weights ? side->weights->at(call)[entry] : 1;
        for (Index i = 0; i < found; ++i) {
          offsets[tap * found + i] = offsets[i] + source * side->stride;
          weights[tap * found + i] = weights[i] * weight;
        }
      }
    }
    if (terms_ == 1 && weights[0] == 1) return x_.at(call) + offsets[0];
    auto* blended = worker.scratch<float>(Use::Patch, in_.length * in_.inner);
    simd::blend(blended, x_.at(call), offsets, weights, terms_, in_.length * in_.inner);
    return blended;
  }

  void resample_line(const Call& call, const float* x, float* y, Worker& worker) const {
    const Index taps = sides_.back().taps, inner = out_.inner;
    const Index* positions = sides_.back().positions->at<Index>(call);
    const float* weights = sides_.back().weights->at(call);
    if (inner == 1 && taps == 2) return resample_plane<2>(y, x, positions, weights, out_.length);
    if (inner == 1 && taps == 4) return resample_plane<4>(y, x, positions, weights, out_.length);
    auto* offsets = worker.scratch<Index>(Use::Offsets, taps);
    for (Index i = 0; i < out_.length; ++i, positions += taps, weights += taps, y += inner) {
      if (inner >= 4) {
        for (Index t = 0; t < taps; ++t) offsets[t] = positions[t] * inner;
        simd::blend(y, x, offsets, weights, taps, inner);
        continue;
      }
      for (Index c = 0; c < inner; ++c) {
        float sum = 0;
        for (Index t = 0; t < taps; ++t) sum += weights[t] * x[positions[t] * inner + c];
        y[c] = sum;
      }
    }
  }

  Start x_, y_;
  Around in_, out_;
  std::vector<Side> sides_;
  Index terms_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> make_resample(const plan::Step& step) {
  const auto& op = std::get<ir::Resample>(*step.op);
  for (std::size_t i = 2; i < step.operands.size(); i += 2) {
    if (step.operands[i].type.dtype != DType::F32) return nullptr;
  }
  return op.axes.empty() ? nullptr : std::make_unique<Resample>(step, op);
}

}  // namespace tempra::cpu
