#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace tempra {

/// A new folder that lasts for one test.
struct ScratchFolder {
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "tempra-test-XXXXXX";
    path = mkdtemp(name.data());
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code error;
    std::filesystem::remove_all(path, error);
  }

  std::filesystem::path path;
};

}  // namespace tempra
