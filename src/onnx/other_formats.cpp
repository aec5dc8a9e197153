#include "onnx/other_formats.h"

#include <algorithm>
#include <array>

namespace tempra::onnx {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::size_t offset;
  std::string_view magic, meaning;
};

constexpr std::string_view kPyTorch =
    "a PyTorch checkpoint or a pickle. Load it in PyTorch and export it with tempra.torch.export";
constexpr std::string_view kTensorRt =
    "a TensorRT engine, which only TensorRT can read. Use the ONNX file that it was built from";

constexpr std::array<Signature, 18> kSignatures{{
    {0, "version https://git-lfs", "a Git LFS pointer. Fetch the real file with \"git lfs pull\""},
    {0, "PK\3\4", "a ZIP archive. Unpack it first"},
    {0, "\x1f\x8b", "a gzip archive. Unpack it first"},
    {257, "ustar", "a tar archive. Unpack it first"},
    {0, "\x80\2", kPyTorch},
    {0, "\x80\4", kPyTorch},
    {0, "\x80\5", kPyTorch},
    {0, "ftrt", kTensorRt},
    {0, "ptrt", kTensorRt},
    {4, R"({"description": "Ultralytics)", kTensorRt},
    {0, "GGUF", "a GGUF file. Export the model to ONNX from its source"},
    {4, "TFL3", "a TensorFlow Lite model. Convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, as Keras saves. Convert it with tf2onnx"},
    {4, "ORTM", "in ONNX Runtime's own .ort format. Use the ONNX file that it was made from"},
    {5, "\0\0\0{"sv, "a safetensors file, which holds only weights. Export the whole model to ONNX"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x89PNG", "a PNG picture"},
    {0, "\xff\xd8\xff", "a JPEG picture"},
}};

}  // namespace

std::optional<std::string_view> other_format(std::string_view bytes) {
  if (bytes.empty()) return "empty";
  const std::string_view head = bytes.substr(0, 512);
  const auto has = [&](std::string_view part) { return head.contains(part); };
  if (head.starts_with("PK") && has(".pkl")) return kPyTorch;
  for (const auto& [offset, magic, meaning] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(magic)) return meaning;
  }
  if (!std::ranges::all_of(head, [](unsigned char c) { return c >= '\t'; })) return std::nullopt;
  if (has("<html") || has("<HTML") || has("<!DOCTYPE") || has("<!doctype")) {
    return "a web page. Download the raw file, not the page that shows it";
  }
  return "text. Tempra reads ONNX in its binary form";
}

}  // namespace tempra::onnx
