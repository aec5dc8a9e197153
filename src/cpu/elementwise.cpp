#include "cpu/elementwise.h"

namespace tempra::cpu {
namespace {

bool is_transposed(const Grid& grid) {
  return grid.rows.inner().stride == 1 && grid.rows.inner().length > 1 && grid.columns.inner().stride > 1;
}

}  // namespace

Elementwise::Elementwise(const ir::Expr& expr, std::vector<Grid> loads, std::vector<Grid> stores,
                         Index result_size)
    : interpreter_(expr, loads.size() + (result_size > 0 ? 1 : 0)),
      loads_(std::move(loads)),
      stores_(std::move(stores)),
      result_size_(result_size),
      first_load_(result_size > 0 ? 1 : 0),
      transposes_(std::ranges::any_of(loads_, is_transposed) || std::ranges::any_of(stores_, is_transposed)) {
}

double Elementwise::cycles() const {
  return interpreter_.cycles() +
         (transposes_ ? 0.5 : 0.2) * static_cast<double>(loads_.size() + stores_.size());
}

/// A plain copy needs no chunks.
bool Elementwise::try_copy(const Call& call, const Block& block, const void* result) const {
  const Grid& store = stores_[0];
  if (only_stores()) {
    store.write(call, block, result, block.columns.size());
    return true;
  }
  if (result_size_ > 0 || !interpreter_.only_copies(0)) return false;
  const auto [row, column] = std::pair(block.rows.first, block.columns.first);
  if (store.is_plain(call, block)) {
    loads_[0].read(call, block, store.at(call, row, column), store.rows.inner().stride);
  } else if (loads_[0].is_plain(call, block)) {
    store.write(call, block, loads_[0].at(call, row, column), loads_[0].rows.inner().stride);
  } else {
    return false;
  }
  return true;
}

/// `follows` says that the chunk before had the same columns and at least as many rows.
void Elementwise::run_chunk(const Call& call, const Block& chunk, const Interpreter::Slots& slots,
                            bool follows) const {
  const Index width = chunk.columns.size();
  for (std::size_t i = 0; i < loads_.size(); ++i) {
    const Grid& load = loads_[i];
    const std::size_t input = first_load_ + i;
    if (!interpreter_.uses(input) || (follows && load.rows.is_repeated())) continue;
    if (load.is_dense(call, chunk)) {
      slots.input(input) = load.at(call, chunk.rows.first, chunk.columns.first);
    } else {
      load.read(call, chunk, slots.input(input) = slots.spare_input(input), width);
    }
  }
  for (std::size_t i = 0; i < stores_.size(); ++i) {
    const bool direct = stores_[i].is_dense(call, chunk);
    slots.output(i) =
        direct ? stores_[i].at(call, chunk.rows.first, chunk.columns.first) : slots.spare_output(i);
  }
  interpreter_.run(slots, chunk.rows.size() * width);
  for (std::size_t i = 0; i < stores_.size(); ++i) {
    if (slots.output(i) == slots.spare_output(i)) stores_[i].write(call, chunk, slots.output(i), width);
  }
}

void Elementwise::run(const Call& call, const Block& block, Worker& worker, const void* result) const {
  if (try_copy(call, block, result)) return;
  const Index columns = block.columns.size();
  const Index fewest_rows = std::min(row_unit(), block.rows.size());
  const Index pieces = divide_up(columns, Interpreter::kChunk / fewest_rows / 16 * 16);
  const Index width = pieces == 1 ? columns : round_up(divide_up(columns, pieces), 16);
  // Long rows that lie apart are better done where they lie, one by one, than gathered.
  const auto lies_apart = [&](const Grid& grid) {
    return !grid.rows.is_repeated() && grid.rows.inner().stride != columns && grid.columns.is_contiguous();
  };
  const bool goes_by_rows =
      columns >= 96 && (std::ranges::any_of(loads_, lies_apart) || std::ranges::any_of(stores_, lies_apart));
  const Index height =
      pieces == 1 && !goes_by_rows ? Interpreter::kChunk / width / fewest_rows * fewest_rows : fewest_rows;

  const Interpreter::Slots slots = interpreter_.slots(worker);
  for (Index row = block.rows.first; row < block.rows.last; row += height) {
    for (Index column = block.columns.first; column < block.columns.last; column += width) {
      const Block chunk{{row, std::min(row + height, block.rows.last)},
                        {column, std::min(column + width, block.columns.last)}};
      if (result_size_ > 0) {
        const Index place = (row - block.rows.first) * columns + column - block.columns.first;
        slots.input(0) = static_cast<std::byte*>(const_cast<void*>(result)) + place * result_size_;
        if (pieces > 1 && chunk.rows.size() > 1) {
          simd::copy({slots.spare_input(0), chunk.columns.size(), 1}, {slots.input(0), columns, 1},
                     chunk.rows.size(), chunk.columns.size(), result_size_);
          slots.input(0) = slots.spare_input(0);
        }
      }
      run_chunk(call, chunk, slots, pieces == 1 && row > block.rows.first);
    }
  }
}

}  // namespace tempra::cpu
