// tempra::write_resolutions: one model at many picture sizes.
#include <algorithm>

#include "core/error.h"
#include "engine/messages.h"
#include "engine/open.h"
#include "onnx/io.h"
#include "simplify/resize/resizer.h"
#include "simplify/simplify.h"
#include "tempra/simplify.h"

namespace tempra {
namespace {

using onnx::Axis;

/// The inputs that take pictures: the first with four axes, and those that have its height and width.
class Pictures {
 public:
  explicit Pictures(const std::vector<onnx::ValueInfo>& inputs) {
    for (const onnx::ValueInfo& input : inputs) {
      if (!input.dtype || !input.shape || input.shape->size() != 4) continue;
      if (pictures_.empty()) height_ = is_channels_last(*input.shape) ? 1 : 2;
      const auto matches = [&](int axis) {
        return (*input.shape)[axis].length == (*pictures_[0].shape)[axis].length;
      };
      if (pictures_.empty() || (matches(height_) && matches(height_ + 1))) pictures_.push_back(input);
    }
    if (pictures_.empty())
      fail("no input has the four axes of a batch of pictures. Use simplify with a shape");
  }

  /// Without `any_batch`, an open batch becomes 1.
  simplifier::Declarations declare(std::optional<ImageSize> size, bool any_batch) const {
    simplifier::Declarations wanted;
    for (const onnx::ValueInfo& picture : pictures_) {
      std::vector<Axis>& axes = wanted[picture.name] = *picture.shape;
      axes[0] = {any_batch ? std::nullopt : std::optional(axes[0].length.value_or(1)), "N"};
      axes[height_] = {size ? std::optional(size->height) : std::nullopt, "H"};
      axes[height_ + 1] = {size ? std::optional(size->width) : std::nullopt, "W"};
    }
    return wanted;
  }

  /// "1x3x480x640" or "Nx3xHxW". The file's own names for axes stay out of it.
  std::string text(const simplifier::Declarations& wanted) const {
    const std::string_view letters = height_ == 1 ? "NHWC" : "NCHW";
    std::vector<std::string> parts;
    for (const Axis& axis : wanted.at(pictures_[0].name)) {
      parts.push_back(axis.length ? std::to_string(*axis.length) : std::string(1, letters[parts.size()]));
    }
    return engine::join(parts, "x");
  }

 private:
  static bool is_channels_last(const std::vector<Axis>& shape) {
    const auto is_colours = [](const Axis& axis) { return axis.length.value_or(INT64_MAX) <= 4; };
    const bool only_last_is_fixed = shape[3].length && !shape[1].length && !shape[2].length;
    return only_last_is_fixed || (is_colours(shape[3]) && !is_colours(shape[1]));
  }

  std::vector<onnx::ValueInfo> pictures_;
  int height_ = 2;
};

}  // namespace

ResolutionsReport write_resolutions(const std::filesystem::path& model, const std::vector<ImageSize>& sizes,
                                    const std::filesystem::path& folder, bool dynamic) {
  simplifier::Resizer resizer(engine::read_onnx(model, onnx::Weights::InPlace));
  const Pictures pictures = engine::naming(model.string(), [&] { return Pictures(resizer.inputs()); });
  std::vector<simplifier::Declarations> forms;
  for (const ImageSize& size : sizes) {
    if (size.height < 1 || size.width < 1) fail("{}x{} is not a picture's size", size.height, size.width);
    forms.push_back(pictures.declare(size, false));
  }
  if (dynamic) forms.insert(forms.end(), {pictures.declare({}, false), pictures.declare({}, true)});

  ResolutionsReport report;
  for (const simplifier::Declarations& form : forms) {
    Resolution& entry = report.files.emplace_back();
    entry.file = folder / fmt::format("{}_{}.onnx", model.stem().string(), pictures.text(form));
    onnx::Model resized;
    try {
      resized = simplifier::simplify_or_refuse(resizer.resized(form));
    } catch (const Error& error) {
      entry.error = error.what();
      continue;
    }
    std::error_code error;
    if (!folder.empty()) std::filesystem::create_directories(folder, error);
    if (error) fail("{}: cannot make the folder: {}", folder.string(), error.message());
    onnx::write_model(resized, entry.file);
  }
  report.rewrites = resizer.rewrites();
  return report;
}

}  // namespace tempra
