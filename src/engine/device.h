#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plan/backend.h"

namespace tempra::engine {

/// "cpu", "cuda" or "cuda:N".
Device parse_device(std::string_view text);

/// The device that "auto", "cpu", "cuda" or "cuda:N" stands for. `built_for` is absent in a build. If "auto"
/// passes over a GPU that the user may expect, `notes` says why.
Device choose_device(const std::string& request, std::optional<Device::Kind> built_for,
                     std::vector<std::string>& notes);

std::unique_ptr<plan::Backend> make_backend(Device device, plan::BackendOptions options);

/// Where builds share kernels and tuning choices. Empty if there is no such place.
std::filesystem::path cache_folder();

/// "cpu" or "cuda:0".
std::string device_text(Device device);

}  // namespace tempra::engine
