#include "cli/terminal.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

namespace tempra::cli {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

bool is_terminal() { return isatty(STDERR_FILENO) != 0; }

std::size_t width_of(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](unsigned char c) { return (c & 0xC0) != 0x80; });
}

std::string three_digits(double value) {
  return fmt::format("{:.{}f}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result(text);
  std::replace_if(result.begin(), result.end(), [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return result;
}

void report(std::string_view label, std::string_view message) {
  std::string text = fmt::format("{}{}: ", is_terminal() ? kClearLine : "", label);
  for (std::size_t end = 0; (end = message.find('\n')) != std::string_view::npos;
       message.remove_prefix(end + 1)) {
    text += printable(message.substr(0, end)) + '\n' + std::string(label.size() + 2, ' ');
  }
  std::fputs((text + printable(message) + '\n').c_str(), stderr);
}

Progress progress_line() {
  if (!is_terminal()) return {};
  return [](std::string_view stage, std::size_t done, std::size_t total) {
    if (done >= total) return fmt::print(stderr, "{}", kClearLine);
    constexpr std::size_t kWidth = 24;
    fmt::print(stderr, "{}{} [{:<{}}] {}/{}", kClearLine, stage, std::string(kWidth * done / total, '='),
               kWidth, done, total);
  };
}

void print_table(const Table& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]), gap(widths[i] - width_of(row[i]), ' ');
      line += (alignment[i] == 'r' ? gap + cell : cell + gap) + "  ";
    }
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

std::string time_text(double milliseconds) {
  if (milliseconds < 0.9995) return three_digits(milliseconds * 1000) + " us";
  return milliseconds < 999.5 ? three_digits(milliseconds) + " ms" : three_digits(milliseconds / 1000) + " s";
}

std::string quantity_text(double value, std::string_view unit) {
  if (value < 999.5) return fmt::format("{:.0f} {}", value, unit);
  for (const char prefix : {'k', 'M', 'G', 'T'}) {
    value /= 1000;
    if (value < 999.5) return fmt::format("{} {}{}", three_digits(value), prefix, unit);
  }
  return fmt::format("{} P{}", three_digits(value / 1000), unit);
}

}  // namespace tempra::cli
