#include <algorithm>
#include <cctype>
#include <cmath>

#include "core/dtype.h"
#include "engine/messages.h"
#include "engine/npy.h"
#include "engine/signature.h"
#include "onnx/io.h"
#include "tempra/io.h"

namespace tempra {
namespace {

using engine::shape_text;

// Where an input wants a picture's channels. Axes before the picture's own have length 1.
struct Layout {
  std::size_t rank;
  int channels;
  bool channels_last;
};

Layout layout_of(const TensorInfo& input) {
  const Shape shape = input.shape.value_or(Shape{});
  const std::size_t rank = shape.size();
  const auto is_colour = [](std::int64_t length) { return length == 3 || length == 4; };
  if (rank == 2) return {rank, 1, false};
  if (rank > 2 && (is_float(input.dtype) || (is_integer(input.dtype) && input.dtype != DType::I8))) {
    if (is_colour(shape[rank - 3])) return {rank, static_cast<int>(shape[rank - 3]), false};
    if (is_colour(shape.back())) return {rank, static_cast<int>(shape.back()), true};
    if (shape[rank - 3] == 1 || shape.back() == 1) return {rank, 1, shape[rank - 3] != 1};
  }
  fail("input \"{}\" ({} {}) does not say how it takes a picture. Give it a .npy file.", input.name,
       name_of(input.dtype), shape_text(input));
}

Tensor picture_for(const TensorInfo& input, const Layout& layout, const Tensor& image) {
  const std::int64_t height = image.shape()[0], width = image.shape()[1], channels = layout.channels;
  Shape shape = layout.channels_last ? image.shape() : Shape{channels, height, width};
  shape.insert(shape.begin(), layout.rank, 1);
  shape.erase(shape.begin(), shape.end() - layout.rank);

  Tensor result(input.dtype, shape);
  const std::span<const float> from = image.values<const float>();
  dispatch(input.dtype, [&]<class T>(T) {
    for (std::int64_t i = 0; i < image.size(); ++i) {
      const std::int64_t place = layout.channels_last ? i : i % channels * height * width + i / channels;
      static_cast<T*>(result.data())[place] = T(is_float(input.dtype) ? from[i] : std::round(from[i] * 255));
    }
  });
  return result;
}

// One open axis takes its length from the size of the file.
Tensor raw_for(const TensorInfo& input, std::string_view bytes) {
  Shape shape = input.shape.value_or(Shape{-1, -1});
  if (std::count(shape.begin(), shape.end(), -1) > 1) {
    fail("raw bytes do not tell the shape of input \"{}\" ({}). Give --shape, or a .npy file.", input.name,
         shape_text(input));
  }
  const auto open = std::find(shape.begin(), shape.end(), -1);
  const std::size_t count = bytes.size() / size_of(input.dtype);
  if (open != shape.end()) {
    *open = 1;
    *open = count / std::max<std::int64_t>(element_count(shape), 1);
  }
  if (element_count(shape) != count || bytes.size() % size_of(input.dtype) != 0) {
    fail("{} raw bytes do not fill input \"{}\" ({} {})", bytes.size(), input.name, name_of(input.dtype),
         shape_text(input));
  }
  Tensor tensor(input.dtype, shape);
  bytes.copy(static_cast<char*>(tensor.data()), bytes.size());
  return tensor;
}

Tensor parse_input(const std::string& extension, const Bytes& bytes, const TensorInfo& input) {
  if (extension == ".npy" || bytes.view.starts_with("\x93NUMPY"))
    return engine::parse_npy(bytes.view, input.dtype);
  if (extension == ".pb") {
    const onnx::Initializer tensor = onnx::parse_tensor(bytes);
    if (!tensor.other_type.empty()) unsupported("the tensor holds {}, not numbers", tensor.other_type);
    return tensor.value;
  }
  if (extension == ".raw" || extension == ".bin" || extension == ".dat" || extension.empty()) {
    return raw_for(input, bytes.view);
  }
  unsupported("cannot read {} files. Use .npy, .pb, .png, .jpg, .bmp, or .raw for bare elements.", extension);
}

}  // namespace

Tensor read_input(const std::filesystem::path& path, const TensorInfo& input) {
  std::string extension = path.extension().string();
  for (char& letter : extension) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  Tensor tensor;
  if (extension == ".png" || extension == ".jpg" || extension == ".jpeg" || extension == ".bmp") {
    const Layout layout = engine::naming(path.string(), [&] { return layout_of(input); });
    tensor = picture_for(input, layout, read_image(path, layout.channels));
  } else {
    const Bytes bytes = map_file(path);
    tensor = engine::naming(path.string(), [&] { return parse_input(extension, bytes, input); });
  }
  engine::naming(path.string(), [&] { engine::check_input(input, tensor); });
  return tensor;
}

}  // namespace tempra
