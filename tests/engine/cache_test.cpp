#include "plan/cache.h"

#include <gtest/gtest.h>

#include <fstream>
#include <thread>
#include <vector>

#include "engine/scratch_folder.h"

namespace tempra {
namespace {

namespace fs = std::filesystem;
using plan::Cache;

TEST(Cache, KeepsOnlyWhatIsMarked) {
  Cache cache(Cache::Entries{{"old", "1"}, {"stale", "2"}});
  EXPECT_EQ(cache.find("old"), "1");
  EXPECT_EQ(cache.find("new"), std::nullopt);
  cache.store("new", "3");
  cache.store("loser", "4");
  cache.keep("old");
  cache.keep("new");
  EXPECT_EQ(cache.kept(), (Cache::Entries{{"new", "3"}, {"old", "1"}}));
}

TEST(Cache, SharesAFolder) {
  const ScratchFolder scratch;
  const std::string value("a\0b\r\n", 5);
  Cache({}, scratch.path / "new").store("../key", value);
  Cache({}, scratch.path / "new").store("empty", "");
  EXPECT_EQ(Cache({}, scratch.path / "new").find("../key"), value);
  EXPECT_EQ(Cache({}, scratch.path / "new").find("empty"), "");
  EXPECT_FALSE(fs::exists(scratch.path / "key"));
}

TEST(Cache, DamagedEntryIsAMissUntilStoredAgain) {
  const ScratchFolder scratch;
  for (const std::size_t size : {0, 10, 35, 100}) {
    Cache({}, scratch.path).store("key", "a value");
    ASSERT_EQ(Cache({}, scratch.path).find("key"), "a value");
    fs::resize_file(fs::directory_iterator(scratch.path)->path(), size);
    EXPECT_EQ(Cache({}, scratch.path).find("key"), std::nullopt);
  }
}

TEST(Cache, WorksWhereTheFolderCannotBeMade) {
  const ScratchFolder scratch;
  std::ofstream(scratch.path / "file") << "in the way";
  Cache cache({}, scratch.path / "file" / "cache");
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
}

TEST(Cache, ReadersSeeWholeEntriesWhileOthersWrite) {
  const ScratchFolder scratch;
  constexpr std::size_t kSize = 100'000;
  std::vector<std::jthread> builds;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    builds.emplace_back([&, letter] {
      for (int i = 0; i < 25; ++i) {
        Cache({}, scratch.path).store("key", std::string(kSize, letter));
        const std::string value = Cache({}, scratch.path).find("key").value_or("?");
        ASSERT_TRUE(value == std::string(kSize, value[0]));
      }
    });
  }
}

}  // namespace
}  // namespace tempra
