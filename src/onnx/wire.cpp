#include "onnx/wire.h"

#include <bit>
#include <cstring>
#include <protozero/varint.hpp>

namespace tempra::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used in the file's byte order");

enum : std::uint32_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

std::uint64_t take_varint(std::string_view& bytes) {
  const char* at = bytes.data();
  try {
    const std::uint64_t value = protozero::decode_varint(&at, at + bytes.size());
    bytes.remove_prefix(at - bytes.data());
    return value;
  } catch (const protozero::end_of_buffer_exception&) {
    throw Malformed(true);
  } catch (const protozero::exception&) {
    throw Malformed();
  }
}

std::string_view take(std::string_view& bytes, std::uint64_t count) {
  if (count > bytes.size()) throw Malformed(true);
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

void add_varint(std::string& text, std::uint64_t value) {
  char digits[protozero::max_varint_length];
  text.append(digits, protozero::add_varint_to_buffer(digits, value));
}

}  // namespace

bool Reader::next() {
  if (rest_.empty()) return false;
  const char* start = rest_.data();
  const std::uint64_t key = take_varint(rest_);
  if (key < 8 || key > UINT32_MAX) throw Malformed();
  tag_ = key >> 3;
  wire_type_ = key & 7;
  switch (wire_type_) {
    case kVarint: number_ = take_varint(rest_); break;
    case kFixed64: payload_ = take(rest_, 8); break;
    case kFixed32: payload_ = take(rest_, 4); break;
    case kDelimited: payload_ = take(rest_, take_varint(rest_)); break;
    default: throw Malformed();
  }
  encoded_ = {start, static_cast<std::size_t>(rest_.data() - start)};
  return true;
}

std::int64_t Reader::integer() const {
  if (wire_type_ != kVarint) throw Malformed();
  return static_cast<std::int64_t>(number_);
}

float Reader::real() const {
  if (wire_type_ != kFixed32) throw Malformed();
  float value = 0;
  std::memcpy(&value, payload_.data(), sizeof value);
  return value;
}

std::string_view Reader::bytes() const {
  if (wire_type_ != kDelimited) throw Malformed();
  return payload_;
}

void Reader::append_to(std::vector<std::int64_t>& values) const {
  if (wire_type_ == kVarint) return values.push_back(integer());
  for (std::string_view packed = bytes(); !packed.empty();) {
    values.push_back(static_cast<std::int64_t>(take_varint(packed)));
  }
}

std::string_view Reader::fixed_elements(std::size_t width) const {
  if (wire_type_ == kVarint || payload_.size() % width != 0) throw Malformed();
  return payload_;
}

void Writer::key(std::uint32_t tag, std::uint32_t wire_type) { add_varint(text_, tag << 3 | wire_type); }

std::string Writer::length(std::size_t value) const {
  std::string digits;
  add_varint(digits, value);
  // Aligned data must not move when the lengths around it become known, so those have a fixed width.
  constexpr std::size_t kFixedWidth = 8;
  while (alignment_ > 1 && digits.size() < kFixedWidth) {
    digits.back() = static_cast<char>(digits.back() | 0x80);
    digits += '\0';
  }
  return digits;
}

void Writer::integer(std::uint32_t tag, std::int64_t value) {
  key(tag, kVarint);
  add_varint(text_, value);
}

void Writer::real(std::uint32_t tag, float value) {
  key(tag, kFixed32);
  text_.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void Writer::bytes(std::uint32_t tag, std::string_view value) {
  key(tag, kDelimited);
  text_ += length(value.size());
  text_ += value;
}

void Writer::unless_empty(std::uint32_t tag, std::string_view value) {
  if (!value.empty()) bytes(tag, value);
}

void Writer::data(std::uint32_t tag, const Tensor& tensor) {
  if (alignment_ > 1) {
    // A reader keeps the last occurrence of a field, so an earlier one serves as padding.
    const std::size_t header = protozero::length_of_varint(tag << 3) + length(0).size();
    const std::size_t excess = (size() + 2 * header) % alignment_;
    bytes(tag, std::string((alignment_ - excess) % alignment_, '\0'));
  }
  constexpr std::size_t kWorthACall = 16384;
  if (tensor.byte_size() < kWorthACall) return bytes(tag, bytes_of(tensor));
  key(tag, kDelimited);
  text_ += length(tensor.byte_size());
  references_.push_back({text_.size(), tensor});
  referred_ += tensor.byte_size();
}

Writer::Mark Writer::open(std::uint32_t tag) {
  key(tag, kDelimited);
  const std::size_t position = text_.size();
  text_ += length(0);
  return {position, size()};
}

void Writer::close(Mark mark) {
  const std::string digits = length(size() - mark.size);
  const std::size_t reserved = length(0).size();
  text_.replace(mark.position, reserved, digits);
  for (auto later = references_.rbegin(); later != references_.rend(); ++later) {
    if (later->position <= mark.position) break;
    later->position += digits.size() - reserved;
  }
}

void Writer::emit(const Sink& sink) const {
  const std::string_view text = text_;
  std::size_t done = 0;
  for (const auto& [position, tensor] : references_) {
    sink(text.substr(done, position - done));
    sink(bytes_of(tensor));
    done = position;
  }
  sink(text.substr(done));
}

}  // namespace tempra::onnx
