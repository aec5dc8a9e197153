#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "onnx/io.h"

namespace tempra::onnx {

/// Decodes the tensors of one model, however each is stored.
class TensorReader {
 public:
  /// Messages lie within `bytes`. Without the model's `path`, external data is refused.
  explicit TensorReader(Bytes bytes, std::optional<std::filesystem::path> path = {},
                        Weights weights = Weights::Aligned)
      : bytes_(std::move(bytes)), path_(std::move(path)), weights_(weights) {}

  Initializer read(std::string_view message);
  /// A SparseTensorProto, made dense.
  Initializer read_sparse(std::string_view message);

 private:
  struct Stored;
  Tensor decode(const Stored& stored, DType type);
  Tensor from_bytes(const Bytes& bytes, DType type, const Shape& shape);
  Tensor copy_out(const Bytes& bytes, DType type, const Shape& shape);
  Tensor allocate(DType type, const Shape& shape);
  Bytes external_data(const Stored& stored);
  const Bytes& external_file(const std::string& location);

  Bytes bytes_;
  std::optional<std::filesystem::path> path_;
  Weights weights_;
  std::map<std::string, Bytes> files_;
  std::size_t densified_ = 0;
  std::shared_ptr<const void> slab_;
  /// The unused end of the slab.
  std::span<std::uint8_t> room_;
};

/// What to call a TensorProto.DataType that DType lacks.
std::string other_type_name(std::int64_t code);

/// The tensor's bytes as ONNX stores them, with 4- and 2-bit elements packed.
Tensor packed(const Tensor& tensor);

}  // namespace tempra::onnx
