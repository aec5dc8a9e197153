#include <stb_image.h>
#include <stb_image_write.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <limits>

#include "core/dtype.h"
#include "core/files.h"
#include "tempra/io.h"

namespace tempra {
namespace {

// An unsigned number in a file, or 0 beyond its end.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t size, bool big_endian) {
  if (at + size > bytes.size()) return 0;
  std::size_t value = 0;
  for (std::size_t i = 0; i < size; ++i) {
    value = value << 8 | static_cast<unsigned char>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

// What the segments with this marker hold, if the file is a JPEG.
std::vector<std::string_view> segments_of(std::string_view file, unsigned marker) {
  constexpr unsigned kFirstRestart = 0xD0, kEnd = 0xD9, kFill = 0xFF;
  std::vector<std::string_view> segments;
  if (!file.starts_with('\xFF')) return segments;
  for (std::size_t at = 0; (at = file.find('\xFF', at)) != std::string_view::npos && at + 4 <= file.size();) {
    const std::size_t found = number_at(file, ++at, 1, true);
    if (found == kEnd) break;
    if (found == 0 || found == kFill || (found >= kFirstRestart && found < kEnd)) continue;
    const std::size_t length = std::max<std::size_t>(number_at(file, at + 1, 2, true), 2);
    if (found == marker) segments.push_back(file.substr(at + 3, length - 2));
    at += 1 + length;
  }
  return segments;
}

// Before version 2.28, stb writes beyond its tables for a JPEG that has more than 256 codes in one.
bool has_sound_huffman_tables(std::string_view file) {
  constexpr std::size_t kHeader = 17, kMostCodes = 256;
  const std::vector<std::string_view> segments = segments_of(file, 0xC4);
  if (segments.empty()) return !file.starts_with("\xFF\xD8");  // as in a frame of Motion JPEG
  for (std::string_view tables : segments) {
    while (!tables.empty()) {
      std::size_t codes = 0;
      for (std::size_t bits = 1; bits < kHeader; ++bits) codes += number_at(tables, bits, 1, true);
      if (codes > kMostCodes || kHeader + codes > tables.size()) return false;
      tables.remove_prefix(kHeader + codes);
    }
  }
  return true;
}

// The TIFF structure in a JPEG's Exif segment, or nothing.
std::string_view exif_of(std::string_view file) {
  constexpr std::string_view kExif("Exif\0\0", 6);
  for (const std::string_view segment : segments_of(file, 0xE1)) {
    if (segment.starts_with(kExif)) return segment.substr(kExif.size());
  }
  return {};
}

// Cameras store pixels as the sensor lay, with a tag from 1 to 8 that says how to turn them.
std::size_t orientation_of(std::string_view file) {
  constexpr std::size_t kTag = 0x0112, kEntrySize = 12;
  const std::string_view exif = exif_of(file);
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(exif, at, size, exif.starts_with("MM"));
  };
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + i * kEntrySize;
    if (number(entry, 2) == kTag && number(entry + 8, 2) <= 8) return number(entry + 8, 2);
  }
  return 1;
}

template <class Sample>
Tensor upright(const Sample* pixels, int height, int width, int channels, std::size_t orientation) {
  const bool transposed = orientation >= 5;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Tensor image(DType::F32, {transposed ? width : height, transposed ? height : width, channels});
  float* next = image.values<float>().data();
  for (std::int64_t row = 0; row < image.shape()[0]; ++row) {
    for (std::int64_t column = 0; column < image.shape()[1]; ++column) {
      const std::int64_t y = transposed ? column : row, x = transposed ? row : column;
      const std::int64_t pixel = (flips_y ? height - 1 - y : y) * width + (flips_x ? width - 1 - x : x);
      for (int channel = 0; channel < channels; ++channel)
        *next++ = pixels[pixel * channels + channel] / static_cast<float>(std::numeric_limits<Sample>::max());
    }
  }
  return image;
}

}  // namespace

Tensor read_image(const std::filesystem::path& path, int channels) {
  if (channels < 1 || channels > 4) fail("a picture has 1 to 4 channels, not {}", channels);
  const Bytes file = map_file(path);
  if (file.view.size() > INT_MAX) unsupported("{}: a picture's file may hold at most 2 GB", path.string());
  if (!has_sound_huffman_tables(file.view))
    fail("{}: the JPEG's code tables are damaged or missing", path.string());
  // stb would take what is missing for black.
  if (file.view.starts_with("BM") && number_at(file.view, 2, 4, false) > file.view.size())
    fail("{}: the BMP picture is cut short", path.string());
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.view.data());
  const auto size = static_cast<int>(file.view.size());
  const auto decode = [&](auto load) {
    int width = 0, height = 0;
    auto* pixels = load(bytes, size, &width, &height, nullptr, channels);
    const std::unique_ptr<void, void (*)(void*)> owner(pixels, stbi_image_free);
    if (pixels == nullptr) {
      const char* const reason = stbi_failure_reason();
      fail("{}: cannot read this as a PNG, JPEG or BMP picture ({})", path.string(),
           reason ? reason : "damaged");
    }
    return upright(pixels, height, width, channels, orientation_of(file.view));
  };
  // stb can widen 8 bits to 16 itself, but leaks the picture if it then runs out of memory.
  return stbi_is_16_bit_from_memory(bytes, size) != 0 ? decode(stbi_load_16_from_memory)
                                                      : decode(stbi_load_from_memory);
}

void write_png(const std::filesystem::path& path, const Tensor& image) {
  const Shape& shape = image.shape();
  if (shape.size() != 3 || shape[2] > 4 || image.size() == 0) {
    fail("{}: a picture's shape is height x width x 1 to 4 channels, not {}", path.string(),
         to_string(shape));
  }
  // stb counts bytes in an int, and doubles its buffers as they fill.
  if (image.size() > 850'000'000)
    unsupported("{}: a PNG may hold at most 850 million samples", path.string());
  std::vector<std::uint8_t> pixels;
  pixels.reserve(image.size());
  for (const float value : image.values<const float>()) {
    pixels.push_back(std::lround(value > 0 ? std::min(value, 1.F) * 255 : 0));
  }
  std::string png;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<const char*>(data), size);
  };
  if (stbi_write_png_to_func(append, &png, shape[1], shape[0], shape[2], pixels.data(), 0) == 0) {
    fail("{}: out of memory for the picture", path.string());
  }
  write_file(path, png);
}

}  // namespace tempra
