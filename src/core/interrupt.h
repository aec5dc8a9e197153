#pragma once

#include <chrono>
#include <exception>
#include <functional>

// Stopping long work, as Ctrl-C does, without handing a callback through every layer.
namespace tempra {

/// Long work calls this often. Now and then it runs the check of the `interruptible` call that this thread is
/// in, if any, and so it may throw.
void check_interrupt();

/// Makes a check the one that `check_interrupt` runs on this thread, while it lives.
class InterruptWatch {
 public:
  /// Carries an Error of the check past the handlers that would take it for a fault of the model.
  struct Stop {
    std::exception_ptr cause;
  };

  explicit InterruptWatch(const std::function<void()>& check);
  InterruptWatch(const InterruptWatch&) = delete;
  InterruptWatch& operator=(const InterruptWatch&) = delete;
  ~InterruptWatch();

 private:
  friend void check_interrupt();

  const std::function<void()>& check_;
  InterruptWatch* outer_;
  std::chrono::steady_clock::time_point due_;
};

/// Calls `work`, and meanwhile `check`, unless that is empty, about 20 times a second. What `check` throws
/// stops the work, and comes out of here.
template <class F>
decltype(auto) interruptible(const std::function<void()>& check, const F& work) {
  try {
    const InterruptWatch watch(check);
    return work();
  } catch (const InterruptWatch::Stop& stop) {
    std::rethrow_exception(stop.cause);
  }
}

}  // namespace tempra
