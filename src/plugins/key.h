#pragma once

#include <compare>
#include <string>

namespace tempra::plugins {

/// What a plugin is looked up by. The ONNX domain is not part of it.
struct Key {
  std::string op_type, version = "1", name_space;

  auto operator<=>(const Key&) const = default;
  /// `mySelu`, or `mySelu (version "2", namespace "acme")`.
  std::string text() const;
};

/// A kernel that an engine calls.
struct Need {
  Key key;
  /// The name of the file that gave it at the build, only as a hint to the user.
  std::string library;
};

}  // namespace tempra::plugins
