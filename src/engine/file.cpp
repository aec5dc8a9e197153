#include "engine/file.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "onnx/other_formats.h"

namespace tempra::engine {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x89TEMPRA\n";
constexpr std::uint64_t kVersion = 1;
constexpr std::size_t kNumberSize = sizeof(std::uint64_t);

[[noreturn]] void damaged() { fail("the engine is truncated or altered. Copy it again, or build it again."); }

std::size_t padding_after(std::size_t position) { return (kAlignment - position % kAlignment) % kAlignment; }

class Writer {
 public:
  explicit Writer(const Sink& sink) : sink_(sink) { XXH3_64bits_reset(&hash_); }

  void bytes(std::string_view piece) {
    XXH3_64bits_update(&hash_, piece.data(), piece.size());
    position_ += piece.size();
    sink_(piece);
  }
  void number(std::uint64_t value) { bytes({reinterpret_cast<const char*>(&value), kNumberSize}); }
  void text(std::string_view piece) {
    number(piece.size());
    bytes(piece);
  }
  void align() { bytes(std::string(padding_after(position_), '\0')); }
  void checksum() { number(XXH3_64bits_digest(&hash_)); }

 private:
  XXH3_state_t hash_{};
  const Sink& sink_;
  std::size_t position_ = 0;
};

class Reader {
 public:
  explicit Reader(std::string_view all) : all_(all) {}

  std::string_view bytes(std::size_t count) {
    if (count > all_.size() - position_) damaged();
    position_ += count;
    return all_.substr(position_ - count, count);
  }
  std::uint64_t number() {
    std::uint64_t value = 0;
    std::memcpy(&value, bytes(kNumberSize).data(), kNumberSize);
    return value;
  }
  std::string_view text() { return bytes(number()); }
  void align() { bytes(padding_after(position_)); }
  std::string_view rest() { return bytes(all_.size() - position_); }

 private:
  std::string_view all_;
  std::size_t position_ = 0;
};

std::string encode_settings(const Settings& settings) {
  nlohmann::json json = {{"precision", name_of(settings.precision)},
                         {"shapes", settings.shapes},
                         {"fast", settings.fast},
                         {"fp32_layers", settings.fp32_layers},
                         {"device", settings.device == Device::Kind::Cuda ? "cuda" : "cpu"},
                         {"device_name", settings.device_name},
                         {"release", settings.release}};
  if (!settings.ranges.empty()) json["ranges"] = settings.ranges;
  for (const auto& [key, library] : settings.plugins) {
    json["plugins"].push_back({{"op_type", key.op_type},
                               {"version", key.version},
                               {"namespace", key.name_space},
                               {"library", library}});
  }
  try {
    return json.dump();
  } catch (const nlohmann::json::exception&) {
    fail("the name of an input, a pinned layer or a plugin is not UTF-8, as ONNX requires");
  }
}

Settings parse_settings(std::string_view text) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    Settings settings;
    settings.precision = parse_precision(json.at("precision").get<std::string>());
    json.at("shapes").get_to(settings.shapes);
    json.at("fast").get_to(settings.fast);
    json.at("fp32_layers").get_to(settings.fp32_layers);
    settings.device = json.at("device") == "cuda" ? Device::Kind::Cuda : Device::Kind::Cpu;
    json.at("device_name").get_to(settings.device_name);
    json.at("release").get_to(settings.release);
    if (json.contains("ranges")) json.at("ranges").get_to(settings.ranges);
    for (const nlohmann::json& need : json.value("plugins", nlohmann::json::array())) {
      settings.plugins.push_back(
          {{need.at("op_type"), need.at("version"), need.at("namespace")}, need.at("library")});
    }
    return settings;
  } catch (const nlohmann::json::exception&) {
    damaged();
  }
}

// The file without its checksum, if that is right.
std::string_view verified(std::string_view bytes) {
  const std::string_view body = bytes.substr(0, bytes.size() - kNumberSize);
  if (Reader(bytes.substr(body.size())).number() != XXH3_64bits(body.data(), body.size())) damaged();
  return body;
}

}  // namespace

void encode_file(const File& file, const Sink& sink) {
  Writer writer(sink);
  writer.bytes(kMagic);
  writer.number(kVersion);
  writer.text(encode_settings(file.settings));
  writer.number(file.cache.size());
  for (const auto& [key, value] : file.cache) {
    writer.text(key);
    writer.text(value);
  }
  writer.align();
  writer.bytes(file.model.view);
  writer.checksum();
}

File parse_file(const Bytes& bytes) {
  if (!is_engine(bytes.view)) {
    if (const auto format = onnx::other_format(bytes.view))
      fail("this is not a Tempra engine. It is {}.", *format);
    fail("this is not a Tempra engine. If it is an ONNX model, build an engine from it.");
  }
  Reader reader(verified(bytes.view));
  reader.bytes(kMagic.size());
  if (const std::uint64_t version = reader.number(); version != kVersion) {
    unsupported("the engine has format version {}, and this release reads version {}. Update Tempra.",
                version, kVersion);
  }
  File file{parse_settings(reader.text())};
  for (std::uint64_t entries = reader.number(); entries > 0; --entries) {
    const std::string_view key = reader.text();
    file.cache.emplace(key, reader.text());
  }
  reader.align();
  file.model = {reader.rest(), bytes.owner};
  evict(bytes, bytes.view);  // the checksum has read it all
  return file;
}

bool is_engine(std::string_view bytes) { return bytes.starts_with(kMagic); }

Bytes gather(const std::function<void(const Sink&)>& produce, bool may_spill) {
  constexpr std::size_t kWorthAFile = 32 << 20;
  std::size_t size = 0;
  produce([&](std::string_view piece) { size += piece.size(); });
  if (const auto mapped = may_spill && size >= kWorthAFile ? spill(produce) : std::nullopt) return *mapped;
  const Tensor memory(DType::U8, {static_cast<std::int64_t>(size)});
  char* const start = static_cast<char*>(memory.data());
  char* next = start;
  produce([&](std::string_view piece) {
    ensure(piece.size() <= size - (next - start), "an encoding changed its length");
    next += piece.copy(next, piece.size());
  });
  return {{start, size}, memory.owner()};
}

}  // namespace tempra::engine
