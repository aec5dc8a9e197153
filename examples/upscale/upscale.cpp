// Enlarges a picture three times: its brightness through a small network, and its colour by bicubic.
#include <tempra/tempra.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "picture.h"

using tempra::Tensor;

namespace {

constexpr int kScale = 3;
// How many pixels away the network looks.
constexpr int kReach = 5;
// The result must fit write_png.
constexpr std::int64_t kMostPixels = 30'000'000;

// A large picture goes through in strips, so that the network's memory stays small.
int strip_height(const Tensor& picture) { return std::max(4 * kReach, 1'000'000 / width(picture)); }

Tensor enlarge(tempra::Context& context, const Tensor& grey) {
  const int rows = height(grey), columns = width(grey), strip = strip_height(grey);
  Tensor result(tempra::DType::F32, {rows * kScale, columns * kScale, 1});
  const std::int64_t per_row = std::int64_t{columns} * kScale * kScale;
  for (int top = 0; top < rows; top += strip) {
    const int first = std::max(top - kReach, 0), count = std::min(top + strip + kReach, rows) - first;
    const Tensor input = crop(grey, first, 0, count, columns).reshaped({1, 1, count, columns});
    const Tensor output = context.run({input})[0];
    std::copy_n(&output.values<float>()[(top - first) * per_row], std::min(strip, rows - top) * per_row,
                &result.values<float>()[top * per_row]);
  }
  return result;
}

// Nobody has the true large picture, so the score comes from shrinking this one and restoring it.
void print_score(tempra::Context& context, const Tensor& grey) {
  const int rows = height(grey) / kScale, columns = width(grey) / kScale;
  if (rows == 0 || columns == 0) return;
  const Tensor truth = crop(grey, 0, 0, rows * kScale, columns * kScale);
  const Tensor small = resize(truth, rows, columns);
  std::printf("PSNR    %.2f dB, bicubic %.2f dB (restoring the picture from a third of its size)\n",
              psnr(enlarge(context, small), truth), psnr(resize(small, height(truth), width(truth)), truth));
}

void upscale(const char* model, const char* path, const std::filesystem::path& folder) {
  const Tensor picture = tempra::read_image(path);
  const int rows = height(picture), columns = width(picture);
  if (picture.size() / 3 > kMostPixels) {
    throw tempra::Error(std::string(path) +
                        " has over 30 megapixels, too many for one PNG when enlarged. Crop it.");
  }
  std::filesystem::create_directories(folder);

  const tempra::Shapes shapes = {
      {"input", {1, 1, std::min(rows, strip_height(picture) + 2 * kReach), columns}}};
  tempra::build(model, {.shapes = {shapes}}).save(folder / "espcn.engine");
  const tempra::Engine engine = tempra::load(folder / "espcn.engine");
  tempra::Context context(engine);
  std::printf("device  %s\n", engine.device_name().c_str());

  const Tensor grey = luma(picture);
  Tensor sharp = enlarge(context, grey);
  const double milliseconds = context.time([&] { sharp = enlarge(context, grey); });
  std::printf("time    %.2f ms for %dx%d to %dx%d\n", milliseconds, columns, rows, width(sharp),
              height(sharp));
  print_score(context, grey);

  const Tensor bicubic = resize(picture, height(sharp), width(sharp));
  const Tensor large = crop(bicubic, 0, 0, height(sharp), width(sharp));
  set_luma(large, sharp);
  tempra::write_png(folder / "large.png", large);
  tempra::write_png(folder / "side_by_side.png", side_by_side(bicubic, large, 1200));
  std::printf("wrote   %s, and %s with bicubic on the left\n", (folder / "large.png").c_str(),
              (folder / "side_by_side.png").c_str());
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: upscale espcn.onnx PICTURE OUTPUT_FOLDER\n", stderr);
    return 2;
  }
  try {
    upscale(argv[1], argv[2], argv[3]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
