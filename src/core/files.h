#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>

namespace tempra {

/// Read-only bytes, and what keeps them alive.
struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;

  static Bytes from(std::string text);
};

/// Maps a whole file. Errors name the file and the cause.
Bytes map_file(const std::filesystem::path& path);
/// Lets `part` of a mapped file leave memory until it is next read. Does nothing to other bytes.
void evict(const Bytes& bytes, std::string_view part);

/// Takes the next piece of what is being written. It is not buffered.
using Sink = std::function<void(std::string_view)>;

/// Writes what `produce` hands to its sink. If anything fails, a file already at `path` stays whole.
void write_file(const std::filesystem::path& path, const std::function<void(const Sink&)>& produce);
void write_file(const std::filesystem::path& path, std::string_view contents);

}  // namespace tempra
