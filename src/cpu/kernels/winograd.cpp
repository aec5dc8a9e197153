#include <cmath>
#include <mutex>

#include "cpu/kernels/conv.h"
#include "cpu/kernels/windows.h"
#include "cpu/kernels/winograd_weights.h"

// A tile of m x m results takes (m + 2)^2 products for each pair of channels, in place of 9 m^2. A task takes
// a block of tiles through all three stages while they are in the cache.
//
// A result's rounding error follows the largest value in its tile's patch, even one outside its own window.
// Tiles whose patch holds such an outlier, or anything not finite, are done again by the direct form. So are
// the few that stand far above the rest of their block, where an earlier layer has spread an outlier.
namespace tempra::cpu {
namespace {

/// How many times larger a patch's values may be, as a root mean square, than those in its middle.
constexpr float kMostContrast = 16;
/// The same against the patch that three quarters of its block stay below.
constexpr float kMostProminence = 4;
constexpr Index kMostTiles = 48;

class Winograd final : public RowKernel {
 public:
  Winograd(const plan::Step& step, std::shared_ptr<const WinogradWeights> weights)
      : step_(step),
        weights_(std::move(weights)),
        windows_(step, std::get<ir::Conv>(*step.op).sliding),
        output_(step, Output::Fuses::All),
        m_(weights_->m()),
        positions_((m_ + 2) * (m_ + 2)),
        channels_(windows_.channels()),
        height_(windows_.sides()[0].output),
        width_(windows_.last().output),
        across_(divide_up(width_, m_)),
        lanes_(simd::machine().lanes),
        tile_rows_(simd::tile_rows(panels().stride_of(0))),
        most_tiles_(std::clamp<Index>(cache_floats() * 7 / 16 / (positions_ * channels_), 24, kMostTiles) /
                    tile_rows_ * tile_rows_),
        zeros_(channels_),
        row_offsets_(spaced(most_tiles_, round_up(channels_, lanes_))),
        depth_offsets_(spaced(channels_)) {}

  std::string name() const override { return m_ == 4 ? "winograd 4x4" : "winograd 2x2"; }
  const Output& output() const override { return output_; }
  Index granule() const override { return width_; }
  Index best_band() const override { return divide_up(12, across_) * m_ * width_; }
  Range needs(Range rows) const override { return windows_.needs(rows); }
  Index weight_floats() const override { return panels().size(); }

  double cycles() const override {
    const Index tile =
        positions_ * (divide_up(output_.columns(), lanes_) * (channels_ + 8) + 8 * channels_ / lanes_) / 2;
    return static_cast<double>(tile * across_) / static_cast<double>(m_ * width_);
  }

  void run_rows(const Call& call, Range rows) const override {
    const Range lines{rows.first / width_, rows.last / width_};
    const Range tiles{0, count_tile_rows(lines) * across_};
    // Threads share the panels only if the tiles are too few, since each then transforms the input again.
    const Index threads = call.team.size();
    Index blocks = divide_up(tiles.size(), most_tiles_), parts = 1;
    if (tiles.size() >= 2 * tile_rows_ * threads) {
      blocks = round_up(blocks, threads);
    } else if (threads > 1) {
      parts = std::min(panels().count(), divide_up(threads, blocks));
      blocks = std::min(std::max(blocks, threads / parts), divide_up(tiles.size(), tile_rows_));
    }
    const Index unit = tiles.size() >= 3 * tile_rows_ * blocks ? tile_rows_ : 1;
    call.team.run(blocks * parts, cycles() * static_cast<double>(rows.size()),
                  [&](Index task, Worker& worker) {
                    const Range some_panels = Range{0, panels().count()}.part(task % parts, parts);
                    run_block({call, worker, lines, tiles.part(task / parts, blocks, unit), some_panels});
                  });
  }

 private:
  struct Task {
    const Call& call;
    Worker& worker;
    /// The lines of the whole run, counted through all images. Tiles are numbered within them.
    Range lines, tiles, panels;
  };

  /// Neighbouring tiles, by the results that they make.
  struct Stretch {
    Range lines, pixels;
  };

  const Panels& panels() const { return weights_->panels(); }

  // Rows of tiles start at the first of `lines`, and again with each image.

  Index count_tile_rows(Range lines) const {
    const Index head = std::min(lines.last, round_up(lines.first + 1, height_)) - lines.first;
    const Index rest = lines.size() - head;
    return divide_up(head, m_) + rest / height_ * divide_up(height_, m_) + divide_up(rest % height_, m_);
  }

  Range lines_of(Index tile_row, Range lines) const {
    const Index second_image = round_up(lines.first + 1, height_), each = divide_up(height_, m_);
    const Index later = tile_row - divide_up(second_image - lines.first, m_);
    const Index first =
        later < 0 ? lines.first + tile_row * m_ : second_image + later / each * height_ + later % each * m_;
    return {first, std::min({first + m_, round_up(first + 1, height_), lines.last})};
  }

  /// Calls `f(stretch, its first tile's place in the block)` for each row of tiles in a task.
  template <class F>
  void for_each_stretch(const Task& task, const F& f) const {
    for (Index tile = task.tiles.first; tile < task.tiles.last;) {
      const Index x = tile % across_, count = std::min(across_ - x, task.tiles.last - tile);
      f(Stretch{lines_of(tile / across_, task.lines), {x * m_, std::min((x + count) * m_, width_)}},
        tile - task.tiles.first);
      tile += count;
    }
  }

  /// Points at the patch of the tile at pixel `x` of these lines. Returns whether none of it is padding.
  bool find_patch(const float* image, Range lines, Index x, simd::WinogradPatch& patch) const {
    const Windows::Side &down = windows_.sides()[0], &along = windows_.last();
    const Index side = m_ + 2, top = down.source(lines.first, 0), left = along.source(x, 0);
    // The part of the patch that is inside the input and that some result needs.
    const Range ys{std::max<Index>(-top, 0), std::min(lines.size() + 2, down.input - top)};
    const Range xs{std::max<Index>(-left, 0), std::min({side, width_ - x + 2, along.input - left})};
    const bool is_whole = ys.size() == side && xs.size() == side;
    if (!is_whole) patch.pixels.fill(zeros_.data());
    for (Index y = ys.first; y < ys.last; ++y) {
      const float* pixel = image + (top + y) * down.input_stride + (left + xs.first) * along.input_stride;
      for (Index i = xs.first; i < xs.last; ++i, pixel += along.input_stride)
        patch.pixels[y * side + i] = pixel;
    }
    // Every window holds one of the four pixels in the middle.
    const auto nearest = [&](Range inside, Index step) {
      return std::max(std::min(m_ / 2 + step, inside.last - 1), inside.first);
    };
    for (Index i = 0; i < 4; ++i)
      patch.probes[i] = patch.pixels[nearest(ys, i / 2) * side + nearest(xs, i % 2)];
    patch.shift = 0;
    return is_whole;
  }

  /// Transforms the patches of a stretch, and notes the energy of each. That of one with an outlier is
  /// infinite.
  void transform(const Call& call, const Stretch& stretch, float* to, Index stride, float* energies) const {
    const Windows::Side& along = windows_.last();
    const Index y = stretch.lines.first % height_,
                last_whole = std::min(width_, along.input + along.pad - 2) - m_;
    const float* image = windows_.input(call) + stretch.lines.first / height_ * windows_.image_stride();
    const float limit = kMostContrast * kMostContrast * static_cast<float>(positions_);
    simd::WinogradPatch patch{.channels = channels_};
    bool is_whole = false;
    for (Index x = stretch.pixels.first; x < stretch.pixels.last; x += m_, to += row_offsets_[1]) {
      patch.shift += m_ * along.input_stride;
      if (!is_whole || x > last_whole) is_whole = find_patch(image, {y, y + stretch.lines.size()}, x, patch);
      const auto [total, least] = simd::winograd_input(static_cast<int>(m_), patch, to, stride);
      *energies++ = total <= limit * least ? total : HUGE_VALF;
    }
  }

  /// The runs of tiles that need the direct form.
  std::vector<Stretch> find_unsafe(const Task& task, std::span<const float> energies) const {
    std::array<float, kMostTiles> copy;
    const std::span<float> sorted(copy.begin(), std::ranges::copy(energies, copy.begin()).out);
    const auto bar_above = [&](std::size_t quarters) {
      const auto usual = sorted.begin() + (sorted.size() - 1) * quarters / 4;
      std::ranges::nth_element(sorted, usual);
      return std::min(kMostProminence * kMostProminence * *usual, std::numeric_limits<float>::max());
    };
    const float highest = std::ranges::max(energies);
    std::vector<Stretch> unsafe;
    float bar = bar_above(3);
    if (highest <= bar) return unsafe;
    // Outliers, once spread, may fill much of a block.
    if (const float low = bar_above(1); highest / (kMostContrast * kMostContrast) > low) bar = low;
    for_each_stretch(task, [&](const Stretch& stretch, Index place) {
      bool was_safe = true;
      for (Index x = stretch.pixels.first; x < stretch.pixels.last; x += m_) {
        const bool is_safe = energies[place++] <= bar;
        if (!is_safe && was_safe) unsafe.push_back({stretch.lines, {x, x}});
        if (!is_safe) unsafe.back().pixels.last = std::min(x + m_, width_);
        was_safe = is_safe;
      }
    });
    return unsafe;
  }

  void store_panel(const Task& task, const float* products, Index stride, Index panel) const {
    const Range columns = panels().columns_of(panel);
    const Index tile_stride = panels().stride_of(panel), line_floats = most_tiles_ * m_ * tile_stride;
    auto* scratch = task.worker.scratch<float>(Use::Result, m_ * line_floats);
    for_each_stretch(task, [&](const Stretch& stretch, Index place) {
      const auto block = [&](Index i) {
        const Index start = (stretch.lines.first + i) * width_;
        return Block{{start + stretch.pixels.first, start + stretch.pixels.last}, columns};
      };
      const Index lines = stretch.lines.size();
      std::array<simd::Destination, 4> to;
      for (Index i = 0; i < lines; ++i) to[i] = output_.open(task.call, block(i), scratch + i * line_floats);
      simd::winograd_output(
          static_cast<int>(m_),
          {products + place * tile_stride, stride, tile_stride, lines, stretch.pixels.size(), columns.size()},
          to.data());
      for (Index i = 0; i < lines; ++i)
        output_.close(task.call, block(i), scratch + i * line_floats, task.worker);
    });
  }

  void multiply_panel(const Task& task, const float* inputs, Index input_stride, Index panel) const {
    const Panels& u = panels();
    const Index width = u.stride_of(panel), stride = odd_lines(task.tiles.size() * width);
    auto* products = task.worker.scratch<float>(Use::Products, positions_ * stride);
    simd::Product product{.row_offsets = row_offsets_.data(),
                          .depth_offsets = depth_offsets_.data(),
                          .rows = task.tiles.size(),
                          .depth = channels_,
                          .columns = width};
    for (Index i = 0; i < positions_; ++i) {
      product.a = inputs + i * input_stride;
      product.panel = weights_->panel(i, panel);
      product.next = i + 1 < positions_
                         ? weights_->panel(i + 1, panel)
                         : weights_->panel(0, panel + 1 < task.panels.last ? panel + 1 : task.panels.first);
      simd::multiply(product, {products + i * stride, width});
    }
    store_panel(task, products, stride, panel);
  }

  void run_block(const Task& task) const {
    if (task.tiles.size() == 0) return;
    const Index pitch = row_offsets_[1], stride = odd_lines(task.tiles.size() * pitch);
    auto* inputs = task.worker.scratch<float>(Use::Transformed, positions_ * stride);
    std::array<float, kMostTiles> energies;
    for_each_stretch(task, [&](const Stretch& stretch, Index place) {
      transform(task.call, stretch, inputs + place * pitch, stride, &energies[place]);
    });
    for (Index panel = task.panels.first; panel < task.panels.last; ++panel)
      multiply_panel(task, inputs, stride, panel);
    for (const Stretch& stretch : find_unsafe(task, std::span(energies).first(task.tiles.size())))
      run_directly(task, stretch);
  }

  void run_directly(const Task& task, const Stretch& stretch) const {
    std::call_once(direct_made_, [&] {
      direct_ = make_conv(step_, weights_->direct(), 1);
      direct_->sum_carefully();
    });
    for (Index line = stretch.lines.first; line < stretch.lines.last; ++line) {
      direct_->run_part(task.call,
                        {line * width_ + stretch.pixels.first, line * width_ + stretch.pixels.last},
                        task.panels, task.worker);
    }
  }

  /// Rounds up to an odd number of cache lines, so that the positions of a tile fall into different sets.
  static Index odd_lines(Index floats) { return (divide_up(floats, 16) | 1) * 16; }

  plan::Step step_;
  std::shared_ptr<const WinogradWeights> weights_;
  Windows windows_;
  Output output_;
  Index m_, positions_, channels_, height_, width_, across_, lanes_, tile_rows_, most_tiles_;
  std::vector<float> zeros_;
  std::vector<Index> row_offsets_, depth_offsets_;
  mutable std::once_flag direct_made_;
  mutable std::unique_ptr<Gemm> direct_;
};

bool suits(const plan::Step& step, const Setup& setup) {
  const auto& [sliding, groups] = std::get<ir::Conv>(*step.op);
  const auto both = [](const Shape& values, Index value) { return values == Shape{value, value}; };
  const auto is_small = [](const Dim& pad) { return pad.lower_bound() >= 0 && pad.upper_bound() <= 2; };
  return groups == 1 && both(sliding.taps, 3) && both(sliding.strides, 1) && both(sliding.dilations, 1) &&
         std::ranges::all_of(sliding.pads, is_small) && is_fixed(step.operands[1], setup.schedule) &&
         step.operands[1].view.shape.back().value() >= 16 && step.operands[0].view.strides.back() == 1;
}

/// The side of a tile, or 1 for the direct form. Small, deep maps wait for their weights, which larger tiles
/// have more of.
Index choose_tile(const plan::Step& step, const Setup& setup) {
  const Dims result = substitute(step.results[0].shape, setup.typical);
  const auto pairs = static_cast<double>(product(step.operands[1].type.shape).value()) / 9;
  // Networks narrow their maps as they deepen them.
  const auto usual_side = static_cast<Index>(std::max(14.0, 3584 / std::sqrt(pairs)));
  const auto length = [&](int axis, Index usual) {
    return result[axis].is_constant() ? result[axis].value() : usual;
  };
  const auto cycles_per_pair = [&](Index m) {
    const Index tiles =
        length(0, 1) * divide_up(length(1, usual_side), m) * divide_up(length(2, usual_side), m);
    const double positions = m == 1 ? 9 : static_cast<double>((m + 2) * (m + 2));
    const double arithmetic =
        positions * static_cast<double>(tiles) / static_cast<double>(2 * simd::machine().lanes);
    const double fetching = positions * (positions * pairs > static_cast<double>(cache_floats()) ? 0.5 : 0.2);
    return std::max(arithmetic, fetching) + 0.3 * std::min(arithmetic, fetching);
  };
  return std::ranges::min({Index{1}, Index{2}, Index{4}}, {}, cycles_per_pair);
}

}  // namespace

std::optional<Recipe> prepare_winograd(const plan::Step& step, const Setup& setup) {
  const Index m = suits(step, setup) ? choose_tile(step, setup) : 1;
  if (m == 1) return {};
  auto weights = std::make_shared<const WinogradWeights>(step, setup, m);
  if (weights->have_outliers()) return {};
  return Recipe{[=](const plan::Step& sized) { return std::make_unique<Winograd>(sized, weights); }, 1};
}

}  // namespace tempra::cpu
