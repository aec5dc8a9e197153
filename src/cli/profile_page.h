#pragma once

#include <string>

#include "cli/measure.h"

namespace tempra::cli {

/// A self-contained HTML page with a timeline, a roofline plot and a table.
std::string profile_page(const Profile& profile);

}  // namespace tempra::cli
