#include "core/dim.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>

#include "core/error.h"
#include "core/interrupt.h"

namespace tempra {
namespace {

using Int = std::int64_t;
constexpr Int kLowest = std::numeric_limits<Int>::min(), kHighest = std::numeric_limits<Int>::max();
constexpr Int kLongestAxis = Int{1} << 56;

Int checked(__int128_t value) {
  if (value < kLowest || value > kHighest) fail("a length overflows 64 bits");
  return static_cast<Int>(value);
}
Int add(Int a, Int b) { return checked(static_cast<__int128_t>(a) + b); }
Int multiply(Int a, Int b) { return checked(static_cast<__int128_t>(a) * b); }
Int divide(Int a, Int b) {
  if (b == 0 || b == -1) return multiply(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// The values that something can take. The limits of Int stand for no bound.
struct Range {
  Int low, high;

  static Int saturated(__int128_t value) {
    return value <= kLowest + 1 ? kLowest : static_cast<Int>(std::min<__int128_t>(value, kHighest));
  }
  Range operator+(const Range& other) const {
    return {
        std::min(low, other.low) == kLowest ? kLowest : saturated(static_cast<__int128_t>(low) + other.low),
        std::max(high, other.high) == kHighest ? kHighest
                                               : saturated(static_cast<__int128_t>(high) + other.high)};
  }
  Range operator*(const Range& other) const {
    const auto times = [](Int a, Int b) { return saturated(static_cast<__int128_t>(a) * b); };
    const auto [least, most] = std::minmax(
        {times(low, other.low), times(low, other.high), times(high, other.low), times(high, other.high)});
    return {least, most};
  }
};

// What a polynomial cannot break down further.
struct Atom {
  enum class Kind : std::uint8_t { Length, Signed, FloorDiv, Min, Max, Broadcast };
  Kind kind;
  Symbol symbol = 0;
  Dims args;
  Range range{kLowest, kHighest};
  std::uint64_t hash = 0;

  bool is_symbol() const { return kind <= Kind::Signed; }
};
using Kind = Atom::Kind;
using AtomPtr = std::shared_ptr<const Atom>;

template <class T>
int order(const T& a, const T& b) {
  return a < b ? -1 : b < a ? 1 : 0;
}

template <class T, class Compare>
int order_lists(const std::vector<T>& a, const std::vector<T>& b, Compare compare) {
  if (a.size() != b.size()) return order(a.size(), b.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (const int result = compare(a[i], b[i]); result != 0) return result;
  }
  return 0;
}

int order_atoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return 0;
  const int result = order(std::tie(a->kind, a->symbol, a->hash), std::tie(b->kind, b->symbol, b->hash));
  return result != 0 ? result : order_lists(a->args, b->args, Dim::compare);
}
bool atom_before(const AtomPtr& a, const AtomPtr& b) { return order_atoms(a, b) < 0; }

}  // namespace

struct Dim::Term {
  Int coefficient;
  std::vector<AtomPtr> factors;
};

// The operations that look inside a Dim.
struct DimAlgebra {
  using Term = Dim::Term;
  using Terms = std::vector<Term>;

  static const Terms& terms(const Dim& dim) {
    static const Terms none;
    return dim.terms_ ? *dim.terms_ : none;
  }
  static int order_factors(const Term& a, const Term& b) {
    return order_lists(a.factors, b.factors, order_atoms);
  }

  static Dim normalized(Int constant, Terms list) {
    if (list.size() > 64) check_interrupt();
    std::ranges::sort(list, [](const Term& a, const Term& b) { return order_factors(a, b) < 0; });
    Terms merged;
    for (Term& term : list) {
      if (term.factors.empty()) {
        constant = add(constant, term.coefficient);
      } else if (!merged.empty() && order_factors(merged.back(), term) == 0) {
        merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    Dim result(constant);
    if (!merged.empty()) result.terms_ = std::make_shared<const Terms>(std::move(merged));
    return result;
  }

  static Terms with_constant(const Dim& dim) {
    Terms all = terms(dim);
    if (dim.constant_ != 0) all.push_back({dim.constant_, {}});
    return all;
  }

  static Dim from(Atom atom) {
    const auto mix = [&](std::uint64_t value) {
      atom.hash = (atom.hash ^ atom.hash >> 29 ^ value) * 0x9E3779B97F4A7C15ULL + 1;
    };
    mix(static_cast<std::uint64_t>(atom.kind) + 8ULL * atom.symbol);
    for (const Dim& arg : atom.args) {
      mix(arg.constant_);
      for (const Term& term : terms(arg)) {
        mix(term.coefficient);
        for (const AtomPtr& factor : term.factors) mix(factor->hash);
      }
    }
    if (atom.range.low == atom.range.high) return atom.range.low;
    return normalized(0, {{1, {std::make_shared<const Atom>(std::move(atom))}}});
  }

  static const Atom* sole_atom(const Dim& dim) {
    const Terms& list = terms(dim);
    const bool sole = dim.constant_ == 0 && list.size() == 1 && list[0].coefficient == 1;
    return sole && list[0].factors.size() == 1 ? list[0].factors[0].get() : nullptr;
  }

  static Range range(const Dim& dim) {
    Range sum{dim.constant_, dim.constant_};
    for (const Term& term : terms(dim)) {
      Range part{term.coefficient, term.coefficient};
      for (const AtomPtr& factor : term.factors) part = part * factor->range;
      sum = sum + part;
    }
    return sum;
  }

  // Proves what ranges alone cannot, such as s - s/2 >= 0, by bounding one atom with its own arguments. It
  // gives up once it has looked at `budget` terms, since its work grows as a high power of their number.
  static bool never_negative(const Dim& dim, Int& budget, int depth = 3) {
    const Range known = range(dim);
    if (known.low >= 0 || known.high < 0 || depth == 0) return known.low >= 0;
    return std::ranges::any_of(terms(dim), [&](const Term& term) {
      if (term.factors.size() != 1 || term.factors[0]->is_symbol()) return false;
      budget -= std::ssize(terms(dim));
      if (budget < 0) return false;
      const Atom& atom = *term.factors[0];
      const Int c = term.coefficient;
      const Dim rest = dim - normalized(0, {term});
      if (atom.kind == Kind::FloorDiv) {
        const Dim& by = atom.args[1];
        if (!by.is_constant() || by.value() <= 0) return false;
        return never_negative(by * rest + (atom.args[0] - (c > 0 ? by - 1 : 0)) * c + by - 1, budget,
                              depth - 1);
      }
      const auto holds = [&](const Dim& arg) { return never_negative(rest + arg * c, budget, depth - 1); };
      const bool one_is_enough = atom.kind == (c > 0 ? Kind::Max : Kind::Min);
      return one_is_enough ? std::ranges::any_of(atom.args, holds) : std::ranges::all_of(atom.args, holds);
    });
  }

  static bool at_most(const Dim& a, const Dim& b) {
    if (a.upper_bound() <= b.lower_bound()) return true;
    if (a.lower_bound() > b.upper_bound()) return false;
    const auto modest = [](const Dim& dim) {
      return dim.constant_ > -kLongestAxis && dim.constant_ < kLongestAxis;
    };
    Int budget = 2000;
    return modest(a) && modest(b) && never_negative(b - a, budget);
  }

  // Min, Max and Broadcast hold a set of arguments, however they were nested.
  static Dim of_set(Kind kind, const Dim& a, const Dim& b, Range bounds) {
    Dims args;
    for (const Dim* dim : {&a, &b}) {
      const Atom* atom = sole_atom(*dim);
      const Dims members = atom != nullptr && atom->kind == kind ? atom->args : Dims{*dim};
      args.append_range(members);
    }
    std::ranges::sort(args, [](const Dim& x, const Dim& y) { return Dim::compare(x, y) < 0; });
    args.erase(std::unique(args.begin(), args.end()), args.end());
    return from({kind, 0, std::move(args), bounds});
  }

  static Dim divided(const Dim& a, Int by) {
    Terms whole, rest;
    Int common = by;
    for (const Term& term : terms(a)) {
      if (term.coefficient % by == 0) {
        whole.push_back({term.coefficient / by, term.factors});
      } else {
        rest.push_back(term);
        common = std::gcd(common, term.coefficient);
      }
    }
    const Int carried = divide(a.constant_, by);
    Dim quotient = normalized(carried, std::move(whole));
    if (rest.empty()) return quotient;
    for (Term& term : rest) term.coefficient /= common;
    const Dim remainder = normalized((a.constant_ % by + by) % by / common, rest);
    by /= common;
    for (const Term& term : rest) {  // (x/m + r)/n is (x + m*r)/(m*n)
      const Atom& inner = *term.factors[0];
      if (term.coefficient != 1 || term.factors.size() != 1 || inner.kind != Kind::FloorDiv) continue;
      const Dim& m = inner.args[1];
      if (!m.is_constant()) continue;
      return quotient +
             divided(inner.args[0] + m * (remainder - normalized(0, {term})), multiply(m.value(), by));
    }
    const auto [low, high] = range(remainder);
    const Range bounds{low == kLowest ? low : divide(low, by), high == kHighest ? high : divide(high, by)};
    return quotient + from({Kind::FloorDiv, 0, {remainder, by}, bounds});
  }

  // Long division. Terms are ordered by degree, so the last one leads.
  static std::optional<Dim> exactly(Dim a, const Dim& b) {
    if (b == 0) return std::nullopt;
    const auto leading = [](const Dim& dim) {
      return dim.terms_ ? dim.terms_->back() : Term{dim.constant_, {}};
    };
    const Term divisor = leading(b);
    Dim quotient;
    for (int steps = 0; a != 0; ++steps) {
      const Term lead = leading(a);
      Term part{divide(lead.coefficient, divisor.coefficient), {}};
      std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors),
                                  atom_before);
      if (steps > 256 || multiply(part.coefficient, divisor.coefficient) != lead.coefficient ||
          part.factors.size() + divisor.factors.size() != lead.factors.size()) {
        return std::nullopt;
      }
      const Dim next = normalized(0, {part});
      quotient = quotient + next;
      a = a - next * b;
    }
    return quotient;
  }

  // Rebuilds `dim` with each symbol replaced. Atoms are shared, so each is done once.
  template <class Replace>
  static Dim rebuilt(const Dim& dim, const Replace& replace, std::unordered_map<const Atom*, Dim>& done) {
    Dim sum(dim.constant_);
    for (const Term& term : terms(dim)) {
      Dim part(term.coefficient);
      for (const AtomPtr& factor : term.factors) {
        if (factor->is_symbol()) {
          const std::optional<Int> value = replace(factor->symbol);
          part = part * (value ? Dim(*value) : normalized(0, {{1, {factor}}}));
          continue;
        }
        if (!done.contains(factor.get())) {
          constexpr Dim (*kCombine[])(const Dim&, const Dim&) = {floor_div, min, max, broadcast};
          const auto combine = kCombine[static_cast<int>(factor->kind) - static_cast<int>(Kind::FloorDiv)];
          Dim value = rebuilt(factor->args[0], replace, done);
          for (std::size_t i = 1; i < factor->args.size(); ++i) {
            value = combine(value, rebuilt(factor->args[i], replace, done));
          }
          done.emplace(factor.get(), value);
        }
        part = part * done.at(factor.get());
      }
      sum = sum + part;
    }
    return sum;
  }

  static std::string text(const Dim& dim, const std::function<std::string(Symbol)>& name, int depth) {
    if (dim.is_constant()) return std::to_string(dim.constant_);
    if (depth > 8) return "...";
    std::string sum;
    for (const Term& term : terms(dim)) {
      std::string part = term.coefficient == -1  ? "-"
                         : term.coefficient == 1 ? ""
                                                 : fmt::format("{}*", term.coefficient);
      for (const AtomPtr& factor : term.factors) {
        if (&factor != term.factors.data()) part += "*";
        part += text(*factor, name, depth);
      }
      sum += (sum.empty() || term.coefficient < 0 ? "" : "+") + part;
    }
    return dim.constant_ == 0 ? sum : fmt::format("{}{:+}", sum, dim.constant_);
  }

  static std::string text(const Atom& atom, const std::function<std::string(Symbol)>& name, int depth) {
    if (atom.is_symbol()) return name ? name(atom.symbol) : fmt::format("s{}", atom.symbol);
    const bool division = atom.kind == Kind::FloorDiv;
    std::string list;
    for (const Dim& arg : atom.args) {
      const std::string part = text(arg, name, depth + 1);
      if (!list.empty()) list += division ? "/" : ",";
      list += division && !arg.is_constant() && sole_atom(arg) == nullptr ? "(" + part + ")" : part;
    }
    constexpr const char* kNames[] = {"floor", "min", "max", "broadcast"};
    return fmt::format("{}({})", kNames[static_cast<int>(atom.kind) - static_cast<int>(Kind::FloorDiv)],
                       list);
  }
};

Dim Dim::symbol(Symbol symbol) { return DimAlgebra::from({Kind::Length, symbol, {}, {0, kLongestAxis}}); }
Dim Dim::signed_symbol(Symbol symbol) { return DimAlgebra::from({Kind::Signed, symbol}); }

Int Dim::value() const {
  if (!is_constant()) unsupported("the length {} must be known when the engine is built", to_string());
  return constant_;
}

std::optional<Symbol> Dim::as_symbol() const {
  const Atom* atom = DimAlgebra::sole_atom(*this);
  return atom != nullptr && atom->is_symbol() ? std::optional(atom->symbol) : std::nullopt;
}

void Dim::collect_symbols(std::vector<Symbol>& symbols) const {
  std::vector<const Atom*> seen;
  std::vector<const Dim*> pending{this};
  while (!pending.empty()) {
    const Dim* dim = pending.back();
    pending.pop_back();
    for (const Term& term : DimAlgebra::terms(*dim)) {
      for (const AtomPtr& atom : term.factors) {
        if (atom->is_symbol()) {
          if (!std::ranges::contains(symbols, atom->symbol)) symbols.push_back(atom->symbol);
        } else if (!std::ranges::contains(seen, atom.get())) {
          seen.push_back(atom.get());
          for (const Dim& arg : atom->args) pending.push_back(&arg);
        }
      }
    }
  }
}

Int Dim::evaluate(const Sizes& sizes) const {
  if (is_constant()) return constant_;
  const Dim result = substitute(sizes);
  ensure(result.is_constant(), "a symbol has no value");
  return result.constant_;
}

Dim Dim::substitute(const Sizes& sizes) const {
  if (is_constant()) return *this;
  const auto value_of = [&](Symbol symbol) {
    const auto found = sizes.find(symbol);
    return found == sizes.end() ? std::nullopt : std::optional(found->second);
  };
  std::unordered_map<const Atom*, Dim> done;
  return DimAlgebra::rebuilt(*this, value_of, done);
}

Int Dim::lower_bound() const { return DimAlgebra::range(*this).low; }
Int Dim::upper_bound() const { return DimAlgebra::range(*this).high; }

std::string Dim::to_string(const std::function<std::string(Symbol)>& name) const {
  return DimAlgebra::text(*this, name, 0);
}

int Dim::compare(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_ || a.terms_ == b.terms_) return order(a.constant_, b.constant_);
  return order_lists(DimAlgebra::terms(a), DimAlgebra::terms(b), [](const Term& x, const Term& y) {
    return x.coefficient != y.coefficient ? order(x.coefficient, y.coefficient)
                                          : DimAlgebra::order_factors(x, y);
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.is_constant() || b.is_constant()) {
    Dim sum = a.is_constant() ? b : a;
    sum.constant_ = add(a.constant_, b.constant_);
    return sum;
  }
  DimAlgebra::Terms all = *a.terms_;
  all.insert(all.end(), b.terms_->begin(), b.terms_->end());
  return DimAlgebra::normalized(add(a.constant_, b.constant_), std::move(all));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return multiply(a.constant_, b.constant_);
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const DimAlgebra::Terms left = DimAlgebra::with_constant(a), right = DimAlgebra::with_constant(b);
  if (left.size() * right.size() > 1 << 16)
    unsupported("a length is too involved a function of the inputs' sizes");
  DimAlgebra::Terms all;
  for (const auto& x : left) {
    for (const auto& y : right) {
      if (x.factors.size() + y.factors.size() > 64) fail("a length overflows 64 bits");
      all.push_back({multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(all.back().factors), atom_before);
    }
  }
  return DimAlgebra::normalized(0, std::move(all));
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return divide(a.value(), b.value());
  if (a == 0 || b == 0) return 0;
  if (b.is_constant()) return b.value() > 0 ? DimAlgebra::divided(a, b.value()) : floor_div(-a, -b);
  if (const std::optional<Dim> quotient = exact_div(a, b)) return *quotient;
  const bool positive = a.lower_bound() >= 0 && b.lower_bound() >= 0;
  return DimAlgebra::from(
      {Kind::FloorDiv, 0, {a, b}, positive ? Range{0, a.upper_bound()} : Range{kLowest, kHighest}});
}

// The first form is how convolutions spell their lengths.
Dim ceil_div(const Dim& a, const Dim& b) {
  return !a.is_constant() && b.lower_bound() > 0 ? floor_div(a + (b - 1), b) : -floor_div(-a, b);
}

std::optional<Dim> exact_div(const Dim& a, const Dim& b) { return DimAlgebra::exactly(a, b); }

Dim min(const Dim& a, const Dim& b) {
  if (DimAlgebra::at_most(a, b)) return a;
  if (DimAlgebra::at_most(b, a)) return b;
  const Range x = DimAlgebra::range(a), y = DimAlgebra::range(b);
  return DimAlgebra::of_set(Kind::Min, a, b, {std::min(x.low, y.low), std::min(x.high, y.high)});
}

Dim max(const Dim& a, const Dim& b) {
  if (DimAlgebra::at_most(a, b)) return b;
  if (DimAlgebra::at_most(b, a)) return a;
  const Range x = DimAlgebra::range(a), y = DimAlgebra::range(b);
  return DimAlgebra::of_set(Kind::Max, a, b, {std::max(x.low, y.low), std::max(x.high, y.high)});
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (a == b || b == 1 || a.is_constant()) return a;
  if (b.is_constant()) return b;
  const Range x = DimAlgebra::range(a), y = DimAlgebra::range(b);
  // A length and its part of a table, as in positions[:length], are 1 together or not at all.
  if (y.high > 1 && min(a, y.high) == b) return a;
  if (x.high > 1 && min(b, x.high) == a) return b;
  return DimAlgebra::of_set(Kind::Broadcast, a, b, {std::min(x.low, y.low), std::max(x.high, y.high)});
}

}  // namespace tempra
