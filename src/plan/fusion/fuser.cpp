#include <algorithm>
#include <unordered_map>
#include <utility>

#include "core/dtype.h"
#include "plan/fusion/draft.h"
#include "plan/fusion/movement.h"
#include "plan/schedule.h"

namespace tempra::plan {
namespace {

using ir::ValueId;

/// Walks a graph once. Each value becomes a formula, and gets a step only when no step that is already there
/// can compute it and something needs it in memory.
class Fuser {
 public:
  Fuser(const ir::Graph& graph, const Abilities& abilities)
      : graph_(graph), abilities_(abilities), draft_(abilities), values_(graph.values.size()) {}

  Schedule run() && {
    count_uses();
    for (int i = 0; i < std::ssize(graph_.inputs); ++i) {
      const ir::Type& type = graph_.type(graph_.inputs[i]);
      define_dense(graph_.inputs[i], {Buffer::Kind::Input, type.dtype, product(type.shape), i});
    }
    for (const ir::Node& node : graph_.nodes) visit(node);
    for (int i = 0; i < std::ssize(graph_.outputs); ++i) write_output(graph_.outputs[i], i);
    return std::move(draft_).finish();
  }

 private:
  struct Value {
    Formula formula;
    /// A dense copy, once something has needed one.
    std::optional<Place> copy;
    int uses = 0;
    bool only_maps_use = true;
  };
  /// A buffer that is not written until it is read, because its parts may rather go straight to where it is
  /// copied.
  struct Concatenation {
    const ir::Node* node;
    bool copied = false;
  };
  /// A value that is to be written to `to`.
  struct Transfer {
    ValueId value;
    Place to;
  };

  const Dims& shape(ValueId value) const { return graph_.type(value).shape; }

  std::string origin_of(ValueId value) const {
    return graph_.producer(value) == nullptr ? "" : graph_.producer(value)->origin;
  }

  void count_uses() {
    for (const ir::Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) {
        ++values_[input].uses;
        values_[input].only_maps_use &= node.is<ir::Map>();
      }
    }
    for (const ValueId output : graph_.outputs) {
      ++values_[output].uses;
      values_[output].only_maps_use = false;
    }
  }

  void visit(const ir::Node& node) {
    ensure(!node.is<ir::If, ir::Loop, ir::ReadSizes, ir::Call>(), "a schedule holds no decision of the host");
    if (node.is<ir::Require>()) return;
    const ValueId result = node.outputs[0];
    if (const auto* constant = node.as<ir::Constant>()) {
      const Tensor& tensor = constant->value;
      define_dense(result, {Buffer::Kind::Constant, tensor.dtype(), tensor.size(), 0, tensor});
    } else if (node.is<ir::Iota>()) {
      define(result, {iota(), View::dense(shape(result))});
    } else if (const auto* dims = node.as<ir::DimValue>()) {
      visit_dims(node, dims->values);
    } else if (const auto* map = node.as<ir::Map>()) {
      visit_map(node, map->expr);
    } else if (node.is<ir::Reshape, ir::Transpose, ir::Broadcast, ir::Slice>()) {
      visit_movement(node);
    } else if (node.is<ir::Concat>()) {
      const Place place = draft_.add_temporary(graph_.type(result));
      unwritten_.emplace(place.buffer, Concatenation{&node});
      define(result, place);
    } else {
      visit_operation(node);
    }
  }

  int iota() {
    if (iota_ < 0) iota_ = draft_.add_buffer({Buffer::Kind::Iota, DType::I64});
    return iota_;
  }

  void define_dense(ValueId value, Buffer buffer) {
    define(value, {draft_.add_buffer(std::move(buffer)), View::dense(shape(value))});
  }

  void define(ValueId value, Place place) {
    define(value, Formula::at(graph_.type(value), std::move(place)));
  }

  void define(ValueId id, Formula formula) {
    Value& value = values_[id];
    value.formula = std::move(formula);
    if (value.uses <= 1) return;
    // Maps that share a formula mostly meet again in one step, which then computes it once.
    const bool may_meet = value.only_maps_use && value.formula.inputs.size() <= 4;
    if (!may_meet && !value.formula.is_cheap()) compute(id, true);
    for (const Place& input : value.formula.inputs) draft_.share(input.buffer);
  }

  void visit_dims(const ir::Node& node, const Dims& elements) {
    const ValueId result = node.outputs[0];
    if (elements.size() == 1) return define(result, {iota(), fitted({{}, {}, elements[0]}, shape(result))});
    const Place vector = draft_.add_temporary(graph_.type(result));
    for (int i = 0; i < std::ssize(elements); ++i) {
      draft_.store({DType::I64, {}}, {iota(), {{}, {}, elements[i]}}, {vector.buffer, {{}, {}, i}},
                   node.origin);
    }
    define(result, vector);
  }

  bool is_stored_anyway(ValueId id) const {
    const Value& value = values_[id];
    return !value.only_maps_use && value.formula.is_plain() && draft_.is_computed(value.formula.inputs[0]);
  }

  void visit_map(const ir::Node& node, const ir::Expr& expr) {
    const ValueId result = node.outputs[0];
    std::vector<const Formula*> operands;
    for (const ValueId input : node.inputs) {
      write_out(input);
      operands.push_back(&values_[input].formula);
    }
    Formula formula = compose(expr, operands, graph_.type(result), draft_.buffers());
    if (formula.expr.code.size() > kMostInstructions || formula.inputs.size() + 2 > kMostBuffers) {
      for (const ValueId input : node.inputs) {
        if (!values_[input].formula.is_cheap()) compute(input, true);
      }
      formula = compose(expr, operands, graph_.type(result), draft_.buffers());
    }
    if (formula.is_plain()) return define(result, std::move(formula));
    add_origin(formula.origins, node.origin);
    // A step that stores an input anyway gains nothing by also storing half-done work on it.
    const bool may_wait =
        values_[result].uses == 1 && values_[result].only_maps_use &&
        std::ranges::any_of(node.inputs, [&](ValueId input) { return is_stored_anyway(input); });
    if (const auto place = may_wait ? std::nullopt : draft_.fuse(formula)) return define(result, *place);
    define(result, std::move(formula));
  }

  void visit_movement(const ir::Node& node) {
    const ValueId input = node.inputs[0], result = node.outputs[0];
    if (node.is<ir::Broadcast>() && !values_[input].formula.is_cheap()) compute(input, true);
    const auto move = [&](Formula formula) -> std::optional<Formula> {
      for (Place& place : formula.inputs) {
        auto view = moved(place.view, node.op, shape(input), shape(result));
        if (!view) return std::nullopt;
        if (node.is<ir::Reshape>()) draft_.recount(place, product(shape(result)));
        place.view = std::move(*view);
      }
      formula.type = graph_.type(result);
      return formula;
    };
    // A slice across the strides of a shuffle is seldom one that kernels read. One copy serves all such
    // slices.
    const bool is_shuffled = node.is<ir::Slice>() && values_[input].formula.is_plain() &&
                             values_[input].formula.inputs[0].view.shape != shape(input);
    std::optional<Formula> formula = is_shuffled ? std::nullopt : move(values_[input].formula);
    if (!formula) {
      formula = move(Formula::at(graph_.type(input), dense(input)));
    } else if (node.is<ir::Broadcast, ir::Slice>()) {
      write_out(input);
    }
    ensure(formula.has_value(), "a dense tensor can be moved in any way");
    define(result, std::move(*formula));
  }

  void visit_operation(const ir::Node& node) {
    std::vector<Access> operands;
    for (int i = 0; i < std::ssize(node.inputs); ++i) operands.push_back(operand(node, i));
    std::vector<ir::Type> results;
    for (const ValueId output : node.outputs) results.push_back(graph_.type(output));
    const std::vector<Place> places = draft_.add_operation(node, std::move(operands), std::move(results));
    for (std::size_t i = 0; i < places.size(); ++i) define(node.outputs[i], places[i]);
  }

  bool widens_on_load(const Formula& formula) const {
    const auto& code = formula.expr.code;
    return abilities_.widens_on_load() && formula.inputs.size() == 1 && code.size() == 2 &&
           is_half(code[0].type) && code[1].opcode == ir::Opcode::Cast && code[1].type == DType::F32;
  }

  Access operand(const ir::Node& node, int number) {
    const ValueId value = node.inputs[number];
    const ir::Type& type = graph_.type(value);
    const auto readable = [&](const Place& place) -> std::optional<Access> {
      const Buffer::Kind kind = draft_.buffers()[place.buffer].kind;
      auto view = place.view.reshaped(type.shape);
      if (!view || kind == Buffer::Kind::Iota) return std::nullopt;
      if (kind != Buffer::Kind::Constant && !view->is_dense() && !abilities_.reads(node.op, number, *view)) {
        return std::nullopt;
      }
      return Access{type, place.buffer, std::move(*view)};
    };
    const Formula& formula = values_[value].formula;
    if (!formula.is_plain() && !widens_on_load(formula)) {
      const View repeated = without_repeats(formula).second;
      compute(value, repeated.is_dense() || abilities_.reads(node.op, number, repeated));
    }
    std::optional<Access> access = readable(formula.inputs[0]);
    if (!access) return *readable(dense(value));
    write_out(value);
    return std::move(*access);
  }

  /// The formula with length 1 along the axes on which it does not vary, and the view that repeats its
  /// result.
  static std::pair<Formula, View> without_repeats(Formula formula) {
    const Dims whole = formula.type.shape;
    Dims& shape = formula.type.shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto varies = [&](const Place& in) {
        return in.view.shape != shape || in.view.strides[axis] != 0;
      };
      if (std::ranges::any_of(formula.inputs, varies)) continue;
      shape[axis] = 1;
      for (Place& input : formula.inputs) input.view.shape[axis] = 1;
    }
    View repeated = *moved(View::dense(shape), ir::Broadcast{}, shape, whole);
    return {std::move(formula), std::move(repeated)};
  }

  /// Makes a value's formula plain. With `compact`, what a broadcast repeats is computed and stored once.
  void compute(ValueId value, bool compact) {
    Formula& formula = values_[value].formula;
    if (formula.is_plain()) return;
    Place place;
    if (compact) {
      const auto [smallest, repeated] = without_repeats(formula);
      place = {draft_.add_elementwise(smallest).buffer, repeated};
    } else {
      place = draft_.add_elementwise(formula);
    }
    if (values_[value].uses > 1) draft_.share(place.buffer);
    formula = Formula::at(graph_.type(value), std::move(place));
  }

  /// The value, dense and in real memory.
  Place dense(ValueId id) {
    Value& value = values_[id];
    compute(id, false);
    const Place& place = value.formula.inputs[0];
    if (place.view.is_dense() && place.buffer != iota_) {
      write_out(id);
      return {place.buffer, fitted(place.view, shape(id))};
    }
    if (value.copy) return *value.copy;
    if (draft_.is_computed(place) || unwritten_.contains(place.buffer)) {
      value.copy = draft_.add_temporary(graph_.type(id));
      transfer({{id, *value.copy}});
    } else {
      value.copy = draft_.add_copy(graph_.type(id), place, origin_of(id));
    }
    if (value.uses > 1) draft_.share(value.copy->buffer);
    return *value.copy;
  }

  /// Makes sure that the buffer behind a value is written.
  void write_out(ValueId value) {
    std::vector<Transfer> work;
    if (values_[value].formula.is_plain()) plan_writing(values_[value].formula.inputs[0].buffer, work);
    transfer(std::move(work));
  }

  bool plan_writing(int buffer, std::vector<Transfer>& work) {
    const auto found = unwritten_.find(buffer);
    if (found == unwritten_.end()) return false;
    const ir::Node& concat = *found->second.node;
    unwritten_.erase(found);
    return plan_parts(concat, {buffer, View::dense(shape(concat.outputs[0]))}, work);
  }

  bool plan_parts(const ir::Node& concat, const Place& to, std::vector<Transfer>& work) const {
    const int axis = concat.as<ir::Concat>()->axis;
    std::vector<Transfer> parts;
    Dim start = 0;
    for (const ValueId part : concat.inputs) {
      auto view = part_of(to.view, shape(concat.outputs[0]), axis, start, shape(part));
      if (!view) return false;
      parts.push_back({part, {to.buffer, std::move(*view)}});
      start = start + shape(part)[axis];
    }
    work.insert(work.end(), parts.rbegin(), parts.rend());
    return true;
  }

  /// Sends the parts of an unwritten concatenation to where it is copied. That is done once for each, so that
  /// nested ones do not multiply the work.
  bool plan_bypass(const Place& from, const Place& to, std::vector<Transfer>& work) {
    const auto found = unwritten_.find(from.buffer);
    if (found == unwritten_.end() || std::exchange(found->second.copied, true)) return false;
    if (!draft_.is_whole(from)) return false;
    const auto view = in_memory_order(to.view, from.view);
    return view && plan_parts(*found->second.node, {to.buffer, *view}, work);
  }

  /// A Reshape that changes the form of the count may have cost a copy, which a simple destination can skip.
  Transfer before_recount(Transfer transfer) const {
    const ir::Node* node = graph_.producer(transfer.value);
    if (node == nullptr || !node->is<ir::Reshape>()) return transfer;
    const Dim count = product(shape(node->inputs[0]));
    const auto view =
        count == product(shape(transfer.value)) ? std::nullopt : recounted(transfer.to.view, count);
    return view ? Transfer{node->inputs[0], {transfer.to.buffer, *view}} : transfer;
  }

  void transfer(std::vector<Transfer> work) {
    while (!work.empty()) {
      const Transfer next = before_recount(std::move(work.back()));
      work.pop_back();
      compute(next.value, false);
      const Place from = values_[next.value].formula.inputs[0];
      if (plan_bypass(from, next.to, work)) continue;
      if (unwritten_.contains(from.buffer)) {
        work.push_back(next);
        plan_writing(from.buffer, work);
        continue;
      }
      draft_.store(graph_.type(next.value), from, next.to, origin_of(next.value));
    }
  }

  void write_output(ValueId value, int position) {
    compute(value, false);
    if (draft_.rename_as_output(values_[value].formula.inputs[0], position)) return write_out(value);
    const ir::Type& type = graph_.type(value);
    const int buffer = draft_.add_buffer({Buffer::Kind::Output, type.dtype, product(type.shape), position});
    transfer({{value, {buffer, View::dense(type.shape)}}});
  }

  const ir::Graph& graph_;
  const Abilities& abilities_;
  Draft draft_;
  std::vector<Value> values_;
  std::unordered_map<int, Concatenation> unwritten_;
  int iota_ = -1;
};

}  // namespace

Schedule make_schedule(const ir::Graph& graph, const Abilities& abilities) {
  return Fuser(graph, abilities).run();
}

}  // namespace tempra::plan
