#include "plan/fusion/join.h"

#include <algorithm>
#include <limits>

#include "plan/fusion/formula.h"
#include "plan/fusion/movement.h"

namespace tempra::plan {
namespace {

/// How many steps back a partner is looked for.
constexpr int kReach = 12;
/// Up to this many elements, a step costs little more than its launch.
constexpr std::int64_t kSmall = 1 << 14;

const Dims& shape_of(const Step& step) { return step.stores[0].type.shape; }

bool writes_same_buffer(const Step& a, const Step& b) {
  return std::ranges::find_first_of(a.stores, b.stores, {}, &Access::buffer, &Access::buffer) !=
         a.stores.end();
}

/// Adds the work of the element-wise step `guest` to `host`, if that is possible and pays.
bool absorb(Step& host, const Step& guest, const Abilities& abilities) {
  if (guest.op || host.epilogue.results.empty()) return false;
  const Dims shape = shape_of(host);
  const Dim count = product(shape);
  const bool pays = writes_same_buffer(host, guest) || (!host.op && count.upper_bound() <= kSmall);
  if (!pays || count != product(shape_of(guest)) ||
      host.extras.size() + host.stores.size() + guest.extras.size() + guest.stores.size() > kMostBuffers ||
      host.epilogue.code.size() + guest.epilogue.code.size() > kMostInstructions) {
    return false;
  }
  std::vector<Access> extras = guest.extras, stores = guest.stores;
  for (auto* accesses : {&extras, &stores}) {
    for (Access& access : *accesses) {
      // Views that would lose their shape would make the whole kernel divide.
      const bool had_shape = access.view.shape == access.type.shape;
      access.view = fitted(access.view, shape);
      access.type.shape = shape;
      if ((had_shape && access.view.shape != shape) || !takes_view(host, access.view, abilities))
        return false;
    }
  }
  std::vector<int> loads;
  for (Access& extra : extras) loads.push_back(load(host, std::move(extra)));
  for (const int result : host.epilogue.inline_call(guest.epilogue, loads))
    host.epilogue.results.push_back(result);
  host.stores.append_range(stores);
  for (const std::string& origin : guest.origins) add_origin(host.origins, origin);
  return true;
}

/// Bounds on when each buffer is written and read, as positions of steps.
class Timeline {
 public:
  explicit Timeline(std::size_t buffers)
      : last_write_(buffers, -1), first_read_(buffers, std::numeric_limits<int>::max()) {}

  void note(const Step& step, int position) {
    for (const Access& store : step.stores)
      last_write_[store.buffer] = std::max(last_write_[store.buffer], position);
    for (const auto* reads : {&step.operands, &step.extras}) {
      for (const Access& read : *reads)
        first_read_[read.buffer] = std::min(first_read_[read.buffer], position);
    }
  }
  bool may_advance(const Step& elementwise, int position) const {
    return std::ranges::all_of(elementwise.extras,
                               [&](const Access& read) { return last_write_[read.buffer] < position; });
  }
  bool may_wait(const Step& step, int position) const {
    return std::ranges::all_of(step.stores,
                               [&](const Access& store) { return first_read_[store.buffer] > position; });
  }

 private:
  std::vector<int> last_write_, first_read_;
};

}  // namespace

bool takes_view(const Step& step, const View& view, const Abilities& abilities) {
  return !step.op || view.is_dense() || abilities.epilogue_takes(*step.op, step.results[0], view);
}

int load(Step& step, Access extra) {
  const auto same = [&](const Access& other) {
    return other.buffer == extra.buffer && other.view == extra.view;
  };
  const auto number = static_cast<int>(std::ranges::find_if(step.extras, same) - step.extras.begin());
  const int instruction = step.epilogue.input(number + (step.op ? 1 : 0), extra.type.dtype);
  if (number == std::ssize(step.extras)) step.extras.push_back(std::move(extra));
  return instruction;
}

void join_independent_steps(Schedule& schedule, const Abilities& abilities) {
  std::vector<Step>& steps = schedule.steps;
  Timeline timeline(schedule.buffers.size());
  for (int i = 0; i < std::ssize(steps); ++i) timeline.note(steps[i], i);
  const auto move = [&](int guest, int host) {
    if (!absorb(steps[host], steps[guest], abilities)) return false;
    timeline.note(steps[host], host);
    steps[guest].stores.clear();
    return true;
  };
  for (int late = 0; late < std::ssize(steps); ++late) {
    for (int early = late - 1; early >= std::max(late - kReach, 0); --early) {
      if (steps[early].stores.empty()) continue;
      if (timeline.may_wait(steps[early], late) && move(early, late)) continue;
      if (timeline.may_advance(steps[late], early) && move(late, early)) break;
    }
  }
  std::erase_if(steps, [](const Step& step) { return step.stores.empty(); });
}

}  // namespace tempra::plan
