#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <random>
#include <string>
#include <system_error>
#include <tuple>
#include <utility>

#include "core/error.h"

namespace tempra {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_on(const fs::path& path, std::string_view action) {
  const std::string cause = std::generic_category().message(errno);
  fail("{}: cannot {} the file: {}", path.string(), action, cause);
}

int open_file(const fs::path& path, int flags) { return ::open(path.c_str(), flags | O_CLOEXEC, 0666); }

/// An open file. Errors speak of `name`, which for a temporary file is the one that it will replace.
class File {
 public:
  File(int descriptor, const fs::path& name, std::string_view action) : name_(name), descriptor_(descriptor) {
    if (descriptor_ < 0) fail_on(name_, action);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  int descriptor() const { return descriptor_; }

  std::string read_all() const {
    std::string text;
    std::array<char, 1 << 16> block;
    while (const ssize_t count = ::read(descriptor_, block.data(), block.size())) {
      if (count < 0 && errno != EINTR) fail_on(name_, "read");
      if (count > 0) text.append(block.data(), count);
    }
    return text;
  }

  void fill(const std::function<void(const Sink&)>& produce) const {
    produce([this](std::string_view piece) {
      while (!piece.empty()) {
        const ssize_t count = ::write(descriptor_, piece.data(), piece.size());
        if (count < 0 && errno != EINTR) fail_on(name_, "write");
        if (count > 0) piece.remove_prefix(count);
      }
    });
  }

  /// Some file systems report a full disk only now.
  void close() {
    if (::close(std::exchange(descriptor_, -1)) != 0) fail_on(name_, "write");
  }

 private:
  const fs::path& name_;
  int descriptor_;
};

struct Unmap {
  /// Empty if the file has no name.
  fs::path path;
  struct stat status;

  void operator()(const void* start) const { ::munmap(const_cast<void*>(start), status.st_size); }
};

Bytes map_open_file(const File& file, Unmap unmap) {
  const auto size = static_cast<std::size_t>(unmap.status.st_size);
  const void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (start == MAP_FAILED) fail_on(unmap.path, "map");
  return {{static_cast<const char*>(start), size}, std::shared_ptr<const void>(start, std::move(unmap))};
}

// Random, since processes in different containers share folders and have equal ids.
fs::path temporary_beside(const fs::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".tempra-{:08x}{:08x}.part", random(), random());
}

// A file in this folder that has no name yet, so that a kill leaves nothing of it. Negative if the file
// system has no such files, or if /proc, through which one gets its name, is missing.
int open_nameless(const fs::path& folder) {
  return ::access("/proc/self/fd", X_OK) == 0 ? open_file(folder / ".", O_WRONLY | O_TMPFILE) : -1;
}

bool give_name(int descriptor, const fs::path& name) {
  const std::string file = fmt::format("/proc/self/fd/{}", descriptor);
  return ::linkat(AT_FDCWD, file.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

Bytes Bytes::from(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  return {*owner, owner};
}

Bytes map_file(const fs::path& path) {
  const File file(open_file(path, O_RDONLY), path, "read");
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0) fail_on(path, "read");
  if (S_ISDIR(status.st_mode)) fail("{}: this is a folder, not a file", path.string());
  if (S_ISFIFO(status.st_mode)) return Bytes::from(file.read_all());
  if (!S_ISREG(status.st_mode)) fail("{}: this is a device, not a file", path.string());
  if (status.st_size == 0) return Bytes::from(file.read_all());
  return map_open_file(file, {fs::absolute(path), status});
}

void evict(const Bytes& bytes, std::string_view part) {
  if (std::get_deleter<Unmap>(bytes.owner) == nullptr) return;
  static const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const auto start = reinterpret_cast<std::uintptr_t>(part.data());
  ::madvise(reinterpret_cast<void*>(start - start % page), part.size() + start % page, MADV_DONTNEED);
}

Tensor detached(const Tensor& tensor) {
  const Unmap* mapping = std::get_deleter<Unmap>(tensor.owner());
  if (mapping == nullptr || mapping->path.empty()) return tensor;
  const std::string_view bytes(static_cast<const char*>(tensor.data()), tensor.byte_size());
  Tensor copy(tensor.dtype(), tensor.shape());
  constexpr std::size_t kPiece = 8 << 20;
  for (std::size_t done = 0; done < bytes.size(); done += kPiece) {
    bytes.copy(static_cast<char*>(copy.data()) + done, kPiece, done);
    evict({bytes, tensor.owner()}, bytes.substr(done, kPiece));
  }
  return copy;
}

void expect_unchanged(const std::shared_ptr<const void>& owner) {
  const Unmap* mapping = std::get_deleter<Unmap>(owner);
  struct stat now{};
  if (mapping == nullptr || ::stat(mapping->path.c_str(), &now) != 0) return;
  const auto file = [](const struct stat& it) { return std::tie(it.st_dev, it.st_ino); };
  const auto state = [](const struct stat& it) {
    return std::tie(it.st_size, it.st_mtim.tv_sec, it.st_mtim.tv_nsec);
  };
  if (file(now) == file(mapping->status) && state(now) != state(mapping->status))
    fail("{}: the file has been written to since it was loaded. Load it again.", mapping->path.string());
}

std::optional<Bytes> spill(const std::function<void(const Sink&)>& produce) try {
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  const File file(open_file(folder, O_RDWR | O_TMPFILE | O_EXCL), folder, "write");
  file.fill(produce);
  Unmap unmap{};
  if (::fstat(file.descriptor(), &unmap.status) != 0) fail_on(folder, "read");
  return map_open_file(file, unmap);
} catch (const Error&) {
  return std::nullopt;
}

void write_file(const fs::path& path, const std::function<void(const Sink&)>& produce) {
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  // A pipe or a device is written to, not replaced.
  if (exists && !S_ISREG(old.st_mode)) {
    File file(open_file(path, O_WRONLY), path, "write");
    file.fill(produce);
    return file.close();
  }
  if (exists && ::access(path.c_str(), W_OK) != 0) fail_on(path, "write");

  const fs::path target = exists ? fs::canonical(path) : path;  // a link keeps pointing at it
  const fs::path temporary = temporary_beside(target);
  const int nameless = open_nameless(target.parent_path());
  File file(nameless >= 0 ? nameless : open_file(temporary, O_WRONLY | O_CREAT | O_EXCL), path, "write");
  try {
    if (exists) ::fchmod(file.descriptor(), old.st_mode & 0777);
    file.fill(produce);
    if (nameless >= 0 && !give_name(nameless, temporary)) fail_on(path, "write");
    file.close();
    if (::rename(temporary.c_str(), target.c_str()) != 0) fail_on(path, "write");
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
}

void write_file(const fs::path& path, std::string_view contents) {
  write_file(path, [&](const Sink& sink) { sink(contents); });
}

}  // namespace tempra
