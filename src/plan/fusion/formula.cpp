#include "plan/fusion/formula.h"

#include <algorithm>

#include "core/dtype.h"

namespace tempra::plan {
namespace {

using ir::Opcode;

int arity(Opcode opcode) { return ir::info(opcode).arity; }

/// Roughly in additions.
int cost(const ir::Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  if (arity(opcode) == 0) return 0;
  const bool is_function = opcode >= Opcode::Sqrt && opcode <= Opcode::Atanh;
  return is_function || opcode == Opcode::Div || opcode == Opcode::Rem || opcode == Opcode::Pow ? 16 : 1;
}

int read(Formula& formula, const Place& place, const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::Constant && buffer.constant.size() == 1 && !is_coded(buffer.dtype)) {
    return formula.expr.constant(buffer.constant);
  }
  const auto number = std::ranges::find(formula.inputs, place) - formula.inputs.begin();
  if (number == std::ssize(formula.inputs)) formula.inputs.push_back(place);
  return formula.expr.input(static_cast<int>(number), buffer.dtype);
}

}  // namespace

Formula Formula::at(ir::Type type, Place place) {
  const DType dtype = type.dtype;
  return {std::move(type), ir::Expr::identity(dtype), {std::move(place)}, {}};
}

bool Formula::is_cheap() const {
  int total = 0;
  for (const ir::Instruction& instruction : expr.code) total += cost(instruction);
  return total + 3 * inputs.size() <= 10;
}

Formula compose(const ir::Expr& expr, const std::vector<const Formula*>& operands, ir::Type type,
                const std::vector<Buffer>& buffers) {
  Formula result{std::move(type)};
  std::vector<int> arguments;
  for (const Formula* operand : operands) {
    std::vector<int> loads;
    for (const Place& place : operand->inputs) loads.push_back(read(result, place, buffers[place.buffer]));
    arguments.push_back(result.expr.inline_call(operand->expr, loads)[0]);
    if (operand->is_plain()) continue;
    for (const std::string& origin : operand->origins) add_origin(result.origins, origin);
  }
  result.expr.results = result.expr.inline_call(expr, arguments);
  std::vector<Place> inputs;
  for (const int input : prune(result.expr, 0)) inputs.push_back(std::move(result.inputs[input]));
  result.inputs = std::move(inputs);
  return result;
}

void add_origin(std::vector<std::string>& origins, const std::string& origin) {
  if (!origin.empty() && !std::ranges::contains(origins, origin)) origins.push_back(origin);
}

std::vector<int> prune(ir::Expr& expr, int first_input) {
  std::vector<bool> needed(expr.code.size());
  for (const int result : expr.results) needed[result] = true;
  for (std::size_t i = expr.code.size(); i-- > 0;) {
    for (int a = 0; needed[i] && a < arity(expr.code[i].opcode); ++a) needed[expr.code[i].args[a]] = true;
  }

  std::vector<int> inputs, position(expr.code.size());
  std::vector<ir::Instruction> code;
  for (std::size_t i = 0; i < expr.code.size(); ++i) {
    if (!needed[i]) continue;
    ir::Instruction instruction = expr.code[i];
    for (int a = 0; a < arity(instruction.opcode); ++a) instruction.args[a] = position[instruction.args[a]];
    if (instruction.opcode == Opcode::Input && instruction.args[0] >= first_input) {
      inputs.push_back(instruction.args[0]);
      instruction.args[0] = first_input + static_cast<int>(inputs.size()) - 1;
    }
    position[i] = static_cast<int>(code.size());
    code.push_back(instruction);
  }
  expr.code = std::move(code);
  for (int& result : expr.results) result = position[result];
  return inputs;
}

}  // namespace tempra::plan
