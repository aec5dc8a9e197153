#include <algorithm>

#include "core/dtype.h"
#include "ir/build_ops.h"

namespace tempra::ir {
namespace {

// The one number that fills a constant, looking through broadcasts.
const Tensor* uniform_value(Value x) {
  while (x.producer() != nullptr && x.producer()->is<Broadcast, Reshape>()) x = x.operand(0);
  const Constant* constant = x.producer() == nullptr ? nullptr : x.producer()->as<Constant>();
  return constant != nullptr && constant->value.size() == 1 ? &constant->value : nullptr;
}

Value convert(Value x, Opcode opcode, DType type) {
  Expr expr;
  expr.results = {expr.add({opcode, type, {expr.input(0, x.dtype())}})};
  return x.builder().add(Map{std::move(expr)}, {x}, Type{type, x.shape()});
}

}  // namespace

Value apply(Opcode opcode, const std::vector<Operand>& operands) {
  const OpcodeInfo& row = info(opcode);
  ensure(std::ssize(operands) == row.arity, "an opcode has the wrong number of operands");
  const std::size_t first_data = opcode == Opcode::Select ? 1 : 0;
  Builder* builder = nullptr;
  std::optional<DType> type;
  Dims shape;
  bool varies = false;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value& x = operands[i].value;
    if (!x) continue;
    builder = &x.builder();
    shape = broadcast_shapes(*builder, shape, x.shape());
    varies = varies || uniform_value(x) == nullptr;
    if (i < first_data) {
      if (x.dtype() != DType::Bool) fail("a condition must be bool, not {}", tempra::name_of(x.dtype()));
    } else if (type.value_or(x.dtype()) != x.dtype()) {
      fail("{} needs operands of one type, not {} and {}", row.name, tempra::name_of(*type),
           tempra::name_of(x.dtype()));
    } else {
      type = x.dtype();
    }
  }
  ensure(builder != nullptr && type, "an operation has only literals");
  if (!row.takes(*type)) fail("{} is not defined for {}", row.name, tempra::name_of(*type));

  Expr expr;
  Values inputs;
  Instruction instruction{opcode, row.gives == OpcodeInfo::Gives::Bool ? DType::Bool : *type};
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Value& x = operands[i].value;
    if (!x) {
      instruction.args[i] = expr.constant(scalar_tensor(operands[i].number, *type));
    } else if (const Tensor* number = uniform_value(x)) {
      instruction.args[i] = expr.constant(*number);
    } else {
      instruction.args[i] = expr.input(static_cast<int>(inputs.size()), x.dtype());
      inputs.push_back(broadcast_to(x, shape));
    }
  }
  expr.results = {expr.add(instruction)};
  const Value result =
      builder->add(Map{std::move(expr)}, inputs, Type{instruction.type, varies ? shape : Dims{}});
  return broadcast_to(result, shape);
}

Value cast(Value x, DType type) {
  if (x.dtype() == type) return x;
  // Operators that take such a type decode it first.
  for (const DType end : {x.dtype(), type}) {
    if (is_coded(end))
      fail("the operator does not compute in {}. Cast its tensors to float32.", name_of(end));
  }
  if (x.producer() != nullptr && x.producer()->is<Broadcast>())
    return broadcast_to(cast(x.operand(0), type), x.shape());
  return convert(x, Opcode::Cast, type);
}

Value bitcast(Value x, DType type) {
  if (size_of(x.dtype()) != size_of(type)) {
    fail("{} and {} differ in size, so one cannot be read as the other", tempra::name_of(x.dtype()),
         tempra::name_of(type));
  }
  return x.dtype() == type ? x : convert(x, Opcode::Bitcast, type);
}

}  // namespace tempra::ir
