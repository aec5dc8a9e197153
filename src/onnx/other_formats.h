#pragma once

#include <optional>
#include <string_view>

namespace tempra::onnx {

/// What bytes that failed to parse look like, and the way out: "a Git LFS pointer. Fetch ...".
std::optional<std::string_view> other_format(std::string_view bytes);

}  // namespace tempra::onnx
