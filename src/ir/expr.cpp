#include "ir/expr.h"

#include <algorithm>
#include <bit>

#include "core/dtype.h"

namespace tempra::ir {

const OpcodeInfo& info(Opcode opcode) {
  using Accepts = OpcodeInfo::Accepts;
  using Gives = OpcodeInfo::Gives;
  static constexpr OpcodeInfo kTable[] = {{"Input", "input", 0, Accepts::Any, Gives::Same},
                                          {"Constant", "constant", 0, Accepts::Any, Gives::Same},
                                          {"Cast", "cast", 1, Accepts::Any, Gives::Same},
                                          {"Bitcast", "bitcast", 1, Accepts::Any, Gives::Same},
#define TEMPRA_ROW(name, function, arity, accepts, gives) \
  {#name, #function, arity, Accepts::accepts, Gives::gives},
                                          TEMPRA_OPCODES(TEMPRA_ROW)
#undef TEMPRA_ROW
  };
  return kTable[static_cast<std::size_t>(opcode)];
}

bool OpcodeInfo::takes(DType type) const {
  switch (accepts) {
    case Accepts::Numbers: return is_integer(type) || is_float(type);
    case Accepts::Floats: return is_float(type);
    case Accepts::Integers: return is_integer(type);
    case Accepts::Bits: return is_integer(type) || type == DType::Bool;
    default: return !is_coded(type);
  }
}

bool Instruction::operator==(const Instruction& other) const {
  return opcode == other.opcode && type == other.type && args == other.args && integer == other.integer &&
         std::bit_cast<std::uint64_t>(real) == std::bit_cast<std::uint64_t>(other.real);
}

Expr Expr::identity(DType type) { return {{{Opcode::Input, type}}, {0}}; }

bool Expr::is_identity() const {
  return results.size() == 1 && code[results[0]].opcode == Opcode::Input && code[results[0]].args[0] == 0;
}

int Expr::add(const Instruction& instruction) {
  const auto position = static_cast<int>(std::ranges::find(code, instruction) - code.begin());
  if (position == std::ssize(code)) code.push_back(instruction);
  return position;
}

int Expr::input(int number, DType type) { return add({Opcode::Input, type, {number}}); }

int Expr::constant(const Tensor& scalar) {
  Instruction instruction{Opcode::Constant, scalar.dtype()};
  dispatch(scalar.dtype(), [&]<class T>(T) {
    const T value = *static_cast<const T*>(scalar.data());
    if constexpr (std::is_integral_v<T>) {
      instruction.integer = static_cast<std::int64_t>(+value);
    } else {
      instruction.real = value;
    }
  });
  return add(instruction);
}

std::vector<int> Expr::inline_call(const Expr& other, const std::vector<int>& arguments) {
  std::vector<int> moved;
  for (Instruction instruction : other.code) {
    for (int i = 0; i < info(instruction.opcode).arity; ++i) instruction.args[i] = moved[instruction.args[i]];
    moved.push_back(instruction.opcode == Opcode::Input ? arguments[instruction.args[0]] : add(instruction));
  }
  std::vector<int> positions;
  for (const int result : other.results) positions.push_back(moved[result]);
  return positions;
}

std::string Expr::to_string() const {
  constexpr std::size_t kLongest = 80;  // longer parts get a name, so that shared ones are not repeated
  std::vector<std::string> parts;
  std::string text;
  for (const Instruction& step : code) {
    std::string part;
    if (step.opcode == Opcode::Input) {
      part = fmt::format("x{}", step.args[0]);
    } else if (step.opcode == Opcode::Constant) {
      part = is_float(step.type) ? fmt::format("{:g}", step.real) : std::to_string(step.integer);
    } else {
      const OpcodeInfo& row = info(step.opcode);
      part = step.opcode == Opcode::Cast ? name_of(step.type) : row.function;
      for (int i = 0; i < row.arity; ++i) part += (i == 0 ? "(" : ", ") + parts[step.args[i]];
      part += ")";
    }
    if (part.size() > kLongest) {
      text += fmt::format("t{} = {}; ", parts.size(), part);
      part = fmt::format("t{}", parts.size());
    }
    parts.push_back(std::move(part));
  }
  for (std::size_t i = 0; i < results.size(); ++i) text += (i == 0 ? "" : ", ") + parts[results[i]];
  return text;
}

}  // namespace tempra::ir
