#include "cli/outputs.h"

#include <cctype>
#include <set>

#include "cli/command.h"
#include "core/error.h"

namespace tempra::cli {

void check_output(const std::filesystem::path& output, const std::filesystem::path& model) {
  std::error_code error;
  if (std::filesystem::equivalent(output, model, error)) {
    throw UsageError(fmt::format("{} is the file to be read, so it cannot be written too", output.string()));
  }
  if (output.has_parent_path() && !std::filesystem::is_directory(output.parent_path(), error)) {
    fail("{}: there is no folder {}", output.string(), output.parent_path().string());
  }
}

std::vector<std::string> npy_names(const std::vector<TensorInfo>& outputs) {
  constexpr std::size_t kLongest = 200;
  std::set<std::string> taken;
  std::vector<std::string> names;
  for (const TensorInfo& output : outputs) {
    std::string stem = output.name.substr(0, kLongest);
    for (std::size_t i = 0; i < stem.size(); ++i) {
      const bool is_plain = std::isalnum(static_cast<unsigned char>(stem[i])) != 0;
      if (!is_plain && (i == 0 || (stem[i] != '.' && stem[i] != '-'))) stem[i] = '_';
    }
    std::string name = stem;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}", stem, copy);
    names.push_back(name + ".npy");
  }
  return names;
}

}  // namespace tempra::cli
