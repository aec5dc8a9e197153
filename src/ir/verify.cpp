#include <algorithm>
#include <numeric>
#include <utility>

#include "core/dtype.h"
#include "ir/graph.h"

namespace tempra::ir {
namespace {

void expect(bool holds, const char* what) {
  if (!holds) fail("{}", what);
}

/// Lengths that differ only in form may be equal by a requirement.
bool may_equal(const Dim& a, const Dim& b) { return !(a - b).is_constant() || a == b; }

Dims part(const Dims& shape, std::size_t first, std::size_t end) {
  return {shape.begin() + first, shape.begin() + end};
}

Dims operator+(Dims a, const Dims& b) {
  a.append_range(b);
  return a;
}

void verify_expr(const Expr& expr, const std::vector<DType>& inputs) {
  for (int i = 0; i < std::ssize(expr.code); ++i) {
    const Instruction& step = expr.code[i];
    const OpcodeInfo& row = info(step.opcode);
    for (int a = 0; a < row.arity; ++a)
      expect(step.args[a] >= 0 && step.args[a] < i, "an argument comes after its use");
    const auto type = [&](int a) { return expr.code[step.args[a]].type; };
    if (step.opcode == Opcode::Input) {
      expect(step.args[0] < std::ssize(inputs) && inputs[step.args[0]] == step.type,
             "an input has another type");
    } else if (step.opcode == Opcode::Bitcast) {
      expect(size_of(type(0)) == size_of(step.type), "a bitcast changes the size");
    } else if (step.opcode == Opcode::Cast || step.opcode == Opcode::Constant) {
      expect(!is_coded(step.type) && (row.arity == 0 || !is_coded(type(0))), "a coded type is computed with");
    } else {
      const DType data = type(row.arity - 1);
      for (int a = 0; a < row.arity; ++a) {
        expect(type(a) == (step.opcode == Opcode::Select && a == 0 ? DType::Bool : data),
               "arguments differ in type");
      }
      expect(row.takes(data), "an opcode does not take its arguments' type");
      expect(step.type == (row.gives == OpcodeInfo::Gives::Bool ? DType::Bool : data),
             "a result has the wrong type");
    }
  }
  for (const int result : expr.results)
    expect(result >= 0 && result < std::ssize(expr.code), "a result is missing");
}

/// Checks whichever primitive it is called with.
struct Verifier {
  std::vector<Type> in, out;

  void counts(std::size_t inputs, std::size_t outputs = 1) const {
    expect(in.size() == inputs && out.size() == outputs, "it has the wrong number of operands or results");
  }
  static void same(const Type& actual, const Type& wanted) {
    if (actual != wanted) fail("{} stands where {} belongs", to_string(actual), to_string(wanted));
  }
  static void alike(const Type& a, const Type& b) {
    if (a.dtype == b.dtype && std::ranges::equal(a.shape, b.shape, may_equal)) return;
    fail("{} stands where {} belongs", to_string(a), to_string(b));
  }
  void unary(int rank) const {
    counts(1);
    expect(in[0].dtype == out[0].dtype && out[0].rank() == rank, "its result has the wrong type or rank");
  }
  void check_axes(const std::vector<int>& axes) const {
    expect(std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end(),
           "its axes are not ascending");
    expect(axes.empty() || (axes.front() >= 0 && axes.back() < in[0].rank()), "an axis is out of range");
  }
  Dims reduced(const std::vector<int>& axes) const {
    counts(1);
    check_axes(axes);
    Dims shape = in[0].shape;
    for (const int axis : axes) shape[axis] = 1;
    return shape;
  }
  void slides(const Sliding& x) const {
    const std::size_t axes = x.taps.size();
    expect(x.strides.size() == axes && x.dilations.size() == axes && x.pads.size() == axes,
           "its lists differ in length");
    expect(in[0].shape.size() == axes + 2 && out[0].shape.size() == axes + 2,
           "its ranks do not fit its window");
    expect(in[0].dtype == out[0].dtype && in[0].shape[0] == out[0].shape[0],
           "its result has another type or batch");
  }

  void operator()(const Constant& op) const {
    counts(0);
    same(out[0], {op.value.dtype(), to_dims(op.value.shape())});
  }
  void operator()(const Iota& /*op*/) const {
    counts(0);
    same(out[0], {DType::I64, {product(out[0].shape)}});
  }
  void operator()(const DimValue& op) const {
    counts(0);
    expect(out[0].dtype == DType::I64 && product(out[0].shape) == std::ssize(op.values),
           "its result has the wrong type");
  }
  void operator()(const Map& op) const {
    counts(in.size());
    std::vector<DType> types;
    for (const Type& input : in) {
      same(input, {input.dtype, out[0].shape});
      types.push_back(input.dtype);
    }
    verify_expr(op.expr, types);
    expect(op.expr.results.size() == 1 && op.expr.result_type() == out[0].dtype,
           "its result has the wrong type");
  }
  void operator()(const Reshape& /*op*/) const {
    counts(1);
    alike({in[0].dtype, {product(in[0].shape)}}, {out[0].dtype, {product(out[0].shape)}});
  }
  void operator()(const Transpose& op) const {
    counts(1);
    std::vector<int> axes(in[0].rank());
    std::ranges::iota(axes, 0);
    expect(std::ranges::is_permutation(op.order, axes), "its order is no permutation");
    Dims shape;
    for (const int axis : op.order) shape.push_back(in[0].shape[axis]);
    same(out[0], {in[0].dtype, shape});
  }
  void operator()(const Broadcast& /*op*/) const {
    unary(in.at(0).rank());
    const auto fits = [](const Dim& from, const Dim& to) {
      return may_equal(from, 1) || may_equal(from, to);
    };
    expect(std::ranges::equal(in[0].shape, out[0].shape, fits), "it repeats an axis whose length is not 1");
  }
  void operator()(const Slice& op) const {
    unary(in.at(0).rank());
    expect(op.starts.size() == in[0].shape.size() && op.steps.size() == op.starts.size(),
           "its lists do not fit its rank");
    for (int axis = 0; axis < in[0].rank(); ++axis) {
      if (out[0].shape[axis].lower_bound() <= 0) continue;
      for (const Dim& end : {op.starts[axis], op.starts[axis] + (out[0].shape[axis] - 1) * op.steps[axis]}) {
        expect(end.upper_bound() >= 0 && (in[0].shape[axis] - end).upper_bound() > 0, "it is out of range");
      }
    }
  }
  void operator()(const Concat& op) const {
    counts(std::max<std::size_t>(in.size(), 1));
    check_axes({op.axis});
    Type whole = in[0];
    whole.shape[op.axis] = 0;
    for (Type input : in) {
      const Dim length = std::exchange(input.shape.at(op.axis), whole.shape[op.axis]);
      same(input, whole);
      whole.shape[op.axis] = whole.shape[op.axis] + length;
    }
    same(out[0], whole);
  }
  void operator()(const Gather& op) const {
    counts(2);
    check_axes({op.axis});
    same(in[1], {DType::I64, in[1].shape});
    const Dims& data = in[0].shape;
    same(out[0], {in[0].dtype, part(data, 0, op.axis) + in[1].shape + part(data, op.axis + 1, data.size())});
  }
  void operator()(const Scatter& /*op*/) const {
    counts(3);
    check_axes({0});
    same(in[1], {DType::I64, {product(in[1].shape)}});
    same(in[2], {in[0].dtype, in[1].shape + part(in[0].shape, 1, in[0].rank())});
    same(out[0], in[0]);
  }
  void operator()(const Reduce& op) const { same(out.at(0), {in.at(0).dtype, reduced(op.axes)}); }
  void operator()(const ArgReduce& op) const { same(out.at(0), {DType::I64, reduced({op.axis})}); }
  void operator()(const Cumulate& op) const {
    reduced({op.axis});
    same(out[0], in[0]);
  }
  void operator()(const TopK& /*op*/) const {
    counts(1, 2);
    check_axes({0});
    same(out[0],
         {in[0].dtype, part(in[0].shape, 0, in[0].rank() - 1) + Dims{out[0].shape.at(in[0].rank() - 1)}});
    same(out[1], {DType::I64, out[0].shape});
  }
  void operator()(const Window& op) const {
    counts(1);
    slides(op.sliding);
    expect(op.combine == Combine::Sum || op.combine == Combine::Max, "it combines by neither Sum nor Max");
    expect(in[0].shape.back() == out[0].shape.back(), "it changes the channels");
  }
  void operator()(const MatMul& /*op*/) const {
    counts(2);
    const int rank = in[0].rank();
    expect(rank >= 2 && out[0].rank() == rank, "its ranks are wrong");
    const Dims batch = in[1].rank() == 2 ? Dims{} : part(in[0].shape, 0, rank - 2);
    same(in[1], {in[0].dtype, batch + Dims{in[0].shape.back(), out[0].shape.back()}});
    same(out[0], {in[0].dtype, part(in[0].shape, 0, rank - 1) + Dims{out[0].shape.back()}});
  }
  void operator()(const Conv& op) const {
    counts(2);
    slides(op.sliding);
    expect(op.sliding.taps.size() >= 2 && is_constant(in[1].shape), "it has too few axes, or open weights");
    const auto inputs = exact_div(in[0].shape.back(), op.groups);
    expect(inputs && exact_div(out[0].shape.back(), op.groups), "its channels do not form its groups");
    same(in[1], {in[0].dtype, Dims{out[0].shape.back()} + to_dims(op.sliding.taps) + Dims{*inputs}});
  }
  void operator()(const Recurrent& op) const {
    counts(2 + op.stages.size(), 2);
    expect(in[0].rank() == 4 && in[1].rank() == 3, "its ranks are wrong");
    const Dims& x = in[0].shape;
    const std::int64_t states = in[1].shape[0].value();
    same(in[1], {in[0].dtype, {states, x[1], x[3]}});
    same(out[0], {in[0].dtype, {x[0], x[1], x[3]}});
    same(out[1], in[1]);
    for (std::size_t i = 0; i < op.stages.size(); ++i) {
      const std::int64_t gates = in[2 + i].shape.at(0).value();
      const auto& [source, update] = op.stages[i];
      same(in[2 + i], {in[0].dtype, {gates, x[3], x[3]}});
      verify_expr(update, std::vector(x[2].value() + gates + states, in[0].dtype));
      expect(source >= 0 && source < states && std::ssize(update.results) == states,
             "a stage does not fit the states");
    }
  }
  void operator()(const Softmax& /*op*/) const { (*this)(Normalize{{0}}); }
  void operator()(const Normalize& op) const {
    reduced(op.axes);
    expect(is_float(in[0].dtype), "it needs floats");
    same(out[0], in[0]);
  }
  void operator()(const Attention& /*op*/) const {
    counts(in.size() == 4 ? 4 : 3);
    const int rank = in[0].rank();
    expect(rank >= 2 && in[2].rank() == rank, "its ranks are wrong");
    const Dims batch = part(in[0].shape, 0, rank - 2);
    const Dim m = in[0].shape[rank - 2], d = in[0].shape.back(), n = in[2].shape[rank - 2],
              e = in[2].shape.back();
    alike(in[1], {in[0].dtype, batch + Dims{n, d}});
    alike(in[2], {in[0].dtype, batch + Dims{n, e}});
    if (in.size() == 4) alike(in[3], {in[0].dtype, batch + Dims{m, n}});
    alike(out[0], {in[0].dtype, batch + Dims{m, e}});
  }
  void operator()(const Resample& op) const {
    counts(1 + 2 * op.axes.size());
    check_axes(op.axes);
    Type result = in[0];
    for (std::size_t i = 0; i < op.axes.size(); ++i) {
      const Dims& table = in[1 + 2 * i].shape;
      same(in[1 + 2 * i], {DType::I64, {table.at(0), table.at(1)}});
      same(in[2 + 2 * i], {in[0].dtype, table});
      result.shape[op.axes[i]] = table[0];
    }
    same(out[0], result);
  }
  void operator()(const Suppress& /*op*/) const {
    counts(4);
    const Dim problems = in[0].shape.at(0), count = in[0].shape.at(1);
    same(in[0], {in[0].dtype, {problems, count, 4}});
    same(in[1], {DType::I64, {problems}});
    same(in[2], {in[0].dtype, {}});
    same(in[3], {DType::I64, {}});
    same(out[0], {DType::Bool, {problems, count}});
  }
  void operator()(const ReadSizes& op) const {
    counts(1, 0);
    same({in[0].dtype, {product(in[0].shape)}}, {DType::I64, {std::ssize(op.symbols)}});
  }
  void operator()(const Require& /*op*/) const { counts(0, 0); }
  void operator()(const Call& op) const { expect(op.kernel != nullptr, "it has no kernel"); }
  void operator()(const If& op) const {
    same(in.at(0), {DType::Bool, {}});
    for (const Graph* branch : {op.then_branch.get(), op.else_branch.get()}) {
      verify(*branch);
      counts(branch->inputs.size() + 1, branch->outputs.size());
      for (std::size_t i = 1; i < in.size(); ++i) alike(in[i], branch->type(branch->inputs[i - 1]));
      for (std::size_t i = 0; i < out.size(); ++i) alike(out[i], branch->type(branch->outputs[i]));
    }
  }
  void operator()(const Loop& op) const {
    const Graph& body = *op.body;
    verify(body);
    counts(body.inputs.size() + 1, body.outputs.size() - 1);
    same(in[0], {DType::I64, {}});
    same(in.at(1), {DType::Bool, {}});
    same(body.type(body.outputs[0]), in[1]);
    for (std::size_t i = 2; i < in.size(); ++i) alike(in[i], body.type(body.inputs[i - 1]));
    for (int i = 0; i < std::ssize(out); ++i) {
      Type made = body.type(body.outputs[i + 1]);
      if (i >= op.carried) made.shape.insert(made.shape.begin(), out[i].shape.at(0));
      alike(out[i], made);
    }
  }
};

}  // namespace

void verify(const Graph& graph) {
  const auto exists = [&](ValueId value) { return value >= 0 && value < std::ssize(graph.values); };
  expect(std::ranges::all_of(graph.outputs, exists), "an output of the graph does not exist");
  for (int i = 0; i < std::ssize(graph.nodes); ++i) {
    const Node& node = graph.nodes[i];
    try {
      Verifier verifier;
      for (const ValueId input : node.inputs) {
        expect(exists(input) && graph.values[input].producer < i, "an operand is not made before it");
        verifier.in.push_back(graph.type(input));
      }
      for (const ValueId output : node.outputs) {
        expect(exists(output) && graph.values[output].producer == i, "a result names another producer");
        verifier.out.push_back(graph.type(output));
      }
      std::visit(verifier, node.op);
    } catch (const std::exception& error) {
      fail("primitive {}, a {} from \"{}\", is malformed: {}", i, name_of(node.op), node.origin,
           error.what());
    }
  }
}

}  // namespace tempra::ir
