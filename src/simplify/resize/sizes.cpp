// Lists of picture sizes, as people write them.
#include <algorithm>
#include <cctype>
#include <charconv>

#include "core/error.h"
#include "core/files.h"
#include "tempra/simplify.h"

namespace tempra {
namespace {

constexpr std::string_view kMultiplesOf32 =
    "192x320 192x416 192x640 192x800 256x320 256x416 256x448 256x640 256x800 256x960 288x480 288x640 "
    "288x800 288x960 288x1280 320x320 384x480 384x640 384x800 384x960 384x1280 416x416 480x640 480x800 "
    "480x960 480x1280 512x512 512x640 512x896 544x800 544x960 544x1280 640x640 736x1280";
constexpr std::string_view kVideo =
    "180x320 180x416 180x512 180x640 180x800 240x320 240x416 240x512 240x640 240x800 240x960 256x448 "
    "288x480 288x512 288x640 288x800 288x960 288x1280 320x320 360x480 360x512 360x640 360x800 360x960 "
    "360x1280 376x1344 416x416 480x640 480x800 480x960 480x1280 512x512 512x896 540x800 540x960 540x1280 "
    "640x640 640x960 720x1280 720x2560 1080x1920";

constexpr std::int64_t kLongestSide = 1 << 20;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// In lower case, with ASCII in place of what word processors put in.
std::string plain(std::string_view text) {
  constexpr std::pair<std::string_view, char> kLookalikes[] = {
      {"\u00D7", 'x'}, {"\u00A0", ' '}, {"\uFEFF", ' '}, {"\u201C", ' '},
      {"\u201D", ' '}, {"\r\n", '\n'},  {"\r", '\n'},    {"*", 'x'}};
  std::string result;
  while (!text.empty()) {
    const auto* found =
        std::ranges::find_if(kLookalikes, [&](const auto& entry) { return text.starts_with(entry.first); });
    const bool replaced = found != std::end(kLookalikes);
    result += replaced ? found->second : static_cast<char>(std::tolower(static_cast<unsigned char>(text[0])));
    text.remove_prefix(replaced ? found->first.size() : 1);
  }
  return result;
}

/// A spreadsheet's "#N/A" or "#REF!" is a missing number, not a comment.
std::string_view without_comment(std::string_view line) {
  const std::size_t mark = std::min(line.find('#'), line.size());
  const std::string_view word = line.substr(mark, line.find_first_of(" \t,;\"", mark) - mark);
  return word == "#n/a" || word.ends_with('!') || word.ends_with('?') ? line : line.substr(0, mark);
}

class SizeList {
 public:
  /// Returns false if the line is neither sizes, a heading nor a comment.
  bool read_line(std::string_view line) {
    line = without_comment(line);
    // Leave out the name that a script gives its list.
    if (const std::size_t mark = line.find('='); mark != std::string_view::npos) line.remove_prefix(mark + 1);
    if (std::ranges::none_of(line, is_digit)) read_heading(line);
    const bool has_numbers = std::ranges::any_of(line, is_digit);
    while (!line.empty()) {
      const char c = line[0];
      if (is_digit(c)) {
        if (!read_number(line)) return false;
        continue;
      }
      depth_ += c == '[' || c == '(' ? 1 : c == ']' || c == ')' ? -1 : 0;
      const bool separates = std::string_view(" \t,;|[]()\"'").contains(c);
      const bool closes = c == ']' || c == ')';
      if ((closes && first_ != 0) || (has_numbers && !separates && !(c == 'x' && first_ != 0))) return false;
      line.remove_prefix(1);
    }
    return first_ == 0 || depth_ > 0;
  }

  bool is_complete() const { return first_ == 0; }
  std::vector<ImageSize> sizes;

 private:
  void read_heading(std::string_view line) {
    const std::size_t height = line.find("height"), width = line.find("width");
    if (height != std::string_view::npos && width != std::string_view::npos) width_first_ = width < height;
    std::string letters(line);
    std::erase_if(letters, [](char c) { return c < 'a' || c > 'z' || c == 'x'; });
    if (letters == "wh" || letters == "hw") width_first_ = letters == "wh";
  }

  bool read_number(std::string_view& line) {
    std::int64_t number = 0;
    const char* end = std::from_chars(line.data(), line.data() + line.size(), number).ptr;
    if (line[0] == '0' || number < 1 || number > kLongestSide) return false;
    line.remove_prefix(end - line.data());
    if (line.starts_with(".0") && !(line.size() > 2 && is_digit(line[2]))) line.remove_prefix(2);
    if (first_ == 0) {
      first_ = number;
      return true;
    }
    const ImageSize size = width_first_ ? ImageSize{number, first_} : ImageSize{first_, number};
    if (!std::ranges::contains(sizes, size)) sizes.push_back(size);
    first_ = 0;
    return true;
  }

  /// The first number of a pair, or 0.
  std::int64_t first_ = 0;
  int depth_ = 0;
  bool width_first_ = false;
};

[[noreturn]] void refuse_argument(std::string_view text) {
  fail("\"{}\" is neither a file, a preset (multiples-of-32, video) nor sizes such as 480x640,720x1280",
       text);
}

/// `file` is empty for text that was typed as an argument.
std::vector<ImageSize> parse_list(std::string_view original, const std::string& file) {
  if (original.contains('\0')) fail("{}: this is not UTF-8 text. Save it as that", file);
  const std::string text = plain(original);
  SizeList list;
  int number = 1;
  for (std::size_t start = 0; start < text.size(); ++number) {
    const std::string_view line = std::string_view(text).substr(start, text.find('\n', start) - start);
    start += line.size() + 1;
    if (list.read_line(line) && (start < text.size() || list.is_complete())) continue;
    if (file.empty()) refuse_argument(original);
    fail("{}, line {}: \"{}\" is not a size. Write height x width, as in 480x640", file, number,
         line.substr(0, 60));
  }
  if (list.sizes.empty() && file.empty()) refuse_argument(original);
  if (list.sizes.empty()) fail("{}: there is no size in it. Write height x width, as in 480x640", file);
  return list.sizes;
}

}  // namespace

std::vector<ImageSize> parse_sizes(const std::string& sizes) {
  if (sizes == "multiples-of-32") return parse_list(kMultiplesOf32, "");
  if (sizes == "video") return parse_list(kVideo, "");
  std::error_code error;
  return std::filesystem::exists(sizes, error) ? parse_list(map_file(sizes).view, sizes)
                                               : parse_list(sizes, "");
}

}  // namespace tempra
