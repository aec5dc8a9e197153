#include "cli/profile_page.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "cli/terminal.h"

namespace tempra::cli {
namespace {

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --line: #8885; --compute: #2b7bba; --memory: #d9822b }
body { font: 14px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; margin: 0; overflow-wrap: anywhere } h2 { font-size: 1.1em; margin: 1.6em 0 .3em }
p { margin: .3em 0 } svg { width: 100% } text { fill: currentColor; font-size: 12px }
line { stroke: var(--line) } polyline { fill: none; stroke: currentColor; stroke-dasharray: 5 4 }
.compute { fill: var(--compute); color: var(--compute) } .memory { fill: var(--memory); color: var(--memory) }
rect { stroke: Canvas; stroke-width: .7 } circle { fill-opacity: .65 } a:hover > * { stroke: CanvasText }
table { border-collapse: collapse; width: 100% } tr:target { background: var(--line) }
th, td { padding: .2em .6em; border-bottom: 1px solid var(--line); text-align: left; overflow-wrap: anywhere }
:is(th, td):nth-child(n+2):nth-child(-n+5) { text-align: right; white-space: nowrap }
)";

constexpr double kWidth = 1000;

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").contains(c);
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

// Maps values to pixels by their logarithm, over whole decades.
struct LogAxis {
  double first_pixel, last_pixel;
  int low = 99, high = -99;

  void include(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value))));
    high = std::max(high, static_cast<int>(std::floor(std::log10(value))) + 1);
  }
  double operator()(double value) const {
    return std::lerp(first_pixel, last_pixel, (std::log10(value) - low) / (high - low));
  }
};

class Page {
 public:
  explicit Page(const Profile& profile) : profile_(profile), sum_(profile.sum()) {
    for (const LayerTimes& layer : profile.layers) {
      best_flop_rate_ = std::max(best_flop_rate_, layer.flop_rate());
      best_byte_rate_ = std::max(best_byte_rate_, layer.byte_rate());
    }
  }

  std::string timeline() const {
    std::string svg = fmt::format(R"(<svg viewBox="0 0 {} 70">)", kWidth);
    double x = 0;
    for (std::size_t i = 0; i < profile_.layers.size(); ++i) {
      const double width = kWidth * profile_.layers[i].times.median() / sum_;
      svg += mark(i, "rect", fmt::format(R"(x="{:.2f}" width="{:.2f}" height="48")", x, width));
      x += width;
    }
    for (int tick = 0; tick <= 4; ++tick) {
      svg += label(kWidth * tick / 4, 66,
                   tick == 0   ? "start"
                   : tick == 4 ? "end"
                               : "middle",
                   tick == 0 ? "0" : time_text(sum_ * tick / 4));
    }
    return svg + "</svg>";
  }

  std::string roofline() const {
    LogAxis x{90, kWidth - 20}, y{330, 10};
    std::vector<std::size_t> shown;
    for (std::size_t i = 0; i < profile_.layers.size(); ++i) {
      const LayerTimes& layer = profile_.layers[i];
      if (layer.flop_rate() <= 0 || layer.byte_rate() <= 0) continue;
      shown.push_back(i);
      x.include(layer.flop_rate() / layer.byte_rate());
      y.include(layer.flop_rate());
    }
    if (shown.empty()) return "<p>No layer does arithmetic.</p>";
    std::string svg = fmt::format(R"(<svg viewBox="0 0 {} 372">)", kWidth) + grid(x, y) + roof(x, y);
    for (const std::size_t i : shown) {
      const LayerTimes& layer = profile_.layers[i];
      svg +=
          mark(i, "circle",
               fmt::format(R"(cx="{:.1f}" cy="{:.1f}" r="{:.1f}")", x(layer.flop_rate() / layer.byte_rate()),
                           y(layer.flop_rate()), 3 + 16 * std::sqrt(layer.times.median() / sum_)));
    }
    return svg + "</svg>";
  }

  std::string table() const {
    std::string html = "<table><tr><th>Layer<th>Time<th>Share<th>Arithmetic<th>Memory<th>Kernel\n";
    for (std::size_t i = 0; i < profile_.layers.size(); ++i) {
      const LayerTimes& layer = profile_.layers[i];
      html += fmt::format("<tr id=\"layer{}\"><td>{}<td>{}<td>{:.1f}%<td>{}<td>{}<td>{}\n", i,
                          escaped(layer.layer.name), time_text(layer.times.median()),
                          100 * layer.times.median() / sum_, quantity_text(layer.flop_rate(), "FLOP/s"),
                          quantity_text(layer.byte_rate(), "B/s"), escaped(layer.layer.kernel));
    }
    return html + "</table>";
  }

 private:
  // A shape for one layer, which names it on hover and leads to its row.
  std::string mark(std::size_t index, std::string_view element, const std::string& geometry) const {
    const LayerTimes& layer = profile_.layers[index];
    const bool computes =
        layer.flop_rate() > 0 && layer.flop_rate() * best_byte_rate_ >= layer.byte_rate() * best_flop_rate_;
    return fmt::format("<a href=\"#layer{0}\"><{1} class=\"{2}\" {3}><title>{4}: {5}</title></{1}></a>\n",
                       index, element, computes ? "compute" : "memory", geometry, escaped(layer.layer.name),
                       time_text(layer.times.median()));
  }

  static std::string label(double x, double y, std::string_view anchor, const std::string& text) {
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, text);
  }

  static std::string grid(const LogAxis& x, const LogAxis& y) {
    constexpr std::string_view kLine = R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)";
    std::string svg =
        label((x.first_pixel + x.last_pixel) / 2, y.first_pixel + 36, "middle", "FLOP per byte");
    for (int decade = x.low; decade <= x.high; ++decade) {
      const double value = std::pow(10, decade);
      svg += fmt::format(kLine, x(value), y.first_pixel, x(value), y.last_pixel);
      svg += label(x(value), y.first_pixel + 16, "middle", fmt::format("{:g}", value));
    }
    for (int decade = y.low; decade <= y.high; ++decade) {
      const double value = std::pow(10, decade);
      svg += fmt::format(kLine, x.first_pixel, y(value), x.last_pixel, y(value));
      svg += label(x.first_pixel - 6, y(value) + 4, "end", quantity_text(value, "FLOP/s"));
    }
    return svg;
  }

  std::string roof(const LogAxis& x, const LogAxis& y) const {
    const double start = std::max(std::pow(10, x.low), std::pow(10, y.low) / best_byte_rate_);
    const double end = std::pow(10, x.high);
    std::string points;
    for (const double intensity : {start, std::clamp(best_flop_rate_ / best_byte_rate_, start, end), end}) {
      points += fmt::format("{:.1f},{:.1f} ", x(intensity),
                            y(std::min(best_flop_rate_, intensity * best_byte_rate_)));
    }
    return fmt::format(R"(<polyline points="{}"/>)", points);
  }

  const Profile& profile_;
  double sum_, best_flop_rate_ = 0, best_byte_rate_ = 0;
};

}  // namespace

std::string profile_page(const Profile& profile) {
  const Page page(profile);
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>Profile of {0}</title><style>{1}</style>
<h1>{0}</h1>
<p>{2}</p>
<p>A whole run takes <b>{3}</b>. Timed one by one, its {4} layers add up to {5}.</p>
<h2>Timeline</h2>
<p>Each layer is nearer to the limit of <b class="compute">arithmetic</b> or of <b class="memory">memory</b>.</p>
{6}
<h2>Roofline</h2>
<p>The roof is the most arithmetic and memory traffic that any layer reached. Larger dots take longer.</p>
{7}
<h2>Layers</h2>
{8}
</html>
)",
                     escaped(profile.model), kStyle,
                     escaped(fmt::format("{} on {}, {}", profile.precision, profile.device, profile.shapes)),
                     time_text(profile.end_to_end), profile.layers.size(), time_text(profile.sum()),
                     page.timeline(), page.roofline(), page.table());
}

}  // namespace tempra::cli
