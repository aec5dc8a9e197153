#include "cuda/generate/scalar_source.h"

#include <algorithm>

#include "core/dtype.h"

namespace tempra::cuda {
namespace {

using ir::Instruction;
using ir::Opcode;

std::string literal(const Instruction& constant) {
  if (constant.type == DType::F64)
    return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<std::uint64_t>(constant.real));
  if (is_float(constant.type)) return float_literal(static_cast<float>(constant.real));
  return fmt::format("static_cast<{}>({:#x}ULL)", wide_type(constant.type),
                     static_cast<std::uint64_t>(constant.integer));
}

std::string call(const Instruction& step, bool quick) {
  const ir::OpcodeInfo& row = info(step.opcode);
  if (quick && step.type == DType::F32) {
    if (step.opcode == Opcode::Div) return fmt::format("__fdividef(t{}, t{})", step.args[0], step.args[1]);
    constexpr Opcode kQuick[] = {Opcode::Exp, Opcode::Sigmoid, Opcode::Tanh, Opcode::Erf};
    if (std::ranges::contains(kQuick, step.opcode))
      return fmt::format("quick::{}(t{})", row.function, step.args[0]);
  }
  std::string text = fmt::format("scalar::{}", row.function);
  for (int i = 0; i < row.arity; ++i) text += fmt::format("{}t{}", i == 0 ? "(" : ", ", step.args[i]);
  return text + ")";
}

bool is_operand(const ir::Expr& expr, int position) {
  return std::ranges::any_of(expr.code, [&](const Instruction& step) {
    return std::count(step.args.begin(), step.args.begin() + info(step.opcode).arity, position) != 0;
  });
}

// Rounding and comparing can turn a tiny error into a large one.
bool is_smooth(const ir::Expr& expr) {
  return std::ranges::none_of(expr.code, [](const Instruction& step) {
    return step.opcode == Opcode::Floor || step.opcode == Opcode::Ceil || step.opcode == Opcode::Round ||
           step.opcode == Opcode::Equal || step.opcode == Opcode::Log || is_integer(step.type);
  });
}

}  // namespace

std::string_view stored_type(DType type) {
  constexpr std::string_view kNames[] = {"bool",          "signed char",    "short", "int", "i64",
                                         "unsigned char", "unsigned short", "u32",   "u64", "Half",
                                         "BFloat",        "float",          "double"};
  return kNames[static_cast<int>(is_coded(type) ? DType::U8 : type)];
}

std::string_view wide_type(DType type) { return stored_type(is_half(type) ? DType::F32 : type); }

std::string_view functor_for(ir::Combine combine) {
  constexpr std::string_view kNames[] = {"Replace", "Sum", "Product", "Min", "Max"};
  return kNames[static_cast<int>(combine)];
}

std::string float_literal(float value) {
  return fmt::format("__uint_as_float({:#x}U)", std::bit_cast<std::uint32_t>(value));
}

std::string statements_for(const ir::Expr& expr, const std::vector<std::string>& inputs,
                           const std::vector<std::string>& outputs, bool quick) {
  quick = quick && is_smooth(expr);
  std::string text;
  for (int i = 0; i < std::ssize(expr.code); ++i) {
    const Instruction& step = expr.code[i];
    const std::string_view stored = stored_type(step.type), wide = wide_type(step.type);
    std::string value;
    if (step.opcode == Opcode::Input) {
      value = inputs[step.args[0]];
    } else if (step.opcode == Opcode::Constant) {
      value = literal(step);
    } else if (step.opcode == Opcode::Bitcast) {
      value = fmt::format("widen(bit_cast<{}>(narrow<{}>(t{})))", stored,
                          stored_type(expr.code[step.args[0]].type), step.args[0]);
    } else {
      value = step.opcode == Opcode::Cast ? fmt::format("scalar::cast<{}>(t{})", wide, step.args[0])
                                          : call(step, quick);
      // A half that is only stored is rounded by its store.
      if (is_half(step.type) && is_operand(expr, i))
        value = fmt::format("widen(narrow<{}>({}))", stored, value);
    }
    text += fmt::format("    const {} t{} = {};\n", wide, i, value);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i)
    text += fmt::format("    {} = t{};\n", outputs[i], expr.results[i]);
  return text;
}

}  // namespace tempra::cuda
