#include <algorithm>
#include <array>
#include <cctype>
#include <functional>

#include "lower/formulas.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

using Activation = std::function<Value(Value)>;

struct ActivationKind {
  std::string_view name;
  Value (*apply)(Value x, float alpha, float beta);
  /// The defaults of the parameters that it takes.
  std::optional<float> alpha, beta;
};

constexpr std::array<ActivationKind, 11> kActivations{{
    {"relu", [](Value x, float, float) { return maximum(x, 0); }},
    {"tanh", [](Value x, float, float) { return tanh(x); }},
    {"sigmoid", [](Value x, float, float) { return sigmoid(x); }},
    {"softsign", [](Value x, float, float) { return formulas::softsign(x); }},
    {"softplus", [](Value x, float, float) { return formulas::softplus(x); }},
    {"leakyrelu", [](Value x, float alpha, float) { return formulas::leaky_relu(x, alpha); }, 0.01F},
    {"thresholdedrelu", [](Value x, float alpha, float) { return formulas::thresholded_relu(x, alpha); }, 1},
    {"elu", [](Value x, float alpha, float) { return formulas::elu(x, alpha); }, 1},
    {"affine", [](Value x, float alpha, float beta) { return alpha * x + beta; }, 1, 0},
    {"scaledtanh", [](Value x, float alpha, float beta) { return alpha * tanh(beta * x); }, 1, 1},
    {"hardsigmoid", formulas::hard_sigmoid, 0.2F, 0.5F},
}};

/// The activations of all directions, in turn. Each takes the next alpha and beta, if it has such parameters.
std::vector<Activation> read_activations(Node& n, const std::vector<std::string>& defaults, int directions) {
  std::vector<std::string> names =
      n.has_attr("activations") ? n.attr<std::vector<std::string>>("activations") : defaults;
  if (names.size() == defaults.size()) {
    for (std::size_t i = 0; i < defaults.size(); ++i) names.push_back(std::string(names[i]));
  }
  if (names.size() < defaults.size() * directions) fail("activations has too few elements");
  const auto next = [&](std::string_view list, std::size_t& used, std::optional<float> fallback) {
    if (!fallback || !n.has_attr(list) || used == n.attr<std::vector<float>>(list).size())
      return fallback.value_or(0);
    return n.attr<std::vector<float>>(list)[used++];
  };
  std::vector<Activation> activations;
  std::size_t alphas = 0, betas = 0;
  for (std::string name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* kind = std::ranges::find(kActivations, name, &ActivationKind::name);
    if (kind == kActivations.end()) fail("there is no activation \"{}\"", name);
    const float alpha = next("activation_alpha", alphas, kind->alpha),
                beta = next("activation_beta", betas, kind->beta);
    activations.emplace_back([=](Value x) { return kind->apply(x, alpha, beta); });
  }
  return activations;
}

/// What a cell's scalar function sees: its slices of the input, the recurrent products, and its states.
struct Step {
  Values x, products, states;
};

/// One direction of a recurrent layer. A cell adds its slices and stages, and `run` makes the primitive.
class Direction {
 public:
  Direction(Node& n, int index, int directions, int gates, std::vector<Activation> activations)
      : n_(n),
        index_(index),
        directions_(directions),
        gates_(gates),
        activations_(std::move(activations)),
        x_(time_major(n.input(0, 3))),
        hidden_(n.fixed(n.input(2, 3).dim(2))) {}

  /// The gates from `first` on of the recurrent weights.
  Value weights(int first, int count) const {
    return slice(parameter(2, gates_, {hidden_}), 0, first, count);
  }
  /// The input bias, for 0, or the recurrent one, for 1: [gates, H].
  Value bias(int which) const {
    if (!n_.has_input(3)) return full(n_.builder(), {gates_, hidden_}, 0, x_.dtype());
    return slice(parameter(3, 2 * gates_, {}), 0, which * gates_, gates_);
  }
  /// This direction's part of input `i`, as [rows, H, rest...].
  Value parameter(std::size_t i, int rows, const Dims& rest) const {
    const Value all =
        with_shape(n_.input(i), joined({{directions_, rows * hidden_}, rest}), fmt::format("input {}", i));
    return reshape(take(all, 0, index_), joined({{rows, hidden_}, rest}));
  }

  /// Adds one slice a gate: the product of the input and its weights, for all time steps at once.
  void project(Value bias) {
    const Dim depth = n_.input(1, 3).dim(2);
    const Value w = transpose(reshape(parameter(1, gates_, {depth}), {gates_ * hidden_, depth}), {1, 0});
    add_slices(reshape(matmul(x_, w) + flatten(bias), {x_.dim(0), x_.dim(1), gates_, hidden_}));
  }
  /// Adds slices that broadcast to [T, B, count, H].
  void add_slices(Value values) {
    slices_.push_back(broadcast_to(values, {x_.dim(0), x_.dim(1), values.dim(-2), hidden_}));
  }
  /// Adds a state that starts as input `i`, or else at zero.
  void add_state(std::optional<std::size_t> i = {}) {
    const Dims shape{directions_, x_.dim(1), hidden_};
    const Value all = i && n_.has_input(*i)
                          ? with_shape(time_major(n_.input(*i, 3)), shape, "the initial state")
                          : full(n_.builder(), shape, 0, x_.dtype());
    states_.push_back(take(all, 0, index_));
  }
  void add_stage(int source, Value weights, std::function<Values(const Step&)> update) {
    stages_.push_back({source, std::move(update)});
    weights_.push_back(weights);
  }

  /// Activation `i` of a gate's clipped input.
  Value gate(int i, Value x) const {
    return activate(i, n_.has_attr("clip") ? clamp(x, -n_.attr<float>("clip"), n_.attr<float>("clip")) : x);
  }
  Value activate(int i, Value x) const { return activations_[i](x); }

  /// The outputs [T, B, H], and the final states [S, B, H].
  Values run(bool backwards) {
    // Past its end a sequence keeps its states. Run backwards, it therefore starts from its own last step.
    Value running;
    if (n_.has_input(4)) {
      const Value lengths = with_shape(as_indices(n_.input(4)), {x_.dim(1)}, "sequence_lens");
      running = counting(n_.builder(), x_.dim(0), 0, 3) < along(lengths, 1, 3);
      add_slices(unsqueeze(cast(running, x_.dtype()), 3));
    }
    const Value x = concat(slices_, 2);
    std::vector<Recurrent::Stage> stages;
    for (std::size_t i = 0; i < stages_.size(); ++i)
      stages.push_back({stages_[i].source, trace(i, x.dim(2).value())});
    Values results = recurrent(backwards ? flip(x, 0) : x, stack(states_, 0), weights_, stages);
    if (backwards) results[0] = flip(results[0], 0);
    if (running) results[0] = where(running, results[0], 0);
    return results;
  }

 private:
  struct Stage {
    int source;
    std::function<Values(const Step&)> update;
  };

  Value time_major(Value x) const { return n_.flag("layout") ? move_axis(x, 0, 1) : x; }

  Expr trace(std::size_t stage, std::int64_t slices) const {
    const std::int64_t products = weights_[stage].dim(0).value();
    return trace_expr(std::vector(slices + products + states_.size(), x_.dtype()), [&](const Values& all) {
      const auto first = all.begin() + slices, second = first + products;
      const Step step{{all.begin(), first}, {first, second}, {second, all.end()}};
      Values next = stages_[stage].update(step);
      for (std::size_t i = 0; i < next.size() && n_.has_input(4); ++i) {
        next[i] = where(step.x.back() > 0, next[i], step.states[i]);
      }
      return next;
    });
  }

  Node& n_;
  int index_, directions_, gates_;
  std::vector<Activation> activations_;
  Value x_;
  Dim hidden_;
  Values slices_, states_, weights_;
  std::vector<Stage> stages_;
};

void rnn_cell(Node& /*n*/, Direction& d) {
  d.project(d.bias(0) + d.bias(1));
  d.add_state(5);
  d.add_stage(0, d.weights(0, 1), [&](const Step& s) { return Values{d.gate(0, s.x[0] + s.products[0])}; });
}

/// The gates are update, reset and candidate.
void gru_cell(Node& n, Direction& d) {
  const auto gate = [&](const Step& s, int i) { return d.gate(0, s.x[i] + s.products[i]); };
  const auto blend = [&](Value update, Value candidate, Value h) {
    return (1 - update) * d.gate(1, candidate) + update * h;
  };
  d.add_state(5);
  if (n.flag("linear_before_reset")) {
    d.project(d.bias(0) + pad_axis(slice(d.bias(1), 0, 0, 2), 0, 0, 1));
    d.add_slices(slice(d.bias(1), 0, 2, 1));
    d.add_stage(0, d.weights(0, 3), [=](const Step& s) {
      return Values{blend(gate(s, 0), s.x[2] + gate(s, 1) * (s.products[2] + s.x[3]), s.states[0])};
    });
    return;
  }
  // Two more states take the update gate and the reset state from the first stage to the second.
  d.project(d.bias(0) + d.bias(1));
  d.add_state();
  d.add_state();
  d.add_stage(0, d.weights(0, 2),
              [=](const Step& s) { return Values{s.states[0], gate(s, 0), gate(s, 1) * s.states[0]}; });
  d.add_stage(2, d.weights(2, 1), [=](const Step& s) {
    return Values{blend(s.states[1], s.x[2] + s.products[0], s.states[0]), s.states[1], s.states[2]};
  });
}

/// The gates are input, output, forget and candidate.
void lstm_cell(Node& n, Direction& d) {
  d.project(d.bias(0) + d.bias(1));
  if (n.has_input(7)) d.add_slices(d.parameter(7, 3, {}));
  d.add_state(5);
  d.add_state(6);
  d.add_stage(0, d.weights(0, 4), [&](const Step& s) {
    const auto gate = [&](int i, Value cell) {
      const Value sum = s.x[i] + s.products[i];
      return d.gate(0, n.has_input(7) ? sum + s.x[4 + i] * cell : sum);
    };
    const Value input = gate(0, s.states[1]),
                forget = n.flag("input_forget") ? 1 - input : gate(2, s.states[1]);
    const Value cell = forget * s.states[1] + input * d.gate(1, s.x[3] + s.products[3]);
    return Values{gate(1, cell) * d.activate(2, cell), cell};
  });
}

Values layer(Node& n, void (*cell)(Node&, Direction&), int gates, int states,
             const std::vector<std::string>& defaults) {
  const std::string_view way = n.choice("direction", {"forward", "reverse", "bidirectional"});
  const int directions = way == "bidirectional" ? 2 : 1;
  const std::vector<Activation> activations = read_activations(n, defaults, directions);
  Values outputs, finals;
  for (int i = 0; i < directions; ++i) {
    Direction direction(n, i, directions, gates,
                        {activations.begin() + i * std::ssize(defaults), activations.end()});
    cell(n, direction);
    const Values results = direction.run(way == "reverse" || i == 1);
    outputs.push_back(results[0]);
    finals.push_back(results[1]);
  }
  const bool batch_first = n.flag("layout");
  Values results{batch_first ? move_axis(stack(outputs, 1), 2, 0) : stack(outputs, 1)};
  for (int state = 0; state < states; ++state) {
    Values parts;
    for (const Value& all : finals) parts.push_back(take(all, 0, state));
    results.push_back(stack(parts, batch_first ? 1 : 0));
  }
  return results;
}

}  // namespace

Family recurrences() {
  return {"Recurrent layers",
          {
              {"GRU", [](Node& n) { return layer(n, gru_cell, 3, 1, {"sigmoid", "tanh"}); }, Mode::Widened},
              {"LSTM", [](Node& n) { return layer(n, lstm_cell, 4, 2, {"sigmoid", "tanh", "tanh"}); },
               Mode::Widened},
              {"RNN", [](Node& n) { return layer(n, rnn_cell, 1, 1, {"tanh"}); }, Mode::Widened},
          }};
}

}  // namespace tempra::lower
