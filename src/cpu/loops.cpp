#include "cpu/loops.h"

#include <algorithm>
#include <cmath>

#include "cpu/scalar_loops.h"

namespace tempra::cpu {
namespace {

using ir::Opcode;

bool is_slow(Opcode opcode) {
  return (opcode >= Opcode::Exp && opcode <= Opcode::Atanh) || opcode == Opcode::Pow;
}

bool commutes(Opcode opcode) {
  return opcode == Opcode::Add || opcode == Opcode::Mul || opcode == Opcode::Min || opcode == Opcode::Max;
}

/// How much of a formula has been read, and what it has met so far.
struct Match {
  std::string_view rest;
  std::vector<int> operands, covered;

  std::string_view next_word() {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(word.size() + 1, rest.size()));
    return word;
  }
};

class Selector {
 public:
  explicit Selector(const ir::Expr& expr) : code_(expr.code), uses_(count_uses(expr)) {}

  std::vector<Pass> select() {
    std::vector<Pass> passes(code_.size());
    for (auto i = static_cast<int>(code_.size()); i-- > 0;) {
      if (uses_[i] == 0 || operands_of(code_[i]).empty()) continue;
      if (code_[i].type == DType::F32) passes[i] = vector_pass(i);
      if (passes[i].loop == nullptr) passes[i] = scalar_pass(code_[i]);
    }
    return passes;
  }

 private:
  bool match_operand(Match& match, std::string_view word, int value) const {
    const ir::Instruction& instruction = code_[value];
    const bool is_number = instruction.opcode == Opcode::Constant && !std::isnan(instruction.real);
    if (instruction.type != DType::F32 || (word[0] == '#' && !is_number)) return false;
    const auto number = static_cast<std::size_t>(word[1] - '0');
    if (number >= match.operands.size()) match.operands.resize(number + 1, -1);
    if (match.operands[number] < 0) match.operands[number] = value;
    return match.operands[number] == value;
  }

  /// Reads the next term. Only the outermost instruction may have other readers.
  bool match_term(Match& match, int value) const {
    const std::string_view word = match.next_word();
    if (word[0] == '$' || word[0] == '#') return match_operand(match, word, value);
    const ir::Instruction& instruction = code_[value];
    if (instruction.opcode <= Opcode::Bitcast || ir::info(instruction.opcode).name != word) return false;
    if (!match.covered.empty() && uses_[value] != 1) return false;
    match.covered.push_back(value);
    const std::span<const int> operands = operands_of(instruction);
    const Match before = match;
    if (std::ranges::all_of(operands, [&](int operand) { return match_term(match, operand); })) return true;
    match = before;
    return commutes(instruction.opcode) && match_term(match, operands[1]) && match_term(match, operands[0]);
  }

  Pass vector_pass(int value) {
    for (const simd::Formula& formula : simd::formulas()) {
      Match match{formula.text};
      if (!match_term(match, value)) continue;
      Pass pass{formula.loop, match.operands, 0.15};
      for (const int covered : match.covered) {
        uses_[covered] = 0;
        pass.cycles += is_slow(code_[covered].opcode) ? 1.2 : 0.08;
      }
      return pass;
    }
    return {};
  }

  Pass scalar_pass(const ir::Instruction& instruction) const {
    const std::span<const int> from = operands_of(instruction);
    const std::vector<int> operands(from.begin(), from.end());
    const DType type = code_[operands.back()].type;
    if (instruction.opcode == Opcode::Bitcast) return {copy_loop(type), operands, 0.25};
    if (instruction.opcode == Opcode::Cast) return {cast_loop(instruction.type, type), operands, 2};
    return {scalar_loop(instruction.opcode, type), operands, is_slow(instruction.opcode) ? 30.0 : 2.0};
  }

  const std::vector<ir::Instruction>& code_;
  std::vector<int> uses_;
};

}  // namespace

std::vector<Pass> select_passes(const ir::Expr& expr) { return Selector(expr).select(); }

std::span<const int> operands_of(const ir::Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (opcode == Opcode::Input || opcode == Opcode::Constant) return {};
  const bool converts = opcode == Opcode::Cast || opcode == Opcode::Bitcast;
  return std::span(instruction.args).first(converts ? 1 : ir::info(opcode).arity);
}

std::vector<int> count_uses(const ir::Expr& expr) {
  std::vector<int> uses(expr.code.size());
  for (const int result : expr.results) ++uses[result];
  for (std::size_t i = expr.code.size(); i-- > 0;) {
    if (uses[i] == 0) continue;
    for (const int operand : operands_of(expr.code[i])) ++uses[operand];
  }
  return uses;
}

}  // namespace tempra::cpu
