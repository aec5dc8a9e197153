#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "tempra/tensor.h"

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

// A mapping shows what others later write into its file. So what is kept for long is detached from it, or
// checked before each use. `owner` is that of some bytes or of a tensor.

/// The tensor, or a copy if it lies in a file that others can write to.
Tensor detached(const Tensor& tensor);
/// Fails if `owner` maps a file that has been written to since.
void expect_unchanged(const std::shared_ptr<const void>& owner);

/// Takes the next piece of what is being written. It is not buffered.
using Sink = std::function<void(std::string_view)>;

/// Writes what `produce` hands to its sink. If anything fails, a file already at `path` stays whole.
void write_file(const std::filesystem::path& path, const std::function<void(const Sink&)>& produce);
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Maps what `produce` writes to a temporary file without a name, which unlike memory the system can drop and
/// read again. Absent if there is no room for one.
std::optional<Bytes> spill(const std::function<void(const Sink&)>& produce);

}  // namespace tempra
