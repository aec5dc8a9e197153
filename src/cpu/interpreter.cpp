#include "cpu/interpreter.h"

#include "core/dtype.h"
#include "cpu/loops.h"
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

}  // namespace

/// Gives each value a slot, and reuses a register once its last reader has run.
class Interpreter::Compiler {
 public:
  Compiler(Interpreter& target, const ir::Expr& expr)
      : target_(target),
        expr_(expr),
        passes_(select_passes(expr)),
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
    std::array<const void*, simd::kMostOperands> operands;
    for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = table[from[i]];
    loop(table[result], operands.data(), count);
  }
}

}  // namespace tempra::cpu
