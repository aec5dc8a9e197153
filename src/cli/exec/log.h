#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <ctime>
#include <string_view>

#include "cli/arguments.h"
#include "cli/terminal.h"

namespace tempra::cli::exec {

/// Writes lines as trtexec does, with the time and a level: I, V, W or E. Errors go to stderr.
inline void log(char level, std::string_view message) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  char stamp[32];
  std::strftime(stamp, sizeof stamp, "%m/%d/%Y-%H:%M:%S", localtime_r(&now, &local));
  for (const std::string& line : split(message, '\n')) {
    fmt::print(level == 'E' ? stderr : stdout, "[{}] [{}] {}\n", stamp, level, printable(line));
  }
  std::fflush(stdout);
}

}  // namespace tempra::cli::exec
