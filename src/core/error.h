#pragma once

#include <fmt/core.h>

#include "tempra/error.h"

namespace tempra {

/// Refuses an invalid input.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Refuses a valid input that Tempra cannot run.
template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw UnsupportedError(fmt::format(format, std::forward<Args>(args)...));
}

/// Guards an invariant of Tempra's own. It holds in release builds too: a bug must not become a wrong number.
inline void ensure(bool holds, const char* what) {
  if (!holds) fail("internal error: {}. Please report this with the model.", what);
}

}  // namespace tempra
