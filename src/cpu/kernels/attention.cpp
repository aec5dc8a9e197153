#include "cpu/kernels/panels.h"

namespace tempra::cpu {
namespace {

/// The matrices of an operand, one for each head.
class Heads {
 public:
  Heads(const plan::Access& access, bool transposed) : first_(Grid::of(access)) {
    const std::size_t rank = access.view.shape.size();
    heads_ = Axes(access.view, 0, rank - 2);
    first_.rows = Axes(access.view, rank - 2, rank - 1);
    length_ = first_.rows.inner();
    width_ = first_.columns.is_contiguous() ? first_.columns.count() : 0;
    if (transposed) std::swap(first_.rows, first_.columns);
  }

  Index count() const { return heads_.count(); }
  Grid operator[](Index head) const {
    Grid grid = first_;
    grid.offset += heads_.offset(head);
    return grid;
  }
  Panels panels() const { return {1, first_.rows.count(), first_.columns.count()}; }

  /// Fetches a row of a head, if it has that many. Rows are short and far apart, so the hardware would not.
  void fetch(const Call& call, Index head, Index row) const {
    if (row < length_.length) prefetch(first_.at(call) + heads_.offset(head) + row * length_.stride, width_);
  }

 private:
  Grid first_;
  Axes heads_;
  Axis length_;
  Index width_;
};

/// A task packs one head's keys and values, and takes a few queries at a time through both products, so the
/// scores never leave the cache.
class Attention final : public Kernel {
 public:
  explicit Attention(const plan::Step& step)
      : q_(step.operands[0], false),
        k_(step.operands[1], true),
        v_(step.operands[2], false),
        keys_(k_.panels()),
        values_(v_.panels()),
        output_(step, Output::Fuses::All),
        scale_(std::get<ir::Attention>(*step.op).scale),
        queries_(q_[0].rows.count()),
        length_(keys_.columns()),
        pitch_(round_up(length_, 16) + 16),
        query_rows_(spaced(kQueries, q_[0].rows.inner().stride)),
        query_depth_(spaced(keys_.depth(), q_[0].columns.inner().stride)),
        score_rows_(spaced(kQueries, pitch_)),
        score_depth_(spaced(length_)) {
    if (step.operands.size() > 3) bias_.emplace(step.operands[3], false);
  }

  std::string name() const override { return "attention"; }

  void run(const Call& call) const override {
    const Index heads = q_.count(), threads = call.team.size();
    const Index wanted = heads % threads == 0 ? 1 : divide_up(4 * threads, heads);
    const Index parts = std::min(wanted, divide_up(queries_, kQueries));
    const double cycles = static_cast<double>(heads * (queries_ + 8) * (keys_.size() + values_.size())) / 16;
    call.team.run(heads * parts, cycles, [&](Index task, Worker& worker) {
      const Index head = task / parts;
      auto* keys = worker.scratch<float>(Use::Packed, keys_.size() + values_.size());
      const Call alone{call.buffers, Team(worker)};
      keys_.pack(alone, k_[head], keys);
      values_.pack(alone, v_[head], keys + keys_.size());
      const Range queries = Range{0, queries_}.part(task % parts, parts, 6);
      const Index blocks = divide_up(queries.size(), kQueries);
      for (Index i = 0; i < blocks; ++i) attend(alone, head, queries.part(i, blocks, 6), keys);
    });
  }

 private:
  static constexpr Index kQueries = 24;

  void attend(const Call& call, Index head, Range queries, const float* keys) const {
    Worker& worker = call.team.leader();
    auto* scores = worker.scratch<float>(Use::Products, 2 * kQueries * pitch_);
    keys_.multiply(
        {q_[head].at(call, queries.first), query_rows_.data(), query_depth_.data(), nullptr, queries.size()},
        keys, {scores, pitch_});
    // This thread most likely takes the next head next.
    for (Index query = queries.first; query < queries.last && head + 1 < q_.count(); ++query) {
      for (const Heads* operand : {&q_, &k_, &v_}) operand->fetch(call, head + 1, query);
    }
    simd::Scores rows{scores, pitch_, queries.size(), length_, scale_};
    if (const Grid bias = bias_ ? (*bias_)[head] : Grid(); bias_ && bias.columns.is_contiguous()) {
      rows.bias = bias.at(call, queries.first);
      rows.bias_stride = bias.rows.inner().stride;
    } else if (bias_) {
      float* copy = scores + kQueries * pitch_;
      bias.read(call, {queries, {0, length_}}, copy, pitch_);
      rows.bias = copy;
      rows.bias_stride = pitch_;
    }
    simd::softmax(rows, {scores, pitch_});
    const Block block{{head * queries_ + queries.first, head * queries_ + queries.last},
                      {0, output_.columns()}};
    output_.produce(call, block, worker, [&](const simd::Destination& to) {
      values_.multiply({scores, score_rows_.data(), score_depth_.data(), nullptr, queries.size()},
                       keys + keys_.size(), to);
    });
  }

  Heads q_, k_, v_;
  std::optional<Heads> bias_;
  Panels keys_, values_;
  Output output_;
  float scale_;
  Index queries_, length_, pitch_;
  std::vector<Index> query_rows_, query_depth_, score_rows_, score_depth_;
};

}  // namespace

std::unique_ptr<Kernel> make_attention(const plan::Step& step) { return std::make_unique<Attention>(step); }

}  // namespace tempra::cpu
