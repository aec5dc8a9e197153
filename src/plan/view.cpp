#include "plan/view.h"

#include <algorithm>

namespace tempra::plan {
namespace {

bool is_empty(const Dims& shape) { return std::ranges::contains(shape, Dim(0)); }

/// Moves axes with `count` elements from the end of `rest` into a view of their own.
std::optional<View> take_last(View& rest, Dim count) {
  View group;
  while (count != 1) {
    if (rest.shape.empty()) return std::nullopt;
    Dim& length = rest.shape.back();
    Dim& stride = rest.strides.back();
    group.strides.insert(group.strides.begin(), stride);
    if (const auto outer = length == count ? Dim(1) : exact_div(count, length)) {
      group.shape.insert(group.shape.begin(), length);
      count = *outer;
      rest.shape.pop_back();
      rest.strides.pop_back();
    } else if (const auto left = exact_div(length, count)) {
      group.shape.insert(group.shape.begin(), count);
      length = *left;
      stride = stride * count;
      count = 1;
    } else {
      return std::nullopt;
    }
  }
  return group;
}

}  // namespace

View View::dense(const Dims& shape) {
  View view{shape, Dims(shape.size(), 1), 0};
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    view.strides[axis - 2] = view.strides[axis - 1] * shape[axis - 1];
  }
  return view;
}

bool View::is_dense() const {
  if (is_empty(shape)) return true;
  Dim inner = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) continue;
    if (strides[axis] != inner) return false;
    inner = inner * shape[axis];
  }
  return true;
}

View View::merged() const {
  if (is_empty(shape)) return {{0}, {1}, offset};
  View result{{}, {}, offset};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!result.shape.empty() && result.strides.back() == strides[axis] * shape[axis]) {
      result.shape.back() = result.shape.back() * shape[axis];
      result.strides.back() = strides[axis];
    } else {
      result.shape.push_back(shape[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

std::optional<View> View::reshaped(const Dims& new_shape) const {
  if (new_shape == shape) return *this;
  if (is_dense() || is_empty(new_shape)) {
    View result = dense(new_shape);
    result.offset = offset;
    return result;
  }
  const auto groups = factored(new_shape);
  if (!groups) return std::nullopt;
  View result{new_shape, Dims(new_shape.size()), offset};
  Dim inner = 1;
  for (std::size_t axis = new_shape.size(); axis-- > 0;) {
    const View& group = (*groups)[axis];
    if (group.shape.size() > 1) return std::nullopt;
    result.strides[axis] = group.shape.empty() ? inner : group.strides[0];
    inner = result.strides[axis] * new_shape[axis];
  }
  return result;
}

std::optional<std::vector<View>> View::factored(const Dims& counts) const {
  std::vector<View> groups(counts.size());
  if (is_empty(counts)) {
    for (std::size_t i = 0; i < counts.size(); ++i) groups[i] = dense({counts[i]}).merged();
  } else {
    View rest = merged();
    for (std::size_t i = counts.size(); i-- > 0;) {
      auto group = take_last(rest, counts[i]);
      if (!group) return std::nullopt;
      groups[i] = std::move(*group);
    }
    if (!rest.shape.empty()) return std::nullopt;
  }
  if (!groups.empty()) groups[0].offset = offset;
  return groups;
}

View View::substitute(const Sizes& sizes) const {
  return {tempra::substitute(shape, sizes), tempra::substitute(strides, sizes), offset.substitute(sizes)};
}

}  // namespace tempra::plan
