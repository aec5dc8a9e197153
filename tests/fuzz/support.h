#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "tempra/engine.h"

namespace tempra::fuzz {

/// Calls `work`, and returns whether it ended well. It may refuse its input, run out of memory or take too
/// long. Any other exception, and an internal error, is a finding.
bool attempt(const std::function<void()>& work);
/// Throws once the present attempt has taken too long.
void check_time();

/// Runs an engine on random inputs, whose open axes are short.
void run_once(const Engine& engine);

/// A file with these contents, which lasts until the next call.
std::filesystem::path scratch_file(std::string_view contents, const std::string& extension);

inline std::string_view text_of(const std::uint8_t* data, std::size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace tempra::fuzz
