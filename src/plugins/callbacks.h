#pragma once

#include <exception>
#include <type_traits>

#include "core/error.h"

namespace tempra::plugins {

/// Keeps exceptions out of a plugin's code: the first one waits until that code has returned.
class Callbacks {
 public:
  /// What `work` returns, or zero if it throws.
  template <class Work>
  std::invoke_result_t<Work> guard(Work work) noexcept {
    try {
      return work();
    } catch (...) {
      if (!first_) first_ = std::current_exception();
      return std::invoke_result_t<Work>();
    }
  }

  /// Throws that exception, or else the message that the plugin returned.
  void finish(const char* message) const {
    if (first_) std::rethrow_exception(first_);
    if (message != nullptr) fail("{}", message);
  }

 private:
  std::exception_ptr first_;
};

}  // namespace tempra::plugins
