#include "plan/fusion/cleanup.h"

#include <algorithm>
#include <utility>

#include "plan/fusion/formula.h"

namespace tempra::plan {
namespace {

void drop_unread_stores(Step& step, const std::vector<bool>& read) {
  const auto is_needed = [&](const Access& store) {
    return read[store.buffer] && product(store.type.shape) != 0;
  };
  if (step.epilogue.results.empty()) {
    if (std::ranges::none_of(step.stores, is_needed)) step.stores.clear();
    return;
  }
  std::vector<Access> stores, extras;
  std::vector<int> results;
  for (std::size_t i = 0; i < step.stores.size(); ++i) {
    if (!is_needed(step.stores[i])) continue;
    stores.push_back(std::move(step.stores[i]));
    results.push_back(step.epilogue.results[i]);
  }
  step.stores = std::move(stores);
  step.epilogue.results = std::move(results);
  const int first_extra = step.op ? 1 : 0;
  for (const int input : prune(step.epilogue, first_extra))
    extras.push_back(step.extras[input - first_extra]);
  step.extras = std::move(extras);
}

std::vector<int> buffers_read(const Step& step) {
  std::vector<int> buffers;
  for (const Access& operand : step.operands) buffers.push_back(operand.buffer);
  for (const Access& extra : step.extras) buffers.push_back(extra.buffer);
  return buffers;
}

}  // namespace

void drop_unread(Schedule& schedule, const std::vector<int>& order) {
  std::vector<bool> read;
  for (const Buffer& buffer : schedule.buffers) read.push_back(buffer.kind == Buffer::Kind::Output);
  for (std::size_t i = order.size(); i-- > 0;) {
    Step& step = schedule.steps[order[i]];
    drop_unread_stores(step, read);
    if (step.stores.empty()) continue;
    for (const int buffer : buffers_read(step)) read[buffer] = true;
  }
  std::erase_if(schedule.steps, [](const Step& step) { return step.stores.empty(); });
}

void sort_steps(Schedule& schedule) {
  std::vector<Step>& steps = schedule.steps;
  std::vector<std::vector<int>> writers(schedule.buffers.size());
  for (int i = 0; i < std::ssize(steps); ++i) {
    for (const Access& store : steps[i].stores) writers[store.buffer].push_back(i);
  }

  enum class Mark : std::uint8_t { New, Waiting, Done };
  std::vector<Mark> marks(steps.size(), Mark::New);
  std::vector<Step> sorted;
  std::vector<int> stack;
  for (int i = static_cast<int>(steps.size()); i-- > 0;) stack.push_back(i);
  while (!stack.empty()) {
    const int step = stack.back();
    if (marks[step] == Mark::New) {
      marks[step] = Mark::Waiting;
      for (const int buffer : buffers_read(steps[step])) {
        std::erase_if(writers[buffer], [&](int writer) { return marks[writer] == Mark::Done; });
        stack.insert(stack.end(), writers[buffer].rbegin(), writers[buffer].rend());
      }
      continue;
    }
    if (std::exchange(marks[step], Mark::Done) == Mark::Waiting) sorted.push_back(std::move(steps[step]));
    stack.pop_back();
  }
  steps = std::move(sorted);
}

void drop_unused_buffers(Schedule& schedule) {
  std::vector<Buffer> kept;
  std::vector<int> numbers(schedule.buffers.size(), -1);
  const auto keep = [&](int buffer) {
    if (numbers[buffer] < 0) {
      numbers[buffer] = static_cast<int>(kept.size());
      kept.push_back(schedule.buffers[buffer]);
    }
    return numbers[buffer];
  };
  for (int i = 0; i < std::ssize(numbers); ++i) {
    const Buffer::Kind kind = schedule.buffers[i].kind;
    if (kind == Buffer::Kind::Input || kind == Buffer::Kind::Output) keep(i);
  }
  for (Step& step : schedule.steps) {
    for (auto* accesses : {&step.operands, &step.extras, &step.stores}) {
      for (Access& access : *accesses) access.buffer = keep(access.buffer);
    }
  }
  schedule.buffers = std::move(kept);
}

}  // namespace tempra::plan
