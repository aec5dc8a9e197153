#include <algorithm>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value shape_of(Node& n) {
  const Value x = n.input(0);
  const auto bound = [&](std::int64_t axis) {
    return std::clamp<std::int64_t>(axis < 0 ? axis + x.rank() : axis, 0, x.rank());
  };
  return n.builder().dims(part(x.shape(), bound(n.attr("start", 0)), bound(n.attr("end", x.rank()))));
}

/// Resolves 0 and -1 in a shape that the host reads, where any length may turn out to be one of them.
Dims resolve_read_shape(Node& n, Value x, Dims shape, bool zero_copies) {
  Dim others = 1, inferred = 0;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    n.builder().require_at_least(shape[i], -1, "a length cannot be {}", {{shape[i]}});
    if (zero_copies && i < x.shape().size()) {
      shape[i] = shape[i] + (1 - min(max(shape[i], -shape[i]), 1)) * x.shape()[i];
    }
    others = others * max(shape[i], -shape[i]);
    inferred = inferred + is_negative(shape[i]);
  }
  n.builder().require_at_least(1, inferred, "only one length can be -1");
  const Dim rest = floor_div(product(x.shape()), others);
  for (Dim& length : shape) length = max(length, is_negative(length) * rest);
  return shape;
}

/// Resolves 0 and -1. Lengths that are made of other tensors' lengths stand for themselves.
Dims resolve_known_shape(Node& n, Value x, Dims shape, bool zero_copies) {
  const Dims given = shape;
  Dim* inferred = nullptr;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 0 && zero_copies) {
      if (i >= x.shape().size()) fail("the shape {} has no axis {} to copy", to_string(x.shape()), i);
      shape[i] = x.shape()[i];
    } else if (shape[i] == -1 && inferred == nullptr) {
      inferred = &(shape[i] = 1);
    } else {
      n.builder().require_at_least(shape[i], 0, "cannot reshape {} to {}", {x.shape(), given});
    }
  }
  if (inferred != nullptr) {
    const Dim size = product(x.shape()), others = product(shape);
    *inferred = exact_div(size, others).value_or(floor_div(size, others));
    n.builder().require_equal(product(shape), size, "cannot reshape {} to {}", {x.shape(), given});
  }
  return shape;
}

Value reshape_to(Node& n) {
  const Value x = n.input(0);
  const bool zero_copies = !n.flag("allowzero");
  if (n.opset() < 5) return reshape(x, resolve_known_shape(n, x, to_dims(n.attr<Ints>("shape")), true));
  const Dims shape = n.dims(1);
  const bool read = !is_constant(shape) && !n.builder().known_dims(n.input(1));
  return reshape(x, (read ? resolve_read_shape : resolve_known_shape)(n, x, shape, zero_copies));
}

Value flatten_at(Node& n) {
  const Value x = n.input(0);
  const int axis = n.attr("axis", 1) == x.rank() ? x.rank() : n.axis(1, x.rank());
  return reshape(x, {product(part(x.shape(), 0, axis)), product(part(x.shape(), axis))});
}

Value squeeze_axes(Node& n) {
  const Value x = n.input(0);
  const Ints axes = n.list("axes", 1, 13).value_or(Ints());
  std::vector<int> ones = normalize_axes(axes, x.rank());
  for (int axis = 0; axes.empty() && axis < x.rank(); ++axis) {
    if (x.dim(axis).lower_bound() <= 1 && n.fixed(x.dim(axis)) == 1) ones.push_back(axis);
  }
  return squeeze(x, ones);
}

Value unsqueeze_axes(Node& n) {
  const Ints given = n.opset() < 13 ? n.attr<Ints>("axes") : n.integers(1);
  Dims shape = n.input(0).shape();
  std::vector<int> axes = normalize_axes(given, static_cast<int>(shape.size() + given.size()));
  std::ranges::sort(axes);
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(n.input(0), shape);
}

Value permute(Node& n) {
  const Value x = n.input(0);
  Ints reversed;
  for (int axis = x.rank(); axis-- > 0;) reversed.push_back(axis);
  const Ints order = n.attr("perm", reversed);
  expect_count(order.size(), x.rank(), "perm");
  return transpose(x, normalize_axes(order, x.rank()));
}

Value expand(Node& n) {
  const Value x = n.input(0);
  return broadcast_to(x, broadcast_shapes(n.builder(), x.shape(), n.lengths(1)));
}

Value tile(Node& n) {
  const Value x = n.input(0);
  const Dims repeats = n.lengths(1);
  expect_count(repeats.size(), x.rank(), "repeats");
  Dims spread, copies, result;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      spread.emplace_back(1);
      copies.push_back(repeats[axis]);
    }
    spread.push_back(x.dim(axis));
    copies.push_back(x.dim(axis));
    result.push_back(repeats[axis] * x.dim(axis));
  }
  return reshape(broadcast_to(reshape(x, spread), copies), result);
}

Value depth_to_space(Node& n) {
  const Value x = n.input(0, 4);
  const Dim block = positive(n.attr<std::int64_t>("blocksize"), "blocksize");
  const Dim batch = x.dim(0), height = x.dim(2), width = x.dim(3);
  const Dim channels = divided(n.builder(), x.dim(1), block * block, "the number of channels");
  const Value spread =
      n.choice("mode", {"DCR", "CRD"}) == "DCR"
          ? transpose(reshape(x, {batch, block, block, channels, height, width}), {0, 3, 4, 1, 5, 2})
          : transpose(reshape(x, {batch, channels, block, block, height, width}), {0, 1, 4, 2, 5, 3});
  return reshape(spread, {batch, channels, height * block, width * block});
}

Value space_to_depth(Node& n) {
  const Value x = n.input(0, 4);
  const Dim block = positive(n.attr<std::int64_t>("blocksize"), "blocksize");
  const Dim height = divided(n.builder(), x.dim(2), block, "the height");
  const Dim width = divided(n.builder(), x.dim(3), block, "the width");
  const Value blocks = reshape(x, {x.dim(0), x.dim(1), height, block, width, block});
  const Value stacked = n.choice("mode", {"DCR", "CRD"}) == "DCR" ? transpose(blocks, {0, 3, 5, 1, 2, 4})
                                                                  : transpose(blocks, {0, 1, 3, 5, 2, 4});
  return reshape(stacked, {x.dim(0), x.dim(1) * block * block, height, width});
}

}  // namespace

Family shapes() {
  return {"Shapes",
          {
              {"DepthToSpace", depth_to_space},
              {"Expand", expand},
              {"Flatten", flatten_at},
              {"Identity", [](Node& n) { return n.items(); }},
              {"Reshape", reshape_to},
              {"Shape", shape_of},
              {"Size", [](Node& n) { return n.builder().dim(product(n.input(0).shape())); }},
              {"SpaceToDepth", space_to_depth},
              {"Squeeze", squeeze_axes},
              {"Tile", tile},
              {"Transpose", permute},
              {"Unsqueeze", unsqueeze_axes},
          }};
}

}  // namespace tempra::lower
