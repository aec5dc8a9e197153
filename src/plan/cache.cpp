#include "plan/cache.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>
#include <sstream>

#include "core/error.h"
#include "core/files.h"

namespace tempra::plan {
namespace {

// A file in the folder is this digest and then the value. It covers the key, so that a file that is damaged
// or stands under another's name is a miss.
std::string digest_of(const std::string& key, std::string_view value) {
  return Cache::key_for(key + Cache::key_for(value));
}

// Reads rather than maps, because another process may shorten the file meanwhile.
std::optional<std::string> read_entry(const std::filesystem::path& folder, const std::string& key) {
  std::ostringstream contents;
  contents << std::ifstream(folder / Cache::key_for(key), std::ios::binary).rdbuf();
  const std::string_view text = contents.view();
  const std::size_t digest_size = Cache::key_for({}).size();
  if (text.size() < digest_size) return std::nullopt;
  const std::string_view value = text.substr(digest_size);
  if (!text.starts_with(digest_of(key, value))) return std::nullopt;
  return std::string(value);
}

// The folder only saves time, so a build goes on if it is full or read-only.
bool write_entry(const std::filesystem::path& folder, const std::string& key, const std::string& value) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  try {
    write_file(folder / Cache::key_for(key), digest_of(key, value) + value);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Cache::Cache(Entries entries, std::filesystem::path folder)
    : entries_(std::move(entries)), folder_(std::move(folder)) {}

std::string Cache::key_for(std::string_view description) {
  const XXH128_hash_t hash = XXH3_128bits(description.data(), description.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::optional<std::string> Cache::find(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = entries_.find(key); entry != entries_.end()) return entry->second;
  if (folder_.empty()) return std::nullopt;
  std::optional<std::string> value = read_entry(folder_, key);
  if (value) entries_[key] = *value;
  return value;
}

void Cache::store(const std::string& key, std::string value) {
  if (!folder_.empty()) write_entry(folder_, key, value);
  const std::scoped_lock lock(mutex_);
  entries_[key] = std::move(value);
}

void Cache::keep(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  ensure(entries_.contains(key), "a cache entry is kept before it is found or stored");
  kept_.insert(key);
}

Cache::Entries Cache::kept() const {
  const std::scoped_lock lock(mutex_);
  Entries result;
  for (const std::string& key : kept_) result.emplace(key, entries_.at(key));
  return result;
}

}  // namespace tempra::plan
