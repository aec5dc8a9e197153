#include "lower/einsum.h"

#include <algorithm>
#include <cctype>

#include "lower/support.h"

namespace tempra::lower {
namespace {

/// One character an axis. Those of an ellipsis count down to 1, so that they line up from the right.
using Labels = std::string;
constexpr int kMostEllipsisAxes = 32;

bool has(const Labels& labels, char label) { return labels.contains(label); }

/// The labels that are in `others`, or with `wanted` false those that are not.
Labels filtered(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return has(others, label) != wanted; });
  return labels;
}

struct Term {
  Value value;
  Labels labels;

  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  const Dim& length(char label) const { return value.dim(axis(label)); }
  Dims lengths(const Labels& of) const {
    Dims dims;
    for (const char label : of) dims.push_back(has(labels, label) ? length(label) : 1);
    return dims;
  }
  /// With its axes in this order, and one of length 1 for each label that it lacks.
  Value arranged(const Labels& order) const {
    std::vector<int> axes;
    for (const char label : filtered(order, labels)) axes.push_back(axis(label));
    return reshape(transpose(value, axes), lengths(order));
  }
};

Labels expand(std::string text, int ellipsis_axes) {
  const std::size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  for (const unsigned char letter : text) {
    if (letter > 127 || std::isalpha(letter) == 0) fail("the equation holds something other than letters");
  }
  if (dots == std::string::npos) return text;
  if (ellipsis_axes > kMostEllipsisAxes) unsupported("an ellipsis stands for too many axes");
  for (int label = 1; label <= ellipsis_axes; ++label) text.insert(dots, 1, static_cast<char>(label));
  return text;
}

/// Takes the diagonal wherever a label repeats.
Term without_repeats(Term term) {
  for (std::size_t second = term.labels.size(); second-- > 0;) {
    const char label = term.labels[second];
    const int first = term.axis(label), last = term.value.rank() - 1;
    if (first == static_cast<int>(second)) continue;
    const Dim length = term.length(label);
    const Value moved = move_axis(move_axis(term.value, static_cast<int>(second), last), first, last);
    const Dims outer = part(moved.shape(), 0, last - 1);
    const Value square =
        with_shape(moved, joined({outer, {length, length}}), "an operand with a repeated label");
    const Value line = reshape(square, joined({outer, {length * length}}));
    const Value diagonal =
        gather(line, line.builder().iota(length) * line.builder().dim(length + 1), last - 1);
    term = {move_axis(diagonal, last - 1, first), term.labels.erase(second, 1)};
  }
  return term;
}

/// Sums over the labels that are not `needed`.
Term summed(const Term& term, const Labels& needed) {
  std::vector<int> axes;
  for (const char label : filtered(term.labels, needed, false)) axes.push_back(term.axis(label));
  if (axes.empty()) return term;
  return {squeeze(reduce(term.value, Combine::Sum, axes), axes), filtered(term.labels, needed)};
}

Term contract(Term a, Term b, const Labels& needed) {
  a = summed(a, needed + b.labels);
  b = summed(b, needed + a.labels);
  const Labels shared = filtered(a.labels, b.labels);
  const Labels batch = filtered(shared, needed), inner = filtered(shared, needed, false);
  const Labels rows = filtered(a.labels, shared, false), columns = filtered(b.labels, shared, false);
  const Labels result = batch + rows + columns;
  if (inner.empty()) return {a.arranged(result) * b.arranged(result), result};

  const Dims depth = broadcast_shapes(a.value.builder(), a.lengths(inner), b.lengths(inner));
  const Dims m = a.lengths(rows), n = b.lengths(columns);
  const Value left = broadcast_to(a.arranged(batch + rows + inner), joined({a.lengths(batch), m, depth}));
  const Value right = broadcast_to(b.arranged(batch + inner + columns), joined({b.lengths(batch), depth, n}));
  const Value y = matmul(reshape(left, joined({a.lengths(batch), {product(m), product(depth)}})),
                         reshape(right, joined({b.lengths(batch), {product(depth), product(n)}})));
  return {reshape(y, joined({part(y.shape(), 0, batch.size()), m, n})), result};
}

std::vector<Term> parse_terms(const std::string& text, const Values& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands))
    fail("the equation needs one term for each input");
  std::vector<Term> terms;
  std::size_t start = 0;
  for (const Value& operand : operands) {
    const std::string letters = text.substr(start, text.find(',', start) - start);
    start += letters.size() + 1;
    terms.push_back({operand, expand(letters, operand.rank() + 3 - static_cast<int>(letters.size()))});
    if (std::ssize(terms.back().labels) != operand.rank()) {
      fail("the term \"{}\" does not fit the shape {}", letters, to_string(operand.shape()));
    }
  }
  return terms;
}

/// Without an arrow, the result has the ellipsis and then the letters that stand once, sorted.
Labels parse_result(std::optional<std::string> text, const Labels& all) {
  int ellipsis_axes = 0;
  while (ellipsis_axes < kMostEllipsisAxes && has(all, static_cast<char>(ellipsis_axes + 1))) ++ellipsis_axes;
  if (!text) {
    text = "...";
    for (char letter = 'A'; letter <= 'z'; ++letter) {
      if (std::ranges::count(all, letter) == 1) *text += letter;
    }
  }
  Labels result = expand(*text, ellipsis_axes);
  for (const char label : result) {
    if (!has(all, label) || std::ranges::count(result, label) > 1) {
      fail("the equation's result has a label that repeats, or that no input has");
    }
  }
  return result;
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const std::size_t arrow = text.find("->");
  const std::vector<Term> terms = parse_terms(text.substr(0, arrow), operands);
  const auto labels_from = [&](std::size_t first) {
    Labels labels;
    for (std::size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  const Labels result = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(text.substr(arrow + 2)), labels_from(0));
  Term total = without_repeats(terms[0]);
  for (std::size_t i = 1; i < terms.size(); ++i) {
    total = contract(total, without_repeats(terms[i]), result + labels_from(i + 1));
  }
  return summed(total, result).arranged(result);
}

Value numpy_matmul(Value a, Value b) {
  expect_rank_at_least(a, 1);
  expect_rank_at_least(b, 1);
  const Value y = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  std::vector<int> added;
  if (a.rank() == 1) added.push_back(y.rank() - 2);
  if (b.rank() == 1) added.push_back(y.rank() - 1);
  return squeeze(y, added);
}

}  // namespace tempra::lower
