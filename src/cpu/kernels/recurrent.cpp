#include "cpu/kernels/panels.h"

namespace tempra::cpu {
namespace {

constexpr std::size_t kFirstWeight = 2;

/// Each stage's [G, H, H] as one matrix [H, G x H].
std::vector<Weights> describe_weights(const plan::Step& step) {
  std::vector<Weights> all;
  for (const plan::Access& access : std::span(step.operands).subspan(kFirstWeight)) {
    Grid source = Grid::of(access);
    std::swap(source.rows, source.columns);
    all.emplace_back(Panels(1, source.rows.count(), source.columns.count()), source);
  }
  return all;
}

class Recurrent final : public Kernel {
 public:
  Recurrent(const plan::Step& step, const std::vector<Weights>& weights)
      : x_(step.operands[0]), initial_(step.operands[1]), history_(step.stores[0]), final_(step.stores[1]) {
    const Shape x = shape_of(step.operands[0].type);
    steps_ = x[0], batch_ = x[1], slices_ = x[2], width_ = x[3];
    states_ = step.operands[1].type.shape[0].value();
    const auto& op = std::get<ir::Recurrent>(*step.op);
    for (std::size_t i = 0; i < op.stages.size(); ++i) {
      const Index gates = weights[i].panels().columns() / width_;
      stages_.push_back({weights[i], Interpreter(op.stages[i].update, slices_ + gates + states_),
                         op.stages[i].source, gates});
    }
    row_offsets_ = spaced(batch_, width_);
    depth_offsets_ = spaced(width_);
  }

  std::string name() const override { return "recurrent"; }

  void run(const Call& call) const override {
    std::vector<Memory> scratch(stages_.size());
    std::vector<const float*> weights;
    for (std::size_t i = 0; i < stages_.size(); ++i)
      weights.push_back(stages_[i].weights.packed(call, scratch[i]));

    const Index state = batch_ * width_, all = states_ * state;
    float* now = call.team.leader().scratch<float>(Use::Transformed, 2 * all);
    float* next = now + all;
    std::copy_n(initial_.at(call), all, now);
    for (Index t = 0; t < steps_; ++t) {
      for (std::size_t i = 0; i < stages_.size(); ++i) {
        advance(call, {stages_[i], weights[i], x_.at(call) + t * slices_ * state, now, next, t % 2 == 1});
        std::swap(now, next);
      }
      std::copy_n(now, state, history_.at(call) + t * state);
    }
    std::copy_n(now, all, final_.at(call));
  }

 private:
  struct Stage {
    Weights weights;
    Interpreter update;
    Index source, gates;
  };

  /// One stage of one step.
  struct Turn {
    const Stage& stage;
    const float* weights;
    float *x, *now, *next;
    bool backwards;
    float* products = nullptr;
  };

  /// Each thread keeps to its own panels, which then stay in its cache from one step to the next. If they do
  /// not quite fit, going through them back and forth still finds most there. Where gates are whole panels,
  /// it takes the same units of each, and updates those too.
  void advance(const Call& call, Turn turn) const {
    const Panels& panels = turn.stage.weights.panels();
    turn.products = call.team.leader().scratch<float>(Use::Products, batch_ * panels.columns());
    const simd::Product rows{turn.now + turn.stage.source * batch_ * width_, row_offsets_.data(),
                             depth_offsets_.data(), nullptr, batch_};
    const bool by_units = width_ % panels.width() == 0 && width_ / panels.width() >= call.team.size();
    const Index gates = by_units ? turn.stage.gates : 1, each = panels.count() / gates;
    const double cycles =
        static_cast<double>(gates * width_ * panels.width() * std::max<Index>(batch_, 4)) / 16;
    call.team.split({0, each}, each, cycles, [&](Range some, Worker& worker) {
      // A piece is one panel, or for a single row those of 64 columns.
      const bool is_row = by_units && batch_ == 1;
      const Index most = is_row ? divide_up(64, panels.width()) : 1, pieces = divide_up(some.size(), most);
      for (Index i = 0; i < gates * pieces; ++i) {
        const Index place = turn.backwards ? gates * pieces - 1 - i : i;
        const Range piece = some.part(place % pieces, pieces, most);
        const Index first = place / pieces * each + piece.first;
        if (is_row) {
          simd::multiply_row(rows.a, width_, turn.weights + panels.offset(0, first), piece.size(),
                             {turn.products + first * panels.width()});
        } else {
          panels.multiply(rows, turn.weights, {turn.products, panels.columns()}, first);
        }
      }
      if (by_units)
        update(turn, {{0, batch_}, {some.first * panels.width(), some.last * panels.width()}}, worker);
    });
    if (by_units) return;
    call.team.split({0, batch_}, batch_, turn.stage.update.cycles() * static_cast<double>(width_),
                    [&](Range some, Worker& worker) { update(turn, {some, {0, width_}}, worker); });
  }

  void update(const Turn& turn, const Block& block, Worker& worker) const {
    const Stage& stage = turn.stage;
    const Interpreter::Slots slots = stage.update.slots(worker);
    for (Index b = block.rows.first; b < block.rows.last; ++b) {
      for (Index h = block.columns.first; h < block.columns.last; h += Interpreter::kChunk) {
        std::size_t input = 0;
        for (Index i = 0; i < slices_; ++i) slots.input(input++) = turn.x + (b * slices_ + i) * width_ + h;
        for (Index i = 0; i < stage.gates; ++i)
          slots.input(input++) = turn.products + (b * stage.gates + i) * width_ + h;
        for (Index i = 0; i < states_; ++i) {
          slots.input(input++) = turn.now + (i * batch_ + b) * width_ + h;
          slots.output(i) = turn.next + (i * batch_ + b) * width_ + h;
        }
        stage.update.run(slots, std::min(Interpreter::kChunk, block.columns.last - h));
      }
    }
  }

  Start x_, initial_, history_, final_;
  Index steps_, batch_, slices_, width_, states_;
  std::vector<Stage> stages_;
  std::vector<Index> row_offsets_, depth_offsets_;
};

}  // namespace

Recipe prepare_recurrent(const plan::Step& step, const Setup& setup) {
  const auto is_known = [&](const plan::Access& access) { return is_fixed(access, setup.schedule); };
  if (!std::all_of(step.operands.begin() + kFirstWeight, step.operands.end(), is_known)) {
    return {
        [](const plan::Step& sized) { return std::make_unique<Recurrent>(sized, describe_weights(sized)); }};
  }
  std::vector<Weights> weights = describe_weights(step);
  for (Weights& stage : weights) stage.fix(setup.call);
  return {[=](const plan::Step& sized) { return std::make_unique<Recurrent>(sized, weights); }, kFirstWeight};
}

}  // namespace tempra::cpu
