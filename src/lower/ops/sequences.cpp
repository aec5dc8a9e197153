#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

const Sequence& any_sequence(Node& n, std::size_t i) {
  const auto* sequence = std::get_if<Sequence>(&n.item(i));
  if (sequence == nullptr) fail("input {} must be a sequence", i);
  return *sequence;
}

const Sequence& whole_sequence(Node& n, std::size_t i) {
  const Sequence& sequence = any_sequence(n, i);
  if (sequence.continues != nullptr) n.needs("it reads a sequence that a loop with open trips carries");
  return sequence;
}

Dim length_of(const Sequence& sequence) {
  return (sequence.stacked ? sequence.stacked->dim(0) : 0) + std::ssize(sequence.elements);
}

/// Input `i` element by element, which takes a known length.
Values elements_of(Node& n, std::size_t i) {
  constexpr std::int64_t kLongest = 1 << 16;
  const Sequence& sequence = whole_sequence(n, i);
  const std::int64_t rows = sequence.stacked ? n.fixed(sequence.stacked->dim(0)) : 0;
  if (rows > kLongest) unsupported("the sequence has {} elements, and the limit is {}", rows, kLongest);
  Values elements;
  for (std::int64_t row = 0; row < rows; ++row) elements.push_back(take(*sequence.stacked, 0, row));
  elements.append_range(sequence.elements);
  return elements;
}

/// A position from the front, which is at most `last`.
std::int64_t resolve(std::int64_t position, std::int64_t count, std::int64_t last) {
  if (position < -count || position > last)
    fail("the position {} is out of range for {} elements", position, count);
  return position < 0 ? position + count : position;
}

Value element_at(Node& n) {
  const Sequence& sequence = whole_sequence(n, 0);
  const auto fits = [&](const Value& x) {
    return x.shape() ==
           (sequence.stacked ? part(sequence.stacked->shape(), 1) : sequence.elements[0].shape());
  };
  const bool known = n.builder().is_constant(n.input(1)) && length_of(sequence).is_constant();
  if (!known && std::ranges::all_of(sequence.elements, fits))
    return gather(rows_of(sequence), as_indices(n.scalar(1)), 0);
  const std::int64_t count = n.fixed(length_of(sequence)), rows = count - std::ssize(sequence.elements);
  const std::int64_t position = resolve(n.integer(1), count, count - 1);
  return position < rows ? take(*sequence.stacked, 0, position) : sequence.elements[position - rows];
}

Items insert(Node& n) {
  if (!n.has_input(2)) {
    Sequence sequence = any_sequence(n, 0);
    sequence.elements.push_back(n.input(1));
    return {sequence};
  }
  Values elements = elements_of(n, 0);
  elements.insert(elements.begin() + resolve(n.integer(2), std::ssize(elements), std::ssize(elements)),
                  n.input(1));
  return {Sequence{{}, elements}};
}

Items erase(Node& n) {
  Values elements = elements_of(n, 0);
  elements.erase(elements.begin() +
                 resolve(n.has_input(1) ? n.integer(1) : -1, std::ssize(elements), std::ssize(elements) - 1));
  return {Sequence{{}, elements}};
}

Value concatenate(Node& n) {
  const Sequence& sequence = whole_sequence(n, 0);
  const std::int64_t given = n.attr<std::int64_t>("axis");
  if (n.flag("new_axis")) {
    const Value rows = rows_of(sequence);
    return move_axis(rows, 0, normalize_axis(given, rows.rank()));
  }
  Values parts = sequence.elements;
  if (const std::optional<Value>& rows = sequence.stacked) {
    const int axis = normalize_axis(given, rows->rank() - 1);
    Dims shape = part(rows->shape(), 1);
    shape[axis] = shape[axis] * rows->dim(0);
    parts.insert(parts.begin(), reshape(move_axis(*rows, 0, axis), shape));
  }
  if (parts.empty()) fail("the sequence is empty");
  return concat(parts, normalize_axis(given, parts[0].rank()));
}

Items split(Node& n) {
  const Value x = n.input(0);
  const int axis = n.axis(0, x.rank());
  if (!n.has_input(1))
    return {Sequence{move_axis(n.flag("keepdims", true) ? unsqueeze(x, axis + 1) : x, axis, 0)}};
  if (n.input(1).rank() > 0) return {Sequence{{}, split_axis(x, axis, n.lengths(1))}};

  const Dim width = n.dim(1), whole = floor_div(x.dim(axis), width);
  n.builder().require_at_least(width, 1, "split must be positive, but is {}", {{width}});
  if (!width.is_constant()) n.needs("the length of its parts is open", n.input(1));
  const Dim rest = n.fixed(x.dim(axis) - whole * width);
  const Dims blocks = joined({part(x.shape(), 0, axis), {whole, width}, part(x.shape(), axis + 1)});
  Sequence sequence{move_axis(reshape(slice(x, axis, 0, whole * width), blocks), axis, 0)};
  if (rest != 0) sequence.elements.push_back(slice(x, axis, whole * width, rest));
  return {sequence};
}

Items map(Node& n) {
  const std::size_t count = elements_of(n, 0).size();
  std::vector<Items> calls(count);
  for (std::size_t i = 0; i < n.input_count(); ++i) {
    const Values values =
        std::holds_alternative<Sequence>(n.item(i)) ? elements_of(n, i) : Values(count, n.input(i));
    expect_count(values.size(), count, "each sequence");
    for (std::size_t call = 0; call < count; ++call) calls[call].emplace_back(values[call]);
  }
  Items results(n.graph("body").outputs.size(), Sequence());
  for (const Items& arguments : calls) {
    const Items made = n.call("body", arguments);
    for (std::size_t i = 0; i < made.size(); ++i)
      std::get<Sequence>(results[i]).elements.push_back(tensor_of(made[i]));
  }
  return results;
}

}  // namespace

Family sequences() {
  return {"Sequences and optionals, inside a graph",
          {
              {"ConcatFromSequence", concatenate},
              {"Optional", [](Node& n) { return Items{n.has_input(0) ? n.item(0) : Item()}; }},
              {"OptionalGetElement", [](Node& n) { return Items{n.item(0)}; }},
              {"OptionalHasElement",
               [](Node& n) { return n.builder().scalar(n.has_input(0) ? 1 : 0, DType::Bool); }},
              {"SequenceAt", element_at},
              {"SequenceConstruct", [](Node& n) { return Items{Sequence{{}, n.inputs()}}; }},
              {"SequenceEmpty", [](Node&) { return Items{Sequence()}; }},
              {"SequenceErase", erase},
              {"SequenceInsert", insert},
              {"SequenceLength", [](Node& n) { return n.builder().dim(length_of(whole_sequence(n, 0))); }},
              {"SequenceMap", map},
              {"SplitToSequence", split},
          }};
}

}  // namespace tempra::lower
