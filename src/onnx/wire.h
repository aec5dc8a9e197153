#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "tempra/error.h"
#include "tempra/tensor.h"

// Protobuf fields, on protozero's varints. Its own reader and writer stop at 4 GB, and the writer copies.
namespace tempra::onnx {

/// The bytes are not the protobuf message that was expected.
class Malformed : public Error {
 public:
  explicit Malformed(bool cut_short = false)
      : Error(cut_short ? "it ends in the middle of a field, so it may be cut short"
                        : "its encoding is broken") {}
};

/// Walks over the fields of one message.
class Reader {
 public:
  explicit Reader(std::string_view message) : rest_(message) {}

  bool next();
  std::uint32_t tag() const { return tag_; }
  /// The whole field, as it is encoded.
  std::string_view encoded() const { return encoded_; }

  std::int64_t integer() const;
  float real() const;
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }
  /// Appends the elements of a repeated integer field, packed or not.
  void append_to(std::vector<std::int64_t>& values) const;
  /// The bytes of a repeated field whose elements have a fixed `width`, packed or not.
  std::string_view fixed_elements(std::size_t width) const;

 private:
  std::string_view rest_, encoded_, payload_;
  std::uint64_t number_ = 0;
  std::uint32_t tag_ = 0, wire_type_ = 0;
};

/// Builds one message. Large tensors are referred to, not copied.
class Writer {
 public:
  /// The data of tensors starts at multiples of `alignment`.
  explicit Writer(std::size_t alignment = 1) : alignment_(alignment) {}

  void integer(std::uint32_t tag, std::int64_t value);
  void real(std::uint32_t tag, float value);
  void bytes(std::uint32_t tag, std::string_view value);
  void unless_empty(std::uint32_t tag, std::string_view value);
  void data(std::uint32_t tag, const Tensor& tensor);
  /// Appends fields that are already encoded.
  void verbatim(std::string_view fields) { text_ += fields; }

  /// A nested message with the fields that `body` writes.
  template <class Body>
  void message(std::uint32_t tag, Body&& body) {
    const Mark mark = open(tag);
    body();
    close(mark);
  }

  std::size_t size() const { return text_.size() + referred_; }
  void emit(const Sink& sink) const;

 private:
  struct Mark {
    std::size_t position, size;
  };
  struct Reference {
    std::size_t position;
    Tensor tensor;
  };

  Mark open(std::uint32_t tag);
  void close(Mark mark);
  void key(std::uint32_t tag, std::uint32_t wire_type);
  std::string length(std::size_t value) const;

  std::size_t alignment_;
  std::string text_;
  std::vector<Reference> references_;
  std::size_t referred_ = 0;
};

inline std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.byte_size()};
}

}  // namespace tempra::onnx
