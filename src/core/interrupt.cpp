#include "core/interrupt.h"

#include <utility>

#include "tempra/error.h"

namespace tempra {
namespace {

using Clock = std::chrono::steady_clock;

// A check may be slow: in Python it waits for the GIL.
constexpr std::chrono::milliseconds kPeriod{50};

thread_local InterruptWatch* innermost = nullptr;

}  // namespace

InterruptWatch::InterruptWatch(const std::function<void()>& check)
    : check_(check), outer_(std::exchange(innermost, this)) {}

InterruptWatch::~InterruptWatch() { innermost = outer_; }

void check_interrupt() {
  InterruptWatch* const watch = innermost;
  if (watch == nullptr || !watch->check_ || Clock::now() < watch->due_) return;
  try {
    // The first call only starts the clock, so short work is never checked.
    if (watch->due_ != Clock::time_point()) watch->check_();
  } catch (const Error&) {
    throw InterruptWatch::Stop{std::current_exception()};  // NOLINT(bugprone-std-exception-baseclass)
  }
  watch->due_ = Clock::now() + kPeriod;
}

}  // namespace tempra
