#include <algorithm>
#include <cmath>

#include "core/dtype.h"
#include "passes/list.h"
#include "passes/term.h"

namespace tempra::passes {
namespace {

using ir::Instruction;
using ir::Opcode;

/// Whether the last bit of an operand can change the result by a whole step.
bool is_abrupt(const Instruction& instruction) {
  switch (instruction.opcode) {
    case Opcode::Floor:
    case Opcode::Ceil:
    case Opcode::Round:
    case Opcode::Rem:
    case Opcode::Bitcast: return true;
    case Opcode::Cast: return !is_float(instruction.type);
    default: return info(instruction.opcode).gives == ir::OpcodeInfo::Gives::Bool;
  }
}

/// For each value, whether its last bit may matter, as in index arithmetic and quantisation. It cannot after
/// a long sum or a transcendental function, which each device rounds in its own way.
std::vector<bool> find_delicate(const ir::Graph& graph) {
  std::vector<bool> delicate(graph.values.size());
  for (const ir::ValueId output : graph.outputs) delicate[output] = true;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    bool matters =
        node->outputs.size() != 1 || node->is<ir::If, ir::Loop, ir::Call>() || delicate[node->outputs[0]];
    if (node->is<ir::MatMul, ir::Conv, ir::Softmax, ir::Normalize>()) matters = false;
    if (const auto* map = node->as<ir::Map>()) {
      const Opcode last = map->expr.code[map->expr.results[0]].opcode;
      matters = (matters && (last < Opcode::Exp || last > Opcode::Atanh)) ||
                std::ranges::any_of(map->expr.code, is_abrupt);
    }
    for (const ir::ValueId input : node->inputs) delicate[input] = delicate[input] || matters;
  }
  return delicate;
}

/// Appends instructions to an expression, each in its cheapest form.
class Peephole {
 public:
  explicit Peephole(bool exact) : exact_(exact) {}

  int add(const Instruction& instruction) {
    type_ = instruction.type;
    const auto [a, b, c] = instruction.args;
    std::optional<int> better;
    switch (instruction.opcode) {
      case Opcode::Add: better = is(a, 0) ? b : is(b, 0) ? a : better; break;
      case Opcode::Sub: better = is(b, 0) ? a : better; break;
      case Opcode::Mul: better = is(a, 1) ? b : is(b, 1) ? a : better; break;
      case Opcode::Div: better = is(b, 1) ? a : quotient(a, b); break;
      case Opcode::Pow: better = power(a, b); break;
      case Opcode::Select: better = is(a, 1) ? b : is(a, 0) ? c : better; break;
      case Opcode::And: better = type_ != DType::Bool ? better : is(a, 1) ? b : is(b, 1) ? a : better; break;
      case Opcode::Less: better = is_position(a) && is(b, 0) ? truth(false) : better; break;
      case Opcode::LessEqual: better = is(a, 0) && is_position(b) ? truth(true) : better; break;
      case Opcode::Cast: better = expr.code[a].type == type_ ? a : better; break;
      default: break;
    }
    return better ? *better : expr.add(instruction);
  }

  ir::Expr expr;
  /// The inputs that are never negative.
  std::vector<int> positions;

 private:
  bool is_position(int x) const { return std::ranges::contains(positions, x); }
  int truth(bool value) { return expr.add({Opcode::Constant, DType::Bool, {}, 0, value ? 1 : 0}); }
  bool is(int position, double number) const {
    const Instruction& x = expr.code[position];
    return x.opcode == Opcode::Constant &&
           (is_float(x.type) ? x.real : static_cast<double>(x.integer)) == number;
  }
  int apply(Opcode opcode, int a, int b = 0) { return expr.add({opcode, type_, {a, b}}); }
  int real(double value) { return expr.add({Opcode::Constant, type_, {}, value}); }

  std::optional<int> quotient(int x, int divisor) {
    if (expr.code[divisor].opcode != Opcode::Constant || type_ != DType::F32) return std::nullopt;
    const auto inverse = static_cast<float>(1 / expr.code[divisor].real);
    int exponent = 0;
    const bool is_power_of_two = std::fabs(std::frexp(expr.code[divisor].real, &exponent)) == 0.5;
    if (!std::isnormal(inverse) || (exact_ && !is_power_of_two)) return std::nullopt;
    return apply(Opcode::Mul, x, real(inverse));
  }

  std::optional<int> power(int x, int exponent) {
    if (is(exponent, 1)) return x;
    if (is(exponent, 2)) return apply(Opcode::Mul, x, x);
    if (is(exponent, 3)) return apply(Opcode::Mul, apply(Opcode::Mul, x, x), x);
    if (!is_float(type_)) return std::nullopt;
    if (is(exponent, 0.5)) return apply(Opcode::Sqrt, x);
    if (is(exponent, -1)) return apply(Opcode::Div, real(1), x);
    if (!is(exponent, -0.5)) return std::nullopt;
    const int root = apply(Opcode::Sqrt, x);
    return apply(Opcode::Div, real(1), root);
  }

  bool exact_;
  DType type_ = DType::F32;
};

/// Rebuilds an expression, and leaves in `inputs` those that are not uniform constants.
ir::Expr simplified(const ir::Expr& old, Values& inputs, bool exact) {
  Peephole peephole(exact);
  Values kept;
  std::vector<int> moved;
  for (Instruction instruction : old.code) {
    if (instruction.opcode != Opcode::Input) {
      for (int i = 0; i < info(instruction.opcode).arity; ++i)
        instruction.args[i] = moved[instruction.args[i]];
      moved.push_back(peephole.add(instruction));
    } else if (const auto element = uniform_element(inputs[instruction.args[0]])) {
      moved.push_back(peephole.expr.constant(*element));
    } else {
      moved.push_back(peephole.expr.input(static_cast<int>(kept.size()), instruction.type));
      kept.push_back(inputs[instruction.args[0]]);
      if (made_by<ir::Iota>(before_movement(kept.back())) != nullptr)
        peephole.positions.push_back(moved.back());
    }
  }
  peephole.expr.results = {moved[old.results[0]]};
  inputs = std::move(kept);
  return std::move(peephole.expr);
}

/// Applies an expression before its inputs are broadcast, as far as they all are.
Value apply_once(ir::Builder& builder, ir::Expr expr, Values inputs, const ir::Type& type) {
  Dims shape(type.shape.size(), 1);
  for (Value& input : inputs) {
    if (made_by<ir::Broadcast>(input) != nullptr) input = input.operand(0);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& length = input.shape()[axis];
      if (length != 1) shape[axis] = shape[axis] == 1 || shape[axis] == length ? length : type.shape[axis];
    }
  }
  for (Value& input : inputs) input = broadcasted(input, shape);
  return broadcasted(builder.add(ir::Map{std::move(expr)}, inputs, ir::Type{type.dtype, shape}), type.shape);
}

/// ONNX has no Expm1, so models spell it exp(x) - 1, which is slower and loses its precision near zero.
Value with_expm1(Value y) {
  const Term term(y);
  const Value x = term.operand(Opcode::Sub, 0).operand(Opcode::Exp).value();
  return x && term.operand(Opcode::Sub, 1).number() == 1 ? broadcasted(expm1(x), y.shape()) : y;
}

}  // namespace

ir::Graph simplify_arithmetic(const ir::Graph& graph, const Target& /*target*/) {
  const std::vector<bool> delicate = find_delicate(graph);
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, Values inputs) -> Values {
    const auto* map = node.as<ir::Map>();
    if (map == nullptr) return rewriter.copy(node, inputs);
    const bool exact = delicate[node.outputs[0]] || std::ranges::any_of(map->expr.code, is_abrupt);
    ir::Expr expr = simplified(map->expr, inputs, exact);
    const Instruction& result = expr.code[expr.results[0]];
    if (result.opcode == Opcode::Input) return {inputs[result.args[0]]};
    if (result.opcode == Opcode::Constant) {
      expr = {{result}, {0}};
      inputs.clear();
    }
    return {
        with_expm1(apply_once(rewriter.builder, std::move(expr), std::move(inputs), rewriter.type(node)))};
  });
}

}  // namespace tempra::passes
