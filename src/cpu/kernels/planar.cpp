#include "cpu/kernels/panels.h"
#include "cpu/kernels/windows.h"

namespace tempra::cpu {
namespace {

/// A depthwise convolution that reads and writes channels-first, and so needs no change of layout. The
/// vectors lie along the lines and the sweep goes down them, over a copy of the plane with zeros at either
/// side.
class Planar final : public Kernel {
 public:
  explicit Planar(const plan::Step& step)
      : windows_(step, std::get<ir::Conv>(*step.op).sliding),
        down_(windows_.sides()[0]),
        along_(windows_.last()),
        weights_(Grid::of(step.operands[1], 3)),
        output_(step, Output::Fuses::All, Output::Rows::Planes),
        lanes_(simd::machine().lanes),
        span_(along_.output + (along_.taps - 1) * along_.dilation),
        pitch_(round_up(span_, 16)),
        parts_(divide_up(down_.output, std::max<Index>(kBlockElements / along_.output, 12))),
        offsets_(spaced(along_.taps, along_.dilation)),
        weight_offsets_(spaced(along_.taps, lanes_)) {}

  std::string name() const override { return "planar depthwise"; }

  void run(const Call& call) const override {
    const double cycles =
        static_cast<double>(output_.rows() * output_.columns()) *
        (static_cast<double>(down_.taps * along_.taps) / static_cast<double>(lanes_) + output_.cycles());
    call.team.run(output_.rows() * parts_, cycles, [&](Index task, Worker& worker) {
      run_lines(call, task / parts_, Range{0, down_.output}.part(task % parts_, parts_), worker);
    });
  }

 private:
  /// Copies those of the input lines from `first` on that are `inside`.
  const float* pad(const float* plane, Index first, Range inside, Worker& worker) const {
    auto* patch = worker.scratch<float>(Use::Patch, inside.last * pitch_);
    float* lines = patch + inside.first * pitch_;
    const Index left = along_.pad, width = std::min(along_.input, span_ - left);
    simd::clear(lines, pitch_, inside.size(), left);
    simd::clear(lines + left + width, pitch_, inside.size(), span_ - left - width);
    simd::copy({lines + left, pitch_, 1},
               {const_cast<float*>(plane) + (first + inside.first) * down_.input_stride, down_.input_stride,
                along_.input_stride},
               inside.size(), width, sizeof(float));
    return patch;
  }

  void run_lines(const Call& call, Index plane, Range lines, Worker& worker) const {
    const Index channel = plane % windows_.channels(), taps = down_.taps * along_.taps;
    const float* input = windows_.input(call) + plane / windows_.channels() * windows_.image_stride() +
                         channel * windows_.channel_stride();
    Range inside = down_.steps_inside(lines.first);
    inside.last = std::min(inside.last, (lines.size() - 1) * down_.stride + down_.taps);
    const float* patch = pad(input, down_.source(lines.first, 0), inside, worker);

    // Each weight, and then the bias, fills a vector.
    auto* weights = worker.scratch<float>(Use::Packed, (taps + 1) * lanes_);
    for (Index i = 0; i < taps; ++i)
      std::fill_n(weights + i * lanes_, lanes_, *weights_.at(call, channel, i));
    const Block block{{plane, plane + 1}, {lines.first * along_.output, lines.last * along_.output}};
    output_.produce(call, block, worker, [&](simd::Destination to) {
      if (to.bias != nullptr) to.bias = std::fill_n(weights + taps * lanes_, lanes_, *to.bias) - lanes_;
      to.stride = to.residual_stride = along_.output;
      simd::sweep({patch, weights, offsets_.data(), weight_offsets_.data(), along_.taps, down_.taps,
                   down_.stride, pitch_, along_.taps * lanes_, lines.size(), along_.output, inside, true},
                  to);
    });
  }

  Windows windows_;
  Windows::Side down_, along_;
  Grid weights_;
  Output output_;
  Index lanes_, span_, pitch_, parts_;
  std::vector<Index> offsets_, weight_offsets_;
};

}  // namespace

bool suits_planar(const plan::Step& step) {
  const auto* op = std::get_if<ir::Conv>(&*step.op);
  if (op == nullptr || !(is_depthwise(step) || has_one_channel(step)) || op->sliding.taps.size() != 2)
    return false;
  const auto& [taps, strides, dilations, pads] = op->sliding;
  const Dims& shape = step.results[0].shape;
  const auto factors = [&](const plan::Access& access) {
    return access.view.factored({shape[0], shape[1] * shape[2], shape[3]});
  };
  const auto is_planar = [&](const plan::Access& store) {
    return factors(store) && (*factors(store))[1].is_dense();
  };
  const auto is_small = [&](int axis) {
    return pads[axis].lower_bound() >= 0 && pads[axis].upper_bound() < taps[axis];
  };
  return (step.operands[0].view.strides[2] == 1 || has_one_channel(step)) &&
         simd::can_sweep(taps[0], strides[0]) && dilations[0] == 1 && strides[1] == 1 && taps[1] > 1 &&
         is_small(0) && is_small(1) && shape[2].lower_bound() >= 16 &&
         std::ranges::all_of(step.stores, is_planar) &&
         std::ranges::all_of(step.extras,
                             [&](const plan::Access& extra) { return factors(extra).has_value(); });
}

std::unique_ptr<Kernel> make_planar(const plan::Step& step) { return std::make_unique<Planar>(step); }

}  // namespace tempra::cpu
