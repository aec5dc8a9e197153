#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tempra/engine.h"

namespace tempra::cli::exec {

/// trtexec's command line. An option is known by its present name, whichever spelling was typed.
class Flags {
 public:
  /// Refuses options that are unknown, and those that Tempra cannot honour.
  explicit Flags(const std::vector<std::string>& words);

  bool has(const std::string& name) const { return values_.contains(name); }
  /// The last value given, or nothing.
  std::string text(const std::string& name) const;
  /// A value that is not negative.
  double number(const std::string& name, double otherwise) const;
  /// The items of a list with commas, from each time that the option was given.
  std::vector<std::string> list(const std::string& name) const;
  /// The items of a list of name:value.
  std::vector<std::pair<std::string, std::string>> pairs(const std::string& name) const;
  /// The shapes that an option gives for these inputs.
  Shapes shapes(const std::string& name, const std::vector<TensorInfo>& inputs) const;

  /// Those that were given, but mean nothing here.
  const std::vector<std::string>& ignored() const { return ignored_; }

  static std::string help();

 private:
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> ignored_;
};

double parse_number(const std::string& text, const std::string& option);
/// Whether `name` fits `pattern`, which may hold one '*'.
bool matches(std::string_view pattern, std::string_view name);

}  // namespace tempra::cli::exec
