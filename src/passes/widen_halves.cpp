#include <algorithm>

#include "core/dtype.h"
#include "ir/narrowing.h"
#include "passes/list.h"
#include "passes/rewriter.h"

// A value that was a half stays one while it is only moved, and is F32 from the first arithmetic on. So only
// the model's own casts, its outputs and its branches round.
namespace tempra::passes {
namespace {

using ir::Opcode;

DType wide(DType type) { return is_half(type) ? DType::F32 : type; }

int converted(ir::Expr& expr, int position, DType type) {
  return expr.code[position].type == type ? position : expr.add({Opcode::Cast, type, {position}});
}

/// `input_type` gives the new type of each input, from its instruction.
template <class InputType>
ir::Expr widened(const ir::Expr& old, InputType input_type) {
  ir::Expr expr;
  std::vector<int> moved;
  for (ir::Instruction instruction : old.code) {
    const bool reads_bits = instruction.opcode == Opcode::Bitcast;
    for (int i = 0; i < info(instruction.opcode).arity; ++i) {
      const DType type = old.code[instruction.args[i]].type;
      instruction.args[i] = converted(expr, moved[instruction.args[i]], reads_bits ? type : wide(type));
    }
    if (instruction.opcode == Opcode::Cast) {
      moved.push_back(
          converted(expr, instruction.args[0], is_narrowing(instruction) ? DType::F32 : instruction.type));
      continue;
    }
    if (instruction.opcode == Opcode::Input) {
      instruction.type = input_type(instruction);
    } else if (!reads_bits) {
      instruction.type = wide(instruction.type);
    }
    moved.push_back(expr.add(instruction));
  }
  for (const int result : old.results) expr.results.push_back(moved[result]);
  return expr;
}

Values widen_map(Rewriter& rewriter, const ir::Node& node, Values inputs) {
  const ir::Expr& old = node.as<ir::Map>()->expr;
  // Casts of their own keep arithmetic recognisable, and fold into constants.
  const Opcode last = old.code[old.results[0]].opcode;
  if (last != Opcode::Bitcast) {
    for (Value& input : inputs) input = cast(input, wide(input.dtype()));
  }
  ir::Expr expr = widened(old, [&](const ir::Instruction& input) { return inputs[input.args[0]].dtype(); });
  if (expr.is_identity()) return {inputs[0]};
  ir::Type type{expr.result_type(), rewriter.type(node).shape};
  return {rewriter.builder.add(ir::Map{std::move(expr)}, inputs, std::move(type))};
}

ir::Op widen_operation(ir::Op op) {
  if (auto* recurrent = std::get_if<ir::Recurrent>(&op)) {
    for (ir::Recurrent::Stage& stage : recurrent->stages) {
      stage.update = widened(stage.update, [](const ir::Instruction& input) { return wide(input.type); });
      for (int& state : stage.update.results)
        state = converted(stage.update, state, wide(stage.update.code[state].type));
    }
  }
  return op;
}

}  // namespace

ir::Graph widen_halves(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, Values inputs) {
    const auto was_half = [&](ir::ValueId value) { return is_half(graph.type(value).dtype); };
    if (node.is<ir::Map>() &&
        std::ranges::any_of(node.as<ir::Map>()->expr.code, is_half, &ir::Instruction::type)) {
      return widen_map(rewriter, node, inputs);
    }
    if (std::ranges::none_of(node.inputs, was_half)) return rewriter.copy(node, inputs);

    const bool moves = node.is<ir::Reshape, ir::Transpose, ir::Broadcast, ir::Slice, ir::Concat>();
    const bool stays = node.is<ir::If, ir::Loop, ir::Call>() ||
                       (moves && std::ranges::all_of(inputs, is_half, &Value::dtype));
    const auto new_type = [&](ir::ValueId old) {
      return stays ? graph.type(old).dtype : wide(graph.type(old).dtype);
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = cast(inputs[i], new_type(node.inputs[i]));
    std::vector<ir::Type> results;
    for (const ir::ValueId output : node.outputs)
      results.push_back({new_type(output), graph.type(output).shape});
    if (node.is<ir::MatMul, ir::Conv, ir::Attention>()) {
      rewriter.builder.precision =
          rewriter.type(node).dtype == DType::F16 ? Precision::FP16 : Precision::BF16;
    }
    return rewriter.builder.add(widen_operation(node.op), inputs, std::move(results));
  });
}

}  // namespace tempra::passes
