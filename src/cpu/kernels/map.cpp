#include <set>

#include "cpu/kernels/kernel.h"

namespace tempra::cpu {
namespace {

/// The views under one shape, which has every boundary between axes that one of them has. There is none if
/// two of them cut the elements in ways that do not nest.
std::optional<std::vector<plan::View>> in_common_shape(const std::vector<plan::Access>& accesses) {
  std::set<Index> cuts = {1};
  for (const plan::Access& access : accesses) {
    const Dims shape = access.view.merged().shape;
    for (std::size_t i = 0; i < shape.size(); ++i) cuts.insert(product(shape, i, shape.size()).value());
  }
  Dims shape;
  for (auto outer = cuts.rbegin(), inner = std::next(outer); inner != cuts.rend(); ++outer, ++inner) {
    if (*outer % *inner != 0) return {};
    shape.emplace_back(*outer / *inner);
  }
  std::vector<plan::View> views;
  for (const plan::Access& access : accesses) {
    const std::optional<plan::View> view = access.view.reshaped(shape);
    if (!view) return {};
    views.push_back(*view);
  }
  return views;
}

/// The order to walk the axes in. The last is contiguous in the last view, a store, and the one before it in
/// a view that is transposed against that.
std::vector<std::size_t> walking_order(const std::vector<plan::View>& views) {
  const std::size_t rank = views[0].shape.size();
  const auto contiguous_axis = [](const plan::View& view) {
    return static_cast<std::size_t>(std::ranges::find(view.strides, Dim(1)) - view.strides.begin());
  };
  if (rank == 0) return {};
  const std::size_t column = std::min(contiguous_axis(views.back()), rank - 1);
  std::size_t row = rank;
  for (const plan::View& view : views) {
    if (view.strides[column].value() > 1) row = std::min(row, contiguous_axis(view));
  }
  // Each run of rows has a cost of its own, so short rows skip an axis of two or three, as a Resize has.
  const auto length = [&](std::size_t axis) { return views[0].shape[axis].value(); };
  if (row == rank && column == rank - 1 && rank > 2 && length(column) <= 256 && length(rank - 2) < 4 &&
      length(rank - 3) >= 8)
    row = rank - 3;
  std::vector<std::size_t> order;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (axis != row && axis != column) order.push_back(axis);
  }
  if (row < rank) order.push_back(row);
  order.push_back(column);
  return order;
}

Elementwise arrange(const plan::Step& step) {
  std::vector<plan::Access> accesses = step.extras;
  accesses.append_range(step.stores);
  std::vector<Grid> grids;
  if (const auto views = in_common_shape(accesses)) {
    const std::vector<std::size_t> order = walking_order(*views);
    for (std::size_t i = 0; i < accesses.size(); ++i) {
      plan::View& view = accesses[i].view = (*views)[i];
      for (std::size_t axis = 0; axis < order.size(); ++axis) {
        view.shape[axis] = (*views)[i].shape[order[axis]];
        view.strides[axis] = (*views)[i].strides[order[axis]];
      }
      grids.push_back(Grid::of(accesses[i]));
    }
  } else {
    for (const plan::Access& access : accesses) grids.push_back(Grid::of(access, access.view.shape.size()));
  }
  const auto first_store = grids.begin() + std::ssize(step.extras);
  return {step.epilogue, {grids.begin(), first_store}, {first_store, grids.end()}};
}

class Map final : public Kernel {
 public:
  explicit Map(const plan::Step& step)
      : code_(arrange(step)),
        rows_(code_.stores()[0].rows.count()),
        columns_(code_.stores()[0].columns.count()) {
    const auto task_elements = static_cast<Index>(std::max(1024.0, 6000 / code_.cycles()));
    const Index fewest_rows = std::min(code_.row_unit(), rows_);
    column_parts_ = divide_up(columns_, std::max<Index>(task_elements / fewest_rows, 64));
    row_parts_ = divide_up(rows_, round_up(divide_up(task_elements, columns_), code_.row_unit()));
  }

  std::string name() const override { return "map"; }

  void run(const Call& call) const override {
    const double cycles = code_.cycles() * static_cast<double>(rows_ * columns_);
    call.team.run(row_parts_ * column_parts_, cycles, [&](Index task, Worker& worker) {
      const Block block{Range{0, rows_}.part(task / column_parts_, row_parts_, code_.row_unit()),
                        Range{0, columns_}.part(task % column_parts_, column_parts_, 16)};
      code_.run(call, block, worker);
    });
  }

 private:
  Elementwise code_;
  Index rows_, columns_, row_parts_, column_parts_;
};

}  // namespace

std::unique_ptr<Kernel> make_map(const plan::Step& step) { return std::make_unique<Map>(step); }

}  // namespace tempra::cpu
