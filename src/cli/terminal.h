#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tempra/options.h"

namespace tempra::cli {

/// The text without control characters. Names come from files, and must not steer the terminal.
std::string printable(std::string_view text);

/// Writes "label: message" to stderr, with later lines indented.
void report(std::string_view label, std::string_view message);

/// Draws a line of progress on stderr, if that is a terminal.
Progress progress_line();

using Table = std::vector<std::vector<std::string>>;
/// Writes aligned columns to stdout. `alignment` has an 'l' or an 'r' for each.
void print_table(const Table& rows, std::string_view alignment);

/// Three significant digits and a unit: "54.2 us", "1.30 s".
std::string time_text(double milliseconds);
/// The same with a decimal prefix: "240 kB", "1.52 TFLOP/s".
std::string quantity_text(double value, std::string_view unit);

}  // namespace tempra::cli
