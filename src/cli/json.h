#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace tempra::cli {

using Json = nlohmann::ordered_json;

/// Indented, with a final newline. Bytes in names that are not UTF-8 are replaced.
inline std::string json_text(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace tempra::cli
