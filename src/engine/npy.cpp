#include "engine/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/dtype.h"
#include "core/files.h"
#include "engine/messages.h"
#include "tempra/io.h"

namespace tempra {
namespace engine {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// NumPy's letter for the kind of type. It saves those that it lacks as opaque bytes.
char kind_of(DType type) {
  if (type == DType::Bool) return 'b';
  if (type == DType::BF16 || is_coded(type)) return 'V';
  if (is_float(type)) return 'f';
  return is_unsigned(type) ? 'u' : 'i';
}

std::string code_of(DType type) { return fmt::format("{}{}", kind_of(type), size_of(type)); }

DType type_coded(std::string_view code, std::optional<DType> expected) {
  if (expected && code == code_of(*expected)) return *expected;
  for (int i = 0; i <= static_cast<int>(DType::F64); ++i) {
    if (const auto type = static_cast<DType>(i); kind_of(type) != 'V' && code == code_of(type)) return type;
  }
  unsupported("the array's elements are not plain numbers. Save it with a type such as float32.");
}

// The header's text from the value of `key` on.
std::string_view field(std::string_view header, std::string_view key) {
  const std::size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos) fail("the .npy header has no {}", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view tuple) {
  tuple = tuple.substr(0, tuple.find(')'));
  Shape shape;
  // Python 2 wrote an L after each length.
  for (std::size_t at = 0; (at = tuple.find_first_not_of("(, L", at)) != std::string_view::npos;) {
    const auto parsed = std::from_chars(&tuple[at], tuple.data() + tuple.size(), shape.emplace_back());
    if (parsed.ec != std::errc()) fail("the .npy header has a damaged shape");
    at = parsed.ptr - tuple.data();
  }
  return shape;
}

void copy_from_column_major(std::string_view from, const Tensor& to) {
  const Shape& shape = to.shape();
  const std::size_t width = size_of(to.dtype());
  for (std::int64_t i = 0; i < to.size(); ++i) {
    std::int64_t rest = i, place = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      place = place * shape[axis] + rest % shape[axis];
    }
    std::memcpy(static_cast<char*>(to.data()) + i * width, &from[place * width], width);
  }
}

void swap_bytes(const Tensor& tensor) {
  char* const data = static_cast<char*>(tensor.data());
  const std::size_t width = size_of(tensor.dtype());
  for (std::size_t at = 0; at < tensor.byte_size(); at += width) std::reverse(data + at, data + at + width);
}

}  // namespace

Tensor parse_npy(std::string_view bytes, std::optional<DType> expected) {
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) fail("this is not a NumPy .npy file");
  const std::size_t length_size = bytes[kMagic.size()] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_size);
  bytes.remove_prefix(8 + length_size);
  if (length > bytes.size()) fail("the file is truncated");
  const std::string_view header = bytes.substr(0, length), data = bytes.substr(length);

  std::string_view code = field(header, "descr").substr(1);
  const bool is_big_endian = code.starts_with('>');
  code.remove_prefix(std::min(code.size(), code.find_first_not_of("<>|=")));
  const DType type = type_coded(code.substr(0, code.find_first_of("'\"")), expected);
  Shape shape = parse_shape(field(header, "shape"));
  if (element_count(shape) > data.size() / size_of(type)) fail("the file is truncated");

  Tensor tensor(type, std::move(shape));
  if (field(header, "fortran_order").starts_with("True")) {
    copy_from_column_major(data, tensor);
  } else {
    data.copy(static_cast<char*>(tensor.data()), tensor.byte_size());
  }
  if (is_big_endian) swap_bytes(tensor);
  return tensor;
}

}  // namespace engine

Tensor read_npy(const std::filesystem::path& path) {
  const Bytes bytes = map_file(path);
  return engine::naming(path.string(), [&] { return engine::parse_npy(bytes.view, std::nullopt); });
}

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  if (!tensor.device().is_cpu())
    fail("{}: the tensor is on a GPU. Copy it to the host first.", path.string());
  std::string shape;
  for (const std::int64_t length : tensor.shape()) shape += fmt::format("{},", length);
  std::string header = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}",
                                   engine::code_of(tensor.dtype()), shape);
  // After ten bytes of preamble and the header's newline, the data starts at a multiple of 64.
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  const char preamble[] = {1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  write_file(path, [&](const Sink& sink) {
    sink(engine::kMagic);
    sink({preamble, sizeof preamble});
    sink(header);
    sink({static_cast<const char*>(tensor.data()), tensor.byte_size()});
  });
}

}  // namespace tempra
