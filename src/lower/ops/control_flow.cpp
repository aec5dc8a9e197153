#include <algorithm>

#include "lower/branching.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value as_condition(Value x) { return reshape(cast(x, DType::Bool), {}); }
Value truth(Builder& builder) { return builder.scalar(1, DType::Bool); }

Items conditional(Node& n) {
  const Value condition = as_condition(n.scalar(0));
  const auto side = [&](bool taken) { return n.call(taken ? "then_branch" : "else_branch", {}); };
  const std::optional<bool> known = n.decision() ? n.decision() : known_truth(condition);
  return known ? side(*known) : branch(condition, side);
}

/// The results of a Loop's body.
struct Turn {
  Value go_on;
  Items carried;
  Values slices;
};

Turn run_body(Node& n, Value trip, const Items& carried) {
  Items arguments{trip, truth(n.builder())};
  arguments.append_range(carried);
  const Items results = n.call("body", arguments, trip);
  if (results.size() <= carried.size()) fail("its body has too few outputs");
  const auto slices = results.begin() + 1 + std::ssize(carried);
  return {n.has_input(1) ? as_condition(tensor_of(results[0])) : truth(n.builder()),
          {results.begin() + 1, slices},
          tensors_of({slices, results.end()})};
}

/// Repeats the body in the graph, which lets it do anything with sequences. Absent unless the trips are
/// known.
std::optional<Items> unrolled_loop(Node& n, Value start) {
  constexpr std::int64_t kMostTrips = 1024;
  if (!n.has_input(0) || !n.builder().is_constant(n.input(0)) || known_truth(start) != true)
    return std::nullopt;
  const std::int64_t trips = n.integer(0);
  if (trips < 1 || trips > kMostTrips) return std::nullopt;
  Items carried = n.items(2);
  std::vector<Values> slices;
  for (std::int64_t trip = 0; trip < trips; ++trip) {
    const Turn turn = run_body(n, n.builder().dim(trip), carried);
    const std::optional<bool> go_on = known_truth(turn.go_on);
    if (!go_on) return std::nullopt;
    carried = turn.carried;
    slices.resize(turn.slices.size());
    for (std::size_t i = 0; i < slices.size(); ++i) slices[i].push_back(turn.slices[i]);
    if (!*go_on) break;
  }
  for (const Values& rows : slices) carried.emplace_back(stack(rows, 0));
  return carried;
}

/// One trip over the carried tensors. What the body appends to sequences goes out as the last slices.
Builder::Trip trace_trip(Node& n, Value trip, const Values& tensors, const Items& initial) {
  Items carried;
  auto next = tensors.begin();
  for (const Item& item : initial) {
    carried.push_back(std::holds_alternative<Value>(item) ? Item(*next++) : Sequence{.continues = &item});
  }
  const Turn turn = run_body(n, trip, carried);
  Builder::Trip result{turn.go_on, {}, turn.slices};
  for (std::size_t i = 0; i < initial.size(); ++i) {
    const auto* sequence = std::get_if<Sequence>(&turn.carried[i]);
    if (std::holds_alternative<Value>(initial[i])) {
      result.carried.push_back(tensor_of(turn.carried[i]));
    } else if (sequence != nullptr && sequence->continues == &initial[i] && sequence->elements.size() == 1) {
      result.slices.push_back(sequence->elements[0]);
    } else {
      n.needs("its trips are open, and it does more with a sequence than append one element");
    }
  }
  return result;
}

Sequence extended(Node& n, const Item& item, Value rows) {
  const auto* sequence = std::get_if<Sequence>(&item);
  if (sequence == nullptr || sequence->continues != nullptr)
    n.needs("its trips are open, and it carries an optional or an outer loop's sequence");
  return {sequence->stacked || !sequence->elements.empty() ? concat({rows_of(*sequence), rows}, 0) : rows};
}

Items loop(Node& n) {
  Builder& builder = n.builder();
  const Value start = n.has_input(1) ? as_condition(n.scalar(1)) : truth(builder);
  if (!n.has_input(0) && !n.has_input(1))
    fail("it has neither a trip count nor a condition, so it never ends");
  const Items initial = n.items(2);
  Values tensors;
  for (const Item& item : initial) {
    if (const auto* tensor = std::get_if<Value>(&item)) tensors.push_back(*tensor);
  }
  const auto sequences = std::ssize(initial) - std::ssize(tensors);
  if (auto results = sequences > 0 ? unrolled_loop(n, start) : std::nullopt) return *results;

  const Value trips =
      n.has_input(0) ? as_indices(n.scalar(0)) : builder.dim(std::numeric_limits<std::int64_t>::max());
  const Values made = builder.loop(trips, start, tensors, [&](Value trip, const Values& carried) {
    return trace_trip(n, trip, carried, initial);
  });
  Items results;
  auto tensor = made.begin(), rows = made.end() - sequences;
  for (const Item& item : initial)
    results.push_back(std::holds_alternative<Value>(item) ? Item(*tensor++) : extended(n, item, *rows++));
  results.insert(results.end(), tensor, made.end() - sequences);
  return results;
}

/// Element `i` of a list attribute that has one for each scanned input or output, and is 0 by default.
std::int64_t setting(Node& n, std::string_view name, std::size_t i) {
  const Ints values = n.attr(name, Ints(i + 1, 0));
  if (i >= values.size()) fail("{} has too few elements", name);
  return values[i];
}

/// Runs `body` on the states and on each row of the other inputs.
Values scan_rows(const Values& states, const Values& inputs,
                 const std::function<Values(Value trip, const Values&)>& body) {
  Builder& builder = inputs[0].builder();
  const Dim length = inputs[0].dim(0);
  for (const Value& x : inputs) {
    builder.require_equal(x.dim(0), length, "the scanned inputs have lengths {} and {}",
                          {{length}, {x.dim(0)}});
  }
  return builder.loop(builder.dim(length), truth(builder), states, [&](Value trip, Values arguments) {
    for (const Value& x : inputs) arguments.push_back(gather(x, trip, 0));
    const Values results = body(trip, arguments);
    if (results.size() < states.size()) fail("its body has too few outputs");
    const auto slices = results.begin() + std::ssize(states);
    return Builder::Trip{truth(builder), {results.begin(), slices}, {slices, results.end()}};
  });
}

/// `first_trip` numbers the trips on from those of earlier scans.
Values scan_inputs(Node& n, const Values& inputs, Value first_trip) {
  const std::int64_t scanned = n.attr<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail("num_scan_inputs does not fit its {} inputs", inputs.size());
  const Values states(inputs.begin(), inputs.end() - scanned);
  Values rows(inputs.end() - scanned, inputs.end());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = move_axis(rows[i], normalize_axis(setting(n, "scan_input_axes", i), rows[i].rank()), 0);
    if (setting(n, n.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      rows[i] = flip(rows[i], 0);
  }
  Values results = scan_rows(states, rows, [&](Value trip, const Values& x) {
    return tensors_of(n.call("body", items_of(x), first_trip + trip));
  });
  for (std::size_t i = 0; states.size() + i < results.size(); ++i) {
    Value& y = results[states.size() + i];
    if (setting(n, "scan_output_directions", i) != 0) y = flip(y, 0);
    y = move_axis(y, 0, normalize_axis(setting(n, "scan_output_axes", i), y.rank()));
  }
  return results;
}

Values scan(Node& n) {
  if (n.opset() >= 9) return scan_inputs(n, n.inputs(), n.builder().dim(0));
  // In operator set 8 everything has a batch axis in front.
  if (n.has_input(0))
    unsupported("sequence_lens is not supported. Export the model for operator set 9 or later.");
  n.input(1);
  return scan_rows({}, tensors_of(n.items(1)),
                   [&](Value sample, const Values& inputs) { return scan_inputs(n, inputs, sample << 32); });
}

}  // namespace

Family control_flow() {
  return {"Control flow",
          {
              {"If", conditional},
              {"Loop", loop, Mode::Plain,
               "if the number of trips depends on data, each trip may only append one element, of one shape, "
               "to a sequence."},
              {"Scan", scan, Mode::Plain, "without the sequence_lens of operator set 8."},
          }};
}

}  // namespace tempra::lower
