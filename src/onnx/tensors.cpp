#include "onnx/tensors.h"

#include <sys/mman.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "core/dtype.h"
#include "onnx/schema.h"
#include "onnx/wire.h"

namespace tempra::onnx {

namespace fs = std::filesystem;

/// The fields of a TensorProto.
struct TensorReader::Stored {
  Shape shape;
  std::int64_t code = 0;
  std::optional<std::string_view> raw;
  /// float_data or double_data, in as many pieces as the file has.
  std::vector<std::string_view> reals;
  std::vector<std::int64_t> integers;
  bool external = false;
  std::map<std::string, std::string> entries;
};

namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20, kLarge = kHugePage / 8;
constexpr std::size_t kMostDensified = std::size_t{1} << 31;

std::size_t elements_in_byte(DType type) {
  if (type == DType::I2 || type == DType::U2) return 4;
  return type == DType::I4 || type == DType::U4 || type == DType::F4E2M1 ? 2 : 1;
}

std::size_t stored_size(DType type, const Shape& shape) {
  const std::size_t together = elements_in_byte(type);
  return (element_count(shape) + together - 1) / together * size_of(type);
}

Tensor unpack(std::string_view bytes, DType type, const Shape& shape) {
  Tensor tensor(type, shape);
  auto* to = static_cast<std::uint8_t*>(tensor.data());
  const std::size_t together = elements_in_byte(type);
  const std::size_t bits = 8 / together;
  for (std::size_t i = 0; i < tensor.byte_size(); ++i) {
    const unsigned code = static_cast<std::uint8_t>(bytes[i / together]) >> i % together * bits;
    to[i] = type == DType::Bool ? code != 0 : code & ((1U << bits) - 1);
  }
  return tensor;
}

std::uint64_t parse_count(const std::string& text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc{} || end != text.data() + text.size()) {
    fail("\"{}\" is not an offset or a length", text);
  }
  return count;
}

bool is_within(const fs::path& file, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first == folder.end();
}

std::pair<std::string, std::string> read_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Reader field(message); field.next();) {
    if (field.tag() == schema::entry::Key) entry.first = field.text();
    if (field.tag() == schema::entry::Value) entry.second = field.text();
  }
  return entry;
}

/// The fields of a tensor whose type Tempra lacks, apart from its name and where its data is.
std::string foreign_fields(std::string_view message) {
  namespace tag = schema::tensor;
  std::string fields;
  for (Reader field(message); field.next();) {
    const bool kept =
        field.tag() != tag::Name && field.tag() != tag::External && field.tag() != tag::Location;
    if (kept) fields += field.encoded();
  }
  return fields;
}

/// Each stored element's position in the dense tensor. Indices are positions already, or coordinates.
std::vector<std::int64_t> sparse_positions(const Tensor& indices, std::int64_t count, const Shape& shape) {
  const Shape limits = indices.shape().size() == 2 ? shape : Shape{element_count(shape)};
  if (!is_integer(indices.dtype()) || indices.size() != count * std::ssize(limits)) {
    fail("its indices do not match its values");
  }
  const std::vector<std::int64_t> coordinates = to_integers(indices);
  std::vector<std::int64_t> positions(count);
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const std::int64_t limit = limits[i % limits.size()];
    if (coordinates[i] < 0 || coordinates[i] >= limit) fail("the index {} is out of range", coordinates[i]);
    positions[i / limits.size()] = positions[i / limits.size()] * limit + coordinates[i];
  }
  return positions;
}

}  // namespace

/// Page faults cost more than copying does, so tensors of middling size share slabs of huge pages.
Tensor TensorReader::allocate(DType type, const Shape& shape) {
  const std::size_t size = stored_size(type, shape);
  if (size < kLarge) return {type, shape};
  if (size > room_.size()) {
    const Tensor slab(DType::U8, {static_cast<std::int64_t>(std::max(size, 16 * kHugePage) + kHugePage)});
    room_ = slab.values<std::uint8_t>().subspan(-reinterpret_cast<std::uintptr_t>(slab.data()) % kHugePage);
    slab_ = slab.owner();
#ifdef MADV_HUGEPAGE
    ::madvise(room_.data(), room_.size() / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  }
  Tensor tensor(type, shape, room_.data(), {}, slab_);
  room_ = room_.subspan(std::min((size + 63) / 64 * 64, room_.size()));
  return tensor;
}

/// Copies block by block, and lets each go from the mapped file, so that the data is in memory only once.
Tensor TensorReader::copy_out(const Bytes& bytes, DType type, const Shape& shape) {
  Tensor tensor = allocate(type, shape);
  for (std::size_t done = 0; done < bytes.view.size(); done += kHugePage) {
    const std::string_view block = bytes.view.substr(done, kHugePage);
    block.copy(static_cast<char*>(tensor.data()) + done, block.size());
    if (block.size() >= 16384) evict(bytes, block);
  }
  return tensor;
}

Tensor TensorReader::from_bytes(const Bytes& bytes, DType type, const Shape& shape) {
  if (bytes.view.size() != stored_size(type, shape)) {
    fail("it has {} bytes of data, but {} of shape {} takes {}", bytes.view.size(), name_of(type),
         to_string(shape), stored_size(type, shape));
  }
  if (elements_in_byte(type) > 1 || type == DType::Bool) return unpack(bytes.view, type, shape);
  const bool aligned = reinterpret_cast<std::uintptr_t>(bytes.view.data()) % size_of(type) == 0;
  const bool may_stay = weights_ == Weights::InPlace && is_float(type) && bytes.view.size() >= kLarge;
  if (!(aligned || may_stay) || bytes.view.empty() || !bytes.owner) return copy_out(bytes, type, shape);
  return {type, shape, const_cast<char*>(bytes.view.data()), {}, bytes.owner};
}

const Bytes& TensorReader::external_file(const std::string& location) {
  if (const auto known = files_.find(location); known != files_.end()) return known->second;
  if (!path_) fail("its data is in the file \"{}\". Give the model's path, not its bytes", location);
  const fs::path folder = fs::canonical(fs::absolute(*path_).parent_path());
  const fs::path named = (folder / location).lexically_normal();
  std::error_code missing;
  const fs::path real = fs::canonical(named, missing);
  // Download caches keep a model and its data as links into one store, so that folder counts too.
  const bool confined =
      is_within(named, folder) && !location.contains('\0') &&
      (missing || is_within(real, folder) || is_within(real, fs::canonical(*path_).parent_path()));
  if (!confined) fail("its data is in \"{}\", outside the model's folder. Move it in there", location);
  if (missing || !fs::is_regular_file(real)) {
    fail("its data is in the file \"{}\", which is missing. Put that file beside the model", location);
  }
  return files_[location] = map_file(real);
}

Bytes TensorReader::external_data(const Stored& stored) {
  const auto entry = [&](const char* key) {
    const auto found = stored.entries.find(key);
    return found == stored.entries.end() ? std::string() : found->second;
  };
  const Bytes& file = external_file(entry("location"));
  const std::uint64_t size = file.view.size();
  const std::uint64_t offset = entry("offset").empty() ? 0 : parse_count(entry("offset"));
  std::uint64_t length = entry("length").empty() ? 0 : parse_count(entry("length"));
  if (length == 0) {
    const std::optional<DType> type = dtype_from_code(stored.code);
    length = type ? stored_size(*type, stored.shape) : size - std::min(offset, size);
  }
  if (offset > size || length > size - offset) {
    fail("its data ends beyond the {} bytes of \"{}\", which may be cut short", size, entry("location"));
  }
  return {file.view.substr(offset, length), file.owner};
}

Tensor TensorReader::decode(const Stored& stored, DType type) {
  if (stored.external) return from_bytes(external_data(stored), type, stored.shape);
  const bool typed = !stored.reals.empty() || !stored.integers.empty();
  if (stored.raw && !(typed && stored.raw->empty())) {
    return from_bytes({*stored.raw, bytes_.owner}, type, stored.shape);
  }
  std::string bytes;
  if (type == DType::F32 || type == DType::F64) {
    if (stored.reals.size() == 1) return from_bytes({stored.reals[0], bytes_.owner}, type, stored.shape);
    for (const std::string_view piece : stored.reals) bytes += piece;
  } else {
    // The low bytes of each integer are one element, or one byte of packed elements.
    for (const std::int64_t& integer : stored.integers) {
      bytes.append(reinterpret_cast<const char*>(&integer), size_of(type));
    }
  }
  return from_bytes({bytes, nullptr}, type, stored.shape);
}

Initializer TensorReader::read(std::string_view message) {
  namespace tag = schema::tensor;
  Initializer result;
  Stored stored;
  for (Reader field(message); field.next();) {
    switch (field.tag()) {
      case tag::Name: result.name = field.text(); break;
      case tag::Dims: field.append_to(stored.shape); break;
      case tag::DataType: stored.code = field.integer(); break;
      case tag::Raw: stored.raw = field.bytes(); break;
      case tag::Floats: stored.reals.push_back(field.fixed_elements(4)); break;
      case tag::Doubles: stored.reals.push_back(field.fixed_elements(8)); break;
      case tag::Int32s:
      case tag::Int64s:
      case tag::Uint64s: field.append_to(stored.integers); break;
      case tag::External: stored.entries.insert(read_entry(field.bytes())); break;
      case tag::Location: stored.external = field.integer() == 1; break;
      default: result.unknown += field.encoded();
    }
  }
  try {
    if (stored.code == 0) fail("it has no element type");
    if (const std::optional<DType> type = dtype_from_code(stored.code)) {
      result.value = decode(stored, *type);
      return result;
    }
    result.other_type = other_type_name(stored.code);
    result.unknown = foreign_fields(message);
    Writer inlined;
    if (stored.external) inlined.bytes(tag::Raw, external_data(stored).view);
    inlined.emit([&](std::string_view piece) { result.unknown += piece; });
    return result;
  } catch (const Error& error) {
    fail("tensor \"{}\": {}", result.name, error.what());
  }
}

Initializer TensorReader::read_sparse(std::string_view message) {
  Initializer result;
  Tensor indices(DType::I64, {0});
  Shape shape;
  for (Reader field(message); field.next();) {
    if (field.tag() == schema::sparse_tensor::Values) result = read(field.bytes());
    if (field.tag() == schema::sparse_tensor::Indices) indices = read(field.bytes()).value;
    if (field.tag() == schema::sparse_tensor::Dims) field.append_to(shape);
  }
  try {
    if (!result.other_type.empty()) fail("Tempra cannot make a tensor of {} dense", result.other_type);
    const std::size_t width = size_of(result.value.dtype());
    densified_ += element_count(shape) * width;
    if (densified_ > kMostDensified) fail("the model's sparse tensors would take more than 2 GiB when dense");
    const std::vector<std::int64_t> positions = sparse_positions(indices, result.value.size(), shape);
    const Tensor dense(result.value.dtype(), shape);
    std::memset(dense.data(), 0, dense.byte_size());
    for (std::size_t i = 0; i < positions.size(); ++i) {
      bytes_of(result.value).copy(static_cast<char*>(dense.data()) + positions[i] * width, width, i * width);
    }
    result.value = dense;
    return result;
  } catch (const Error& error) {
    fail("sparse tensor \"{}\": {}", result.name, error.what());
  }
}

std::string other_type_name(std::int64_t code) {
  switch (code) {
    case 8: return "string";
    case 14: return "complex64";
    case 15: return "complex128";
    case 27: return "float6_e2m3fn";
    case 28: return "float6_e3m2fn";
    default: return fmt::format("element type {}", code);
  }
}

Tensor packed(const Tensor& tensor) {
  const std::size_t together = elements_in_byte(tensor.dtype());
  if (together == 1) return tensor;
  Tensor result(DType::U8, {static_cast<std::int64_t>(stored_size(tensor.dtype(), tensor.shape()))});
  const std::span<std::uint8_t> to = result.values<std::uint8_t>();
  std::ranges::fill(to, 0);
  const std::string_view from = bytes_of(tensor);
  const std::size_t bits = 8 / together;
  for (std::size_t i = 0; i < from.size(); ++i) {
    to[i / together] |= (from[i] & ((1U << bits) - 1)) << i % together * bits;
  }
  return result;
}

}  // namespace tempra::onnx
