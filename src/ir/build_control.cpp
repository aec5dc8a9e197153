// The part of Builder that traces branches and loop bodies.
#include <algorithm>

#include "core/dtype.h"
#include "ir/build_ops.h"

namespace tempra::ir {
namespace {

bool mentions_newer(const Dim& dim, Symbol first) {
  std::vector<Symbol> symbols;
  dim.collect_symbols(symbols);
  return std::ranges::any_of(symbols, [&](Symbol symbol) { return symbol >= first; });
}

void expect_alike(const Type& a, const Type& b, const char* what) {
  if (a.dtype != b.dtype) fail("{} differ in type: {} and {}", what, to_string(a), to_string(b));
  if (a.rank() != b.rank()) unsupported("{} differ in rank: {} and {}", what, to_string(a), to_string(b));
}

}  // namespace

Builder::Block Builder::trace(const std::function<Values()>& body) {
  struct Restore {
    Builder& builder;
    std::string origin;
    Precision precision;
    ~Restore() {
      builder.blocks_.pop_back();
      builder.origin = std::move(origin);
      builder.precision = precision;
    }
  };
  blocks_.emplace_back();
  const Restore restore{*this, origin, precision};
  for (const Value& output : body()) blocks_.back().outputs.push_back(output.id());
  return blocks_.back();
}

void Builder::collect_captures(const Block& block, Values& captures) {
  const auto consider = [&](ValueId id) {
    const Slot& slot = slots_[id];
    if (slot.depth >= std::ssize(blocks_) || is_copied(slot)) return;
    if (!std::ranges::contains(captures, id, &Value::id)) captures.push_back({this, id});
  };
  for (const int node : block.nodes) std::ranges::for_each(nodes_[node].inputs, consider);
  std::ranges::for_each(block.outputs, consider);
}

Values Builder::if_else(Value condition, const std::function<Values()>& then_body,
                        const std::function<Values()>& else_body) {
  Values inputs{reshape(cast(condition, DType::Bool), {})};
  const Symbol first_inner = next_symbol_;
  const Block yes = trace(then_body), no = trace(else_body);
  if (yes.outputs.size() != no.outputs.size()) {
    fail("the branches give {} and {} results", yes.outputs.size(), no.outputs.size());
  }
  std::vector<Type> results;
  for (std::size_t i = 0; i < yes.outputs.size(); ++i) {
    Type type = slots_[yes.outputs[i]].type;
    const Type& other = slots_[no.outputs[i]].type;
    expect_alike(type, other, "the branches' results");
    for (int axis = 0; axis < type.rank(); ++axis) {
      Dim& dim = type.shape[axis];
      if (dim != other.shape[axis] || mentions_newer(dim, first_inner)) dim = Dim::symbol(new_symbol());
    }
    results.push_back(std::move(type));
  }
  Values captures;
  collect_captures(yes, captures);
  collect_captures(no, captures);
  inputs.append_range(captures);
  return append(
      If{std::make_shared<Graph>(extract(yes, captures)), std::make_shared<Graph>(extract(no, captures))},
      inputs, std::move(results));
}

Values Builder::loop(Value most_trips, Value start, const Values& carried,
                     const std::function<Trip(Value, const Values&)>& body) {
  Values inputs{reshape(cast(most_trips, DType::I64), {}), reshape(cast(start, DType::Bool), {})};
  inputs.append_range(carried);
  const Symbol first_inner = next_symbol_;
  std::vector<Type> types;
  for (const Value& value : carried) types.push_back(value.type());

  const auto one_trip = [&] {
    const Value number = input({DType::I64, {}});
    Values state;
    for (const Type& type : types) state.push_back(input(type));
    const Trip trip = body(number, state);
    if (trip.carried.size() != state.size())
      fail("the body takes {} values and gives {}", state.size(), trip.carried.size());
    Values outputs{reshape(cast(trip.go_on, DType::Bool), {})};
    outputs.append_range(trip.carried);
    outputs.append_range(trip.slices);
    return outputs;
  };
  Block block;
  for (bool settled = false; !settled;) {
    block = trace(one_trip);
    settled = true;
    for (std::size_t i = 0; i < types.size(); ++i) {
      const Type& next = slots_[block.outputs[i + 1]].type;
      expect_alike(types[i], next, "a carried value's first and next state");
      for (int axis = 0; axis < next.rank(); ++axis) {
        Dim& dim = types[i].shape[axis];
        if (dim == next.shape[axis] || mentions_newer(dim, first_inner)) continue;
        dim = Dim::symbol(new_symbol());
        settled = false;
      }
    }
  }

  // Every open length gets a symbol of its own. Those known from outside the body are put back afterwards.
  const std::optional<Dims> limit = known_dims(inputs[0]);
  const bool counted =
      limit && known_dims(inputs[1]) == Dims{1} && known_dims({this, block.outputs[0]}) == Dims{1};
  const Dim trips = counted ? max((*limit)[0], 0) : Dim::symbol(new_symbol());
  for (std::size_t i = carried.size() + 1; i < block.outputs.size(); ++i) {
    types.push_back(slots_[block.outputs[i]].type);
    types.back().shape.insert(types.back().shape.begin(), trips);
  }
  std::vector<Type> results = types;
  for (std::size_t i = 0; i < types.size(); ++i) {
    for (int axis = 0; axis < types[i].rank(); ++axis) {
      Dim& known = types[i].shape[axis];
      if (known.is_constant() || (!counted && known == trips)) continue;
      results[i].shape[axis] = Dim::symbol(new_symbol());
      if (mentions_newer(known, first_inner)) known = results[i].shape[axis];
    }
  }
  Values captures;
  collect_captures(block, captures);
  inputs.append_range(captures);
  Values outputs =
      append(Loop{std::make_shared<Graph>(extract(block, captures)), static_cast<int>(carried.size())},
             inputs, results);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (results[i] != types[i]) outputs[i] = add(Reshape{}, {outputs[i]}, types[i]);
  }
  return outputs;
}

}  // namespace tempra::ir
