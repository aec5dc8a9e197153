#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "ir/opcodes.h"
#include "tempra/tensor.h"

namespace tempra::ir {

enum class Opcode : std::uint8_t {
  Input,     ///< the expression's input number `args[0]`
  Constant,  ///< `real` for a float type, and otherwise `integer`
  Cast,      ///< scalar::cast, rounding to nearest even where the result is a float
  Bitcast,   ///< between types of one size
#define TEMPRA_ENUMERATE(name, ...) name,
  TEMPRA_OPCODES(TEMPRA_ENUMERATE)
#undef TEMPRA_ENUMERATE
};

struct OpcodeInfo {
  enum class Accepts : std::uint8_t { Any, Numbers, Floats, Integers, Bits };
  enum class Gives : std::uint8_t { Same, Bool };
  std::string_view name, function;
  int arity;
  Accepts accepts;
  Gives gives;

  bool takes(DType type) const;
};
const OpcodeInfo& info(Opcode opcode);

struct Instruction {
  Opcode opcode = Opcode::Input;
  /// The result's type. Arithmetic on F16 and BF16 is done in F32 and rounded.
  DType type = DType::F32;
  /// Earlier instructions, by position.
  std::array<int, 3> args{};
  double real = 0;
  std::int64_t integer = 0;

  /// Compares constants by their bits.
  bool operator==(const Instruction& other) const;
};

/// A scalar function from some inputs to some results, as straight-line code.
struct Expr {
  std::vector<Instruction> code;
  std::vector<int> results;

  /// The function that returns its one input.
  static Expr identity(DType type);
  bool is_identity() const;

  /// These append an instruction, unless an equal one is there, and return its position.
  int add(const Instruction& instruction);
  int input(int number, DType type);
  /// The one element of a host tensor, as a constant.
  int constant(const Tensor& scalar);
  /// Appends the code of `other`, with its inputs taken from `arguments`. Returns its results' positions.
  std::vector<int> inline_call(const Expr& other, const std::vector<int>& arguments);

  DType result_type(std::size_t result = 0) const { return code[results[result]].type; }
  /// "max(add(x0, x1), 0)".
  std::string to_string() const;
  bool operator==(const Expr&) const = default;
};

}  // namespace tempra::ir
