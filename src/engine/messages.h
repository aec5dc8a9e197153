#pragma once

#include <string>
#include <vector>

#include "core/error.h"

namespace tempra::engine {

/// The parts with `separator` between them.
inline std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

/// Calls `work`, and puts the name of a file, unless it is empty, before the message of any error.
template <class F>
decltype(auto) naming(const std::string& file, F&& work) {
  if (file.empty()) return work();
  try {
    return work();
  } catch (const UnsupportedError& error) {
    unsupported("{}: {}", file, error.what());
  } catch (const Error& error) {
    fail("{}: {}", file, error.what());
  }
}

}  // namespace tempra::engine
