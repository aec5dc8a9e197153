#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

namespace tempra::plan {

/// Compiled kernels and tuning choices: those in an engine file, backed by a folder that builds share.
/// Any thread may call it.
class Cache {
 public:
  using Entries = std::map<std::string, std::string>;

  /// Without a folder it lives in memory only.
  explicit Cache(Entries entries = {}, std::filesystem::path folder = {});

  /// A short key for a description of any length.
  static std::string key_for(std::string_view description);

  std::optional<std::string> find(const std::string& key);
  void store(const std::string& key, std::string value);
  /// Marks an entry that was found or stored as one that the engine file needs.
  void keep(const std::string& key);
  Entries kept() const;

 private:
  mutable std::mutex mutex_;
  Entries entries_;
  std::set<std::string> kept_;
  std::filesystem::path folder_;
};

}  // namespace tempra::plan
