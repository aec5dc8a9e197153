#include "cpu/interpreter.h"

#include <cmath>

#include "core/dtype.h"
#include "cpu/scalar_loops.h"

namespace tempra::cpu {

using ir::Opcode;

namespace {

Tensor chunk_of(const ir::Instruction& constant) {
  const Tensor chunk(constant.type, {Interpreter::kChunk});
  dispatch(constant.type, [&]<class T>(T) {
    const T value = is_float(constant.type) ? T(constant.real) : T(constant.integer);
    std::fill_n(static_cast<T*>(chunk.data()), chunk.size(), value);
  });
  return chunk;
}

/// One loop over a chunk, and the instructions whose results it reads.
struct Pass {
  simd::Loop loop = nullptr;
  std::vector<int> operands;
  double cycles = 0.25;
};

/// Chooses the loop for each instruction that needs one.
class Selector {
 public:
  explicit Selector(const ir::Expr& expr) : code_(expr.code), uses_(count_uses(expr)) {}

  std::vector<Pass> select() {
    std::vector<Pass> passes(code_.size());
    for (auto i = static_cast<int>(code_.size()); i-- > 0;) {
      if (uses_[i] == 0 || operands_of(code_[i]).empty()) continue;
      passes[i] = compound(code_[i]);
      if (passes[i].loop == nullptr) passes[i] = single(code_[i]);
    }
    return passes;
  }

 private:
  bool is_number(int i) const { return code_[i].opcode == Opcode::Constant && !std::isnan(code_[i].real); }

  /// Takes the instruction at `inner` into the pass of its only reader.
  Pass absorb(int inner, simd::Compound compound, std::vector<int> operands) {
    uses_[inner] = 0;
    return {simd::compound_loop(compound), std::move(operands)};
  }

  Pass compound(const ir::Instruction& outer) {
    const auto [first, second, third] = outer.args;
    const ir::Instruction& inner = code_[first];
    const int a = inner.args[0], b = inner.args[1];
    if (outer.type != DType::F32 || uses_[first] != 1) return {};
    if (outer.opcode == Opcode::Min && inner.opcode == Opcode::Max && is_number(second) && is_number(b)) {
      return absorb(first, simd::Compound::Clamp, {a, b, second});
    }
    const bool compares = inner.opcode == Opcode::Less || inner.opcode == Opcode::LessEqual;
    if (outer.opcode == Opcode::Select && compares && code_[a].type == DType::F32) {
      const auto form = inner.opcode == Opcode::Less ? simd::Compound::IfLess : simd::Compound::IfLessEqual;
      return absorb(first, form, {a, b, second, third});
    }
    return {};
  }

  Pass single(const ir::Instruction& instruction) const {
    const std::span<const int> from = operands_of(instruction);
    const std::vector<int> operands(from.begin(), from.end());
    const Opcode opcode = instruction.opcode;
    const DType type = code_[operands.back()].type;
    const bool is_slow = (opcode >= Opcode::Exp && opcode <= Opcode::Atanh) || opcode == Opcode::Pow;
    if (opcode == Opcode::Bitcast) return {copy_loop(type), operands};
    if (opcode == Opcode::Cast) return {cast_loop(instruction.type, type), operands, 2};
    if (const simd::Loop loop = type == DType::F32 ? simd::float_loop(opcode) : nullptr) {
      return {loop, operands, is_slow ? 1.5 : 0.25};
    }
    return {scalar_loop(opcode, type), operands, is_slow ? 30.0 : 2.0};
  }

  const std::vector<ir::Instruction>& code_;
  std::vector<int> uses_;
};

}  // namespace

/// Gives each value a slot, and reuses a register once its last reader has run.
class Interpreter::Compiler {
 public:
  Compiler(Interpreter& target, const ir::Expr& expr)
      : target_(target),
        expr_(expr),
        passes_(Selector(expr).select()),
        slots_(expr.code.size(), -1),
        readers_(expr.code.size()) {
    for (const int result : expr.results) ++readers_[result];
    for (const Pass& pass : passes_) {
      for (const int operand : pass.operands) ++readers_[operand];
    }
  }

  void compile() {
    place_sources();
    for (std::size_t i = 0; i < expr_.results.size(); ++i) {
      if (slots_[expr_.results[i]] < 0) slots_[expr_.results[i]] = output(i);
    }
    for (std::size_t i = 0; i < passes_.size(); ++i) {
      if (passes_[i].loop == nullptr) continue;
      if (slots_[i] < 0) slots_[i] = take_register();
      emit(passes_[i], slots_[i]);
    }
    for (std::size_t i = 0; i < expr_.results.size(); ++i) {
      const int result = expr_.results[i];
      if (slots_[result] != output(i)) emit({copy_loop(expr_.result_type(i)), {result}}, output(i));
    }
  }

 private:
  int output(std::size_t i) const { return static_cast<int>(target_.inputs_ + i); }
  int first_register() const { return output(target_.outputs_ + target_.constants_.size()); }

  void place_sources() {
    for (std::size_t i = 0; i < expr_.code.size(); ++i) {
      const ir::Instruction& instruction = expr_.code[i];
      if (readers_[i] == 0) continue;
      if (instruction.opcode == Opcode::Input) {
        slots_[i] = instruction.args[0];
        target_.used_[slots_[i]] = 1;
      } else if (instruction.opcode == Opcode::Constant) {
        slots_[i] = first_register();
        target_.constants_.push_back(chunk_of(instruction));
      }
    }
  }

  int take_register() {
    if (free_.empty()) return first_register() + static_cast<int>(target_.registers_++);
    const int slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void emit(const Pass& pass, int result) {
    Operation operation{pass.loop, result, {}};
    for (std::size_t i = 0; i < pass.operands.size(); ++i) {
      const int slot = operation.operands[i] = slots_[pass.operands[i]];
      if (--readers_[pass.operands[i]] == 0 && slot >= first_register()) free_.push_back(slot);
    }
    target_.operations_.push_back(operation);
    target_.cycles_ += pass.cycles;
  }

  Interpreter& target_;
  const ir::Expr& expr_;
  std::vector<Pass> passes_;
  std::vector<int> slots_, readers_, free_;
};

Interpreter::Interpreter(const ir::Expr& expr, std::size_t inputs)
    : inputs_(inputs), outputs_(expr.results.size()), used_(inputs) {
  Compiler(*this, expr).compile();
  // The odd lines keep registers from lying a multiple of the page size apart, which stalls loads.
  for (const ir::Instruction& each : expr.code) pitch_ = std::max(pitch_, kChunk * size_of(each.type) + 192);
  const ir::Instruction& result = expr.code[expr.results[0]];
  if (outputs_ == 1 && result.opcode == Opcode::Input) copied_ = result.args[0];
}

Interpreter::Slots Interpreter::slots(Worker& worker) const {
  const std::size_t ends = inputs_ + outputs_;
  Slots slots;
  slots.table_ = worker.scratch<void*>(Use::Slots, ends + constants_.size() + registers_);
  slots.spare_ = worker.scratch<std::byte>(Use::Registers, (ends + registers_) * pitch_);
  slots.inputs_ = inputs_;
  slots.pitch_ = pitch_;
  void** next = slots.table_ + ends;
  for (const Tensor& constant : constants_) *next++ = constant.data();
  for (std::size_t i = 0; i < registers_; ++i) *next++ = slots.spare_input(ends + i);
  return slots;
}

void Interpreter::run(const Slots& slots, Index count) const {
  void* const* table = slots.table_;
  for (const auto& [loop, result, from] : operations_) {
    const std::array<const void*, 4> operands = {table[from[0]], table[from[1]], table[from[2]],
                                                 table[from[3]]};
    loop(table[result], operands.data(), count);
  }
}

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
