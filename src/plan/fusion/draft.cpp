#include "plan/fusion/draft.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/interrupt.h"
#include "plan/fusion/cleanup.h"
#include "plan/fusion/join.h"
#include "plan/fusion/movement.h"

namespace tempra::plan {

int Draft::add_buffer(Buffer buffer) {
  contents_.push_back({.counts = {buffer.count}});
  schedule_.buffers.push_back(std::move(buffer));
  return static_cast<int>(contents_.size()) - 1;
}

Place Draft::add_temporary(const ir::Type& type) {
  return {add_buffer({Buffer::Kind::Temporary, type.dtype, product(type.shape)}), View::dense(type.shape)};
}

bool Draft::is_whole(const Place& place) const {
  return std::ranges::contains(contents_[place.buffer].counts, product(place.view.shape)) &&
         is_permutation(place.view);
}

void Draft::recount(const Place& place, const Dim& count) {
  Dims& counts = contents_[place.buffer].counts;
  if (!std::ranges::contains(counts, count) && is_whole(place)) counts.push_back(count);
}

bool Draft::rename_as_output(const Place& place, int position) {
  Buffer& buffer = schedule_.buffers[place.buffer];
  if (buffer.kind != Buffer::Kind::Temporary || !place.view.is_dense() || !is_whole(place)) return false;
  buffer.kind = Buffer::Kind::Output;
  buffer.position = position;
  return true;
}

// Every step comes after those that it reads from, so code that joins a step may read from all that come
// before it. Going by depth makes the long arm of a residual block take the sum, wherever the shortcut was
// written.
bool Draft::comes_after(int step, int other) const {
  if (step < 0 || other < 0) return step > other;
  return std::pair(progress_[step].depth, step) > std::pair(progress_[other].depth, other);
}

int Draft::last_writer(const std::vector<Place>& places) const {
  int last = -1;
  for (const Place& place : places) {
    if (comes_after(contents_[place.buffer].writer, last)) last = contents_[place.buffer].writer;
  }
  return last;
}

int Draft::add_step(Step step, Progress progress) {
  check_interrupt();
  schedule_.steps.push_back(std::move(step));
  progress_.push_back(std::move(progress));
  return static_cast<int>(progress_.size()) - 1;
}

bool Draft::is_computed(const Place& place) const {
  return contents_[place.buffer].instruction >= 0 && is_whole(place);
}

std::optional<Access> Draft::access_for(const Place& place, const Place& along) const {
  const int writer = contents_[along.buffer].writer;
  const Step& step = schedule_.steps[writer];
  const Dims& shape = progress_[writer].shape;
  auto reordered = in_memory_order(place.view, along.view);
  if (reordered) reordered = recounted(*reordered, product(shape));
  if (!reordered) return std::nullopt;
  View view = fitted(*reordered, shape);
  if (!takes_view(step, view, abilities_)) return std::nullopt;
  return Access{{buffers()[place.buffer].dtype, shape}, place.buffer, std::move(view)};
}

int Draft::add_extra(int step, Access extra) {
  Step& target = schedule_.steps[step];
  const std::size_t before = target.extras.size();
  const int instruction = load(target, std::move(extra));
  progress_[step].buffers += target.extras.size() - before;
  return instruction;
}

void Draft::add_store(int step, int instruction, Access store) {
  int& writer = contents_[store.buffer].writer;
  if (comes_after(step, writer)) writer = step;
  schedule_.steps[step].epilogue.results.push_back(instruction);
  schedule_.steps[step].stores.push_back(std::move(store));
  ++progress_[step].buffers;
}

Place Draft::add_value(int step, int instruction) {
  const ir::Type type{schedule_.steps[step].epilogue.code[instruction].type, progress_[step].shape};
  Place place = add_temporary(type);
  add_store(step, instruction, {type, place.buffer, place.view});
  contents_[place.buffer].instruction = instruction;
  return place;
}

std::vector<Place> Draft::add_operation(const ir::Node& node, std::vector<Access> operands,
                                        std::vector<ir::Type> results) {
  int depth = 0;
  for (const Access& operand : operands) {
    const int writer = contents_[operand.buffer].writer;
    if (writer >= 0) depth = std::max(depth, progress_[writer].depth);
  }
  const int number =
      add_step({.op = node.op, .operands = std::move(operands), .results = std::move(results)}, {});
  Step& step = schedule_.steps[number];
  progress_[number] = {step.results[0].shape, depth + 1};
  step.precision = node.precision;
  add_origin(step.origins, node.origin);
  if (step.results.size() == 1 && abilities_.takes_epilogue(node.op)) {
    return {add_value(number, step.epilogue.input(0, step.results[0].dtype))};
  }
  std::vector<Place> places;
  for (const ir::Type& result : step.results) {
    const Place& place = places.emplace_back(add_temporary(result));
    step.stores.push_back({result, place.buffer, place.view});
    contents_[place.buffer].writer = number;
  }
  return places;
}

Place Draft::add_elementwise(const Formula& formula) {
  const int last = last_writer(formula.inputs);
  const Dims& shape = formula.type.shape;
  const int step = add_step({.origins = formula.origins}, {shape, last < 0 ? 0 : progress_[last].depth});
  std::vector<int> loads;
  for (const Place& input : formula.inputs) {
    const ir::Type type{buffers()[input.buffer].dtype, shape};
    loads.push_back(add_extra(step, {type, input.buffer, fitted(input.view, shape)}));
  }
  return add_value(step, schedule_.steps[step].epilogue.inline_call(formula.expr, loads)[0]);
}

Place Draft::add_copy(const ir::Type& type, const Place& from, const std::string& origin) {
  const Formula plain = Formula::at(type, from);
  Formula copy = compose(plain.expr, {&plain}, type, buffers());
  add_origin(copy.origins, origin);
  return add_elementwise(copy);
}

std::optional<Place> Draft::fuse(const Formula& formula) {
  const int step = last_writer(formula.inputs);
  if (step < 0) return std::nullopt;
  Step& target = schedule_.steps[step];
  if (target.epilogue.code.size() + formula.expr.code.size() > 2 * kMostInstructions) return std::nullopt;
  const auto is_inside = [&](const Place& place) { return contents_[place.buffer].writer == step; };
  const Place& along = *std::ranges::find_if(formula.inputs, is_inside);

  std::vector<Access> extras;
  std::size_t consumed = 0;
  for (const Place& input : formula.inputs) {
    if (is_inside(input)) {
      if (!is_computed(input) || input.view.merged() != along.view.merged()) return std::nullopt;
      consumed += contents_[input.buffer].shared ? 0 : 1;
    } else if (auto extra = is_computed(along) ? access_for(input, along) : std::nullopt) {
      extras.push_back(std::move(*extra));
    } else {
      return std::nullopt;
    }
  }
  if (progress_[step].buffers + extras.size() + 1 > kMostBuffers + consumed) return std::nullopt;

  std::vector<int> arguments;
  auto extra = extras.begin();
  for (const Place& input : formula.inputs) {
    arguments.push_back(is_inside(input) ? contents_[input.buffer].instruction : add_extra(step, *extra++));
  }
  for (const std::string& origin : formula.origins) add_origin(target.origins, origin);
  const Place value = add_value(step, target.epilogue.inline_call(formula.expr, arguments)[0]);
  progress_[step].buffers -= consumed;
  return Place{value.buffer, along.view};
}

void Draft::store(const ir::Type& type, const Place& from, const Place& to, const std::string& origin) {
  Place source = from;
  std::optional<Access> access;
  if (is_computed(from) && progress_[contents_[from.buffer].writer].buffers < kMostBuffers) {
    access = access_for(to, from);
  }
  if (!access) {
    source = add_copy(type, from, origin);
    access = {type, to.buffer, fitted(to.view, type.shape)};
  }
  const Contents contents = contents_[source.buffer];
  add_store(contents.writer, contents.instruction, std::move(*access));
  add_origin(schedule_.steps[contents.writer].origins, origin);
}

Schedule Draft::finish() && {
  std::vector<int> order(progress_.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, [&](int a, int b) { return comes_after(b, a); });
  drop_unread(schedule_, order);
  sort_steps(schedule_);
  join_independent_steps(schedule_, abilities_);
  drop_unused_buffers(schedule_);
  return std::move(schedule_);
}

}  // namespace tempra::plan
