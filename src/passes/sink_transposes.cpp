#include <algorithm>
#include <numeric>

#include "passes/list.h"
#include "passes/rewriter.h"

// A node whose input is transposed is applied to the tensor behind that Transpose, and its result is
// transposed instead. Two Transposes that meet become one, or none.
namespace tempra::passes {
namespace {

using Order = std::vector<int>;

/// A value as transpose(base, order).
struct Transposed {
  Value base;
  Order order;

  /// A list by the value's axes, as one by the base's.
  template <class T>
  std::vector<T> in_base(const std::vector<T>& list) const {
    std::vector<T> result(list.size());
    for (std::size_t i = 0; i < list.size(); ++i) result[order[i]] = list[i];
    return result;
  }
  std::vector<int> base_axes(std::vector<int> axes) const {
    for (int& axis : axes) axis = order[axis];
    std::ranges::sort(axes);
    return axes;
  }
};

Order counting(std::size_t length) {
  Order order(length);
  std::ranges::iota(order, 0);
  return order;
}

Order inverse(const Order& order) { return Transposed{{}, order}.in_base(counting(order.size())); }

std::optional<Transposed> as_transposed(Value value) {
  const auto* transpose = made_by<ir::Transpose>(value);
  if (transpose == nullptr || value.builder().is_constant(value)) return std::nullopt;
  return Transposed{value.operand(0), transpose->order};
}

/// The first input that is transposed. One that is repeated along an axis has no layout worth following.
std::optional<Transposed> leader(const Values& inputs) {
  for (const Value& input : inputs) {
    auto transposed = as_transposed(input);
    if (!transposed) continue;
    const Value base = transposed->base,
                source = made_by<ir::Broadcast>(base) == nullptr ? base : base.operand(0);
    if (without_ones(source.shape()).size() == without_ones(base.shape()).size()) return transposed;
  }
  return std::nullopt;
}

/// Transposes what a Broadcast repeats, so that a bias still looks like one. Axes of length 1 move by a
/// Reshape.
Value transposed_early(Value x, const Order& order) {
  x = transpose(x, order);
  const auto* last = made_by<ir::Transpose>(x);
  if (last == nullptr) return x;
  Order moved = last->order;
  std::erase_if(moved, [&](int axis) { return x.operand(0).dim(axis) == 1; });
  if (made_by<ir::Broadcast>(x.operand(0)) == nullptr)
    return std::ranges::is_sorted(moved) ? reshaped(x.operand(0), x.shape()) : x;
  return broadcasted(transpose(x.operand(0).operand(0), last->order), x.shape());
}

/// Axes of a Reshape's input, and those of its result that hold the same elements.
struct Group {
  Order from, to;
};

/// Splits a Reshape into the smallest groups. Axes of length 1 are left out of the input, and join the axis
/// before them in the result. Lengths that cannot be matched make up the last group.
std::vector<Group> groups_of(const Dims& from, const Dims& to) {
  std::vector<Group> groups(1);
  Dim from_count = 1, to_count = 1;
  std::size_t i = 0, j = 0;
  while (i < from.size() || j < to.size()) {
    if (i < from.size() && from[i] == 1) {
      ++i;
      continue;
    }
    const bool is_unit = j < to.size() && to[j] == 1;
    if (!is_unit && from_count == to_count) {
      groups.emplace_back();
      from_count = to_count = 1;
    }
    const bool to_is_behind = from_count != to_count && exact_div(from_count, to_count);
    if (j < to.size() && (is_unit || to_is_behind || i == from.size())) {
      to_count = to_count * to[j];
      groups.back().to.push_back(static_cast<int>(j++));
    } else {
      from_count = from_count * from[i];
      groups.back().from.push_back(static_cast<int>(i++));
    }
  }
  return groups;
}

/// Reshapes in the base's layout. Axes that merge are first brought together, at the place of the longest.
Value sink_reshape(Value x, const Dims& shape) {
  const std::optional<Transposed> input = as_transposed(x);
  if (!input || product(shape) == 0) return reshaped(x, shape);
  const auto place = [&](const Group& group) {
    const auto weight = [&](int axis) { return std::pair(x.dim(axis).upper_bound(), input->order[axis]); };
    return group.from.empty() ? -1 : input->order[*std::ranges::max_element(group.from, {}, weight)];
  };
  std::vector<Group> groups = groups_of(x.shape(), shape);
  std::ranges::stable_sort(groups, {}, place);

  Order gathered, produced;
  Dims lengths;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) == 1) gathered.push_back(axis);
  }
  for (const Group& group : groups) {
    gathered.append_range(group.from);
    produced.append_range(group.to);
  }
  for (const int axis : produced) lengths.push_back(shape[axis]);
  const auto in_base = [&](int axis) { return input->order[axis]; };
  const auto units = static_cast<std::ptrdiff_t>(x.rank() - without_ones(x.shape()).size());
  const bool in_place = std::ranges::is_sorted(gathered.begin() + units, gathered.end(), {}, in_base);
  return transpose(reshaped(in_place ? input->base : transpose(x, gathered), lengths), inverse(produced));
}

Value sink_gather(const Transposed& data, Value indices, int axis) {
  const int base_axis = data.order[axis], added = indices.rank() - 1;
  Order order;
  for (const int old : data.order) {
    for (int i = 0; i <= (old == base_axis ? added : 0); ++i)
      order.push_back(old > base_axis ? old + added : old + i);
  }
  return transpose(gather(data.base, indices, base_axis), order);
}

/// Group normalisation flattens channels and pixels into one axis. It keeps its layout if they stay apart.
Value unflatten_normalize(Value x, const ir::Normalize& op) {
  if (made_by<ir::Reshape>(x) == nullptr || op.axes != Order{x.rank() - 1} || !as_transposed(x.operand(0)))
    return {};
  const Value source = x.operand(0);
  Dims shape = source.shape();
  Dim rows = product(x.shape(), 0, x.rank() - 1);
  int axis = 0;
  for (; axis < source.rank() && exact_div(rows, shape[axis]); ++axis) rows = *exact_div(rows, shape[axis]);
  const auto rest = axis < source.rank() ? exact_div(shape[axis], rows) : std::nullopt;
  if (!rest) return {};
  shape[axis] = *rest;
  shape.insert(shape.begin() + axis, rows);
  const auto split = as_transposed(sink_reshape(source, shape));
  if (!split) return {};
  Order axes = counting(shape.size());
  axes.erase(axes.begin(), axes.begin() + axis + 1);
  const Value y =
      transpose(normalize(split->base, split->base_axes(axes), op.epsilon, op.center), split->order);
  return reshaped(sink_reshape(y, source.shape()), x.shape());
}

/// Rewrites an operation and its other operands for the base's axes. False if it is better left as it is.
bool to_base(ir::Op& op, Values& inputs, const Transposed& lead) {
  const auto all_inputs = [&] {
    for (Value& input : inputs) input = transposed_early(input, inverse(lead.order));
  };
  const int last = lead.base.rank() - 1;
  bool sinks = true;
  const ir::Overloaded rules{
      [&](ir::Map&) { all_inputs(); },
      [&](ir::Concat& x) { all_inputs(), x.axis = lead.order[x.axis]; },
      [](ir::Broadcast&) {},
      [&](ir::Slice& x) { x = {lead.in_base(x.starts), lead.in_base(x.steps)}; },
      [&](ir::Reduce& x) { x.axes = lead.base_axes(x.axes); },
      [&](ir::ArgReduce& x) { x.axis = lead.order[x.axis]; },
      [&](ir::Cumulate& x) { x.axis = lead.order[x.axis]; },
      [&](ir::Normalize& x) {
        sinks = x.axes != Order{last} || lead.order[last] == last;
        x.axes = lead.base_axes(x.axes);
      },
      [&](ir::Resample& x) {
        const std::vector<int> axes = lead.base_axes(x.axes);
        const Values old = inputs;
        for (std::size_t i = 0; i < axes.size(); ++i) {
          const auto to = std::ranges::find(axes, lead.order[x.axes[i]]) - axes.begin();
          std::copy_n(&old[1 + 2 * i], 2, &inputs[1 + 2 * to]);
        }
        x.axes = axes;
      },
      [&](auto&) { sinks = false; },
  };
  std::visit(rules, op);
  if (!std::holds_alternative<ir::Map>(op) && !std::holds_alternative<ir::Concat>(op)) inputs[0] = lead.base;
  return sinks;
}

Value sink(const ir::Node& node, Values inputs, const ir::Type& result) {
  if (const auto* op = node.as<ir::Transpose>()) return transpose(inputs[0], op->order);
  if (node.is<ir::Reshape>()) {
    const bool merges = made_by<ir::Reshape>(inputs[0]) != nullptr;
    return sink_reshape(merges ? inputs[0].operand(0) : inputs[0], result.shape);
  }
  const auto lead = node.is<ir::Map, ir::Concat>() ? leader(inputs) : as_transposed(inputs[0]);
  if (!lead)
    return node.is<ir::Normalize>() ? unflatten_normalize(inputs[0], *node.as<ir::Normalize>()) : Value();
  if (const auto* op = node.as<ir::Gather>()) return sink_gather(*lead, inputs[1], op->axis);
  ir::Op op = node.op;
  if (!to_base(op, inputs, *lead)) return {};
  const ir::Type type{result.dtype, lead->in_base(result.shape)};
  return transpose(lead->base.builder().add(std::move(op), inputs, type), lead->order);
}

}  // namespace

ir::Graph sink_transposes(const ir::Graph& graph, const Target& /*target*/) {
  Rewriter rewriter(graph);
  return rewriter.run([&](const ir::Node& node, const Values& inputs) {
    const bool may_sink = node.outputs.size() == 1 && !inputs.empty();
    const Value sunk = may_sink ? sink(node, inputs, rewriter.type(node)) : Value();
    return sunk ? Values{sunk} : rewriter.copy(node, inputs);
  });
}

}  // namespace tempra::passes
