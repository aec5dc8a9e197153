#include <algorithm>
#include <numeric>

#include "support/layers.h"

namespace tempra::test {
namespace {

using ir::Combine;

/// Grows a pool of float values. Each rule returns a null value where it does not apply. All are continuous,
/// so that rounding cannot flip a result.
class Grower {
 public:
  explicit Grower(Case& c) : c_(c), random_(c.random) {}

  Values grow() {
    const bool open = random_.chance(0.35);
    const auto length = [&](int most) -> Dim {
      if (!open || random_.chance(0.5)) return random_.between(1, most);
      const Shape values{random_.between(2, most), 1, random_.between(1, most)};
      twins_.push_back(c_.input({c_.open(values)}).dim(0));
      return open_.emplace_back(c_.open(values));
    };
    pool_.push_back(c_.input({length(3), random_.pick<int>({1, 3, 4, 6, 8, 12, 16}), length(9), length(9)}));
    using Rule = Value (Grower::*)(Value);
    const std::vector<Rule> rules{&Grower::unary,    &Grower::binary,    &Grower::binary,  &Grower::permute,
                                  &Grower::regroup,  &Grower::regroup,   &Grower::cut,     &Grower::join,
                                  &Grower::repeat,   &Grower::reduction, &Grower::slide,   &Grower::slide,
                                  &Grower::multiply, &Grower::pick,      &Grower::shuffle, &Grower::restate,
                                  &Grower::restate};
    for (int nodes = random_.between(2, 16); nodes > 0;) {
      const Value x = random_.chance(0.7) ? pool_.back() : random_.pick(pool_);
      const Value y = (this->*random_.pick(rules))(x);
      if (!y || !is_modest(y)) continue;
      pool_.push_back(y);
      --nodes;
    }
    Values outputs{pool_.back()};
    while (random_.chance(0.5)) outputs.push_back(random_.pick(pool_));
    return outputs;
  }

 private:
  bool is_modest(Value x) const {
    Sizes largest;
    for (Symbol symbol = 0; symbol < 2 * std::ssize(open_); ++symbol) largest[symbol] = 9;
    return x.rank() >= 1 && x.rank() <= 6 && product(x.shape()).evaluate(largest) <= 30000;
  }
  int axis_of(Value x) { return random_.between(0, x.rank() - 1); }

  Value unary(Value x) {
    switch (random_.between(0, 5)) {
      case 0: return relu(x);
      case 1: return x * sigmoid(x);
      case 2: return tanh(x) * 1.5 + 0.25;
      case 3: return gelu(x);
      case 4: return x / 3;
      default: return sqrt(pow(x, 2) + 1);
    }
  }

  /// A value of x's shape, or one that broadcasts to it.
  Value partner(Value x) {
    Values alike;
    for (const Value& other : pool_) {
      const auto fits = [](const Dim& a, const Dim& b) { return a == b || a == 1; };
      if (std::ranges::equal(other.shape(), x.shape(), fits)) alike.push_back(other);
    }
    if (random_.chance(0.6)) return random_.pick(alike);
    Dims shape = x.shape();
    for (Dim& dim : shape) dim = random_.chance(0.5) ? 1 : dim;
    return is_constant(shape) && random_.chance(0.5) ? c_.weights(evaluate(shape), 3) : c_.input(shape);
  }

  /// An open length under a new name, which only a requirement equates with the old.
  Value restate(Value x) {
    Dims shape = x.shape();
    for (Dim& dim : shape) {
      const auto symbol = std::ranges::find(open_, dim);
      if (symbol != open_.end()) dim = twins_[symbol - open_.begin()];
    }
    if (shape == x.shape()) return {};
    return random_.chance(0.7) ? reshape(x, shape) : x + c_.input(shape);
  }

  Value binary(Value x) {
    const Value y = partner(x);
    switch (random_.between(0, 3)) {
      case 0: return x + y;
      case 1: return y * 0.5 - x;
      case 2: return x * tanh(y);
      default: return maximum(y, x);
    }
  }

  Value permute(Value x) {
    std::vector<int> order(x.rank());
    std::ranges::iota(order, 0);
    for (int i = 1; i < x.rank(); ++i) std::swap(order[i], order[random_.between(0, i)]);
    return transpose(x, order);
  }

  Value regroup(Value x) {
    Dims shape = x.shape();
    const int axis = axis_of(x);
    if (axis > 0 && random_.chance(0.6)) {
      shape[axis] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis - 1);
      if (random_.chance(0.7)) return reshape(x, shape);
    }
    const int at = random_.between(0, static_cast<int>(shape.size()) - 1), factor = random_.between(1, 4);
    const auto rest = exact_div(shape[at], factor);
    if (!rest) return {};
    shape[at] = *rest;
    shape.insert(shape.begin() + at + random_.between(0, 1), factor);
    return reshape(x, shape);
  }

  Value cut(Value x) {
    const int axis = axis_of(x), step = random_.pick<int>({1, 1, 2, -1, -2});
    const Dim& whole = x.dim(axis);
    const Dim skipped = whole.is_constant() ? random_.between(0, static_cast<int>(whole.value()) / 2) : 0;
    const Dim length = random_.chance(0.2) ? 1 : ceil_div(whole - skipped, std::abs(step));
    return slice(x, axis, step > 0 ? skipped : whole - 1 - skipped, length, step);
  }

  Value join(Value x) {
    const int axis = axis_of(x);
    Values parts{x};
    for (int more = random_.between(1, 2); more > 0; --more) {
      Dims border = x.shape();
      border[axis] = random_.between(1, 2);
      const Value part = random_.chance(0.3) ? broadcast_to(c_.builder.scalar(0, x.dtype()), border)
                                             : broadcast_to(partner(x), x.shape());
      parts.insert(random_.chance(0.5) ? parts.begin() : parts.end(), part);
    }
    return concat(parts, axis);
  }

  Value repeat(Value x) {
    Dims shape = x.shape();
    const int axis = axis_of(x);
    shape.insert(shape.begin() + axis, 1);
    x = reshape(x, shape);
    shape[axis] = random_.between(2, 3);
    return broadcast_to(x, shape);
  }

  Value reduction(Value x) {
    const std::vector<int> axes{axis_of(x), axis_of(x)};
    switch (random_.between(0, 4)) {
      case 0: return reduce(x, Combine::Max, axes);
      case 1: return x - mean(x, {axes[0]}) * 0.5;
      case 2: return softmax(x, axes[0]);
      case 3: return normalize(x, axes, 0.1F, random_.chance(0.5));
      default: return cumulate(x, Combine::Sum, axes[0]) * 0.25;
    }
  }

  Value slide(Value x) {
    if (x.rank() != 4 || !x.dim(1).is_constant() || x.dim(1).value() > 48) return {};
    const Taps taps{random_.pick<int>({1, 1, 2, 3, 3, 5}), random_.pick<int>({1, 1, 2}),
                    random_.pick<int>({1, 1, 1, 2})};
    if (random_.chance(0.2))
      return pool_layer(x, random_.pick<Combine>({Combine::Max, Combine::Sum}), {3, taps.stride});
    const std::int64_t channels = x.dim(1).value();
    const std::int64_t groups = random_.pick<std::int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
    return conv_layer(c_, x, random_.chance(0.5) ? channels : groups * random_.between(1, 5), taps, groups);
  }

  Value multiply(Value x) {
    if (x.rank() < 2) return {};
    if (x.dim(-1).is_constant() && random_.chance(0.6)) return linear(c_, x, random_.between(1, 20));
    const Value y = broadcast_to(partner(x), x.shape());
    const Value scores = matmul(tanh(x), move_axis(tanh(y), -1, -2)) * 0.25;
    return !is_modest(scores) || random_.chance(0.5) ? scores : matmul(softmax(scores, -1), y);
  }

  Value pick(Value x) {
    const int axis = axis_of(x);
    if (random_.chance(0.3)) return gather(x, c_.builder.dim(random_.between(-1, 0)), axis);
    return gather(x, c_.indices(Dims(random_.between(0, 2), random_.between(1, 3)), x.dim(axis)), axis);
  }

  Value shuffle(Value x) {
    if (x.rank() != 4 || !x.dim(1).is_constant() || x.dim(1).value() % 4 != 0) return {};
    return random_.chance(0.5) ? pixel_shuffle(x, 2) : channel_shuffle(x, 2);
  }

  Case& c_;
  Random& random_;
  Values pool_;
  Dims open_, twins_;
};

}  // namespace

Values random_graph(Case& c) {
  c.scale = 1;
  return Grower(c).grow();
}

}  // namespace tempra::test
