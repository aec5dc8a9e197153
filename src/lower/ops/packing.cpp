#include <bit>

#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

/// Whole numbers of `count` digits in base `radix`, the least significant first.
struct Digits {
  std::int64_t radix, count;

  Value place_values(Builder& builder) const { return pow(builder.dim(radix), builder.iota(count)); }

  /// Joins the digits along the last axis. Those that the last number lacks are 0.
  Value join(Value digits) const {
    const Dims outer = part(digits.shape(), 0, digits.rank() - 1);
    const Dim numbers = ceil_div(digits.dim(-1), count);
    const Value whole =
        reshape(pad_axis(digits, -1, 0, numbers * count - digits.dim(-1)), joined({outer, {numbers, count}}));
    return squeeze(reduce(whole * place_values(digits.builder()), Combine::Sum, {digits.rank()}),
                   {digits.rank()});
  }

  Value split(Value numbers) const {
    const Value digits = unsqueeze(numbers, -1) / place_values(numbers.builder()) % radix;
    return reshape(digits, joined({part(numbers.shape(), 0, numbers.rank() - 1), {numbers.dim(-1) * count}}));
  }
};

/// Codes are the digits of groups, and the groups' bits fill words.
struct Layout {
  Digits codes, group_bits, word_bits;
};

Layout read_layout(Node& n, DType word) {
  if (word != DType::U8 && word != DType::U32) fail("words must be uint8 or uint32, not {}", name_of(word));
  const std::int64_t bits = n.attr("bits", 1);
  if (bits < 1 || bits > 8) fail("bits must be from 1 to 8, but is {}", bits);
  const Digits codes =
      n.has_attr("bits")
          ? Digits{1 << bits, 1}
          : Digits{n.attr<std::int64_t>("radix"), positive(n.attr<std::int64_t>("group_size"), "group_size")};
  if (codes.radix < 2 || codes.radix > 256) fail("radix must be from 2 to 256, but is {}", codes.radix);
  Dim groups = 1;
  for (std::int64_t i = 0; i < codes.count; ++i) groups = groups * codes.radix;
  const auto width = static_cast<std::int64_t>(std::bit_width<std::uint64_t>(groups.value() - 1));
  return {codes, {2, width}, {2, word == DType::U8 ? 8 : 32}};
}

Value pack(Node& n) {
  const DType word = n.dtype("output_type", DType::U8);
  const Layout layout = read_layout(n, word);
  const int last = n.input(0).rank() - 1, axis = n.axis(-1, last + 1);
  const Value bits =
      layout.group_bits.split(layout.codes.join(move_axis(as_indices(n.input(0)), axis, last)));
  return move_axis(cast(layout.word_bits.join(bits), word), last, axis);
}

Value unpack(Node& n) {
  const Layout layout = read_layout(n, n.input(0).dtype());
  const int last = n.input(0).rank() - 1, axis = n.axis(-1, last + 1);
  const Dim count = n.builder().read_dims(as_indices(n.scalar(1)))[0];
  const Dim used = ceil_div(count, layout.codes.count) * layout.group_bits.count;
  const Value words = move_axis(as_indices(n.input(0)), axis, last);
  n.builder().require_equal(words.dim(last), ceil_div(used, layout.word_bits.count),
                            "{} words do not hold {} codes", {{words.dim(last)}, {count}});
  const Value groups = layout.group_bits.join(slice(layout.word_bits.split(words), last, 0, used));
  return move_axis(cast(slice(layout.codes.split(groups), last, 0, count), DType::U8), last, axis);
}

}  // namespace

Family packing() { return {"Packed codes", {{"Pack", pack}, {"Unpack", unpack}}}; }

}  // namespace tempra::lower
