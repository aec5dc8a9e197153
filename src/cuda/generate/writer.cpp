#include "cuda/generate/writer.h"

#include <algorithm>

#include "core/dtype.h"
#include "cuda/generate/product.h"
#include "cuda/generate/scalar_source.h"

namespace tempra::cuda {
namespace {

using plan::Buffer;
using plan::View;

// The views of batch, row and column; or if the axes do not split so, the one view of all elements.
std::vector<View> parts_of(const View& view, const Grid& grid) {
  if (product(view.shape) == 0) return {View{}};
  return view.factored({grid.batches, grid.rows, grid.columns}).value_or(std::vector{view.merged()});
}

// The most neighbouring columns, up to `most`, that are always `stride` apart.
int vector_length(const View& view, const Grid& grid, int stride, int most) {
  const std::vector<View> parts = parts_of(view, grid);
  const View& inner = parts.back();
  if (inner.shape.empty() || inner.strides.back() != stride) return 1;
  Dims multiples = grid.shifts;
  if (stride != 0) {
    multiples.push_back(view.offset);
    for (const View& part : parts) multiples.append_range(part.strides);
    multiples.pop_back();
  }
  multiples.push_back(inner.shape.back());
  multiples.push_back(grid.columns);
  while (!std::ranges::all_of(multiples, [&](const Dim& dim) { return divides(most, dim); })) most /= 2;
  return most;
}

int run_in(const View& view, const Grid& grid, DType type, Buffer::Kind kind) {
  return kind == Buffer::Kind::Iota ? 1 : vector_length(view, grid, 1, static_cast<int>(16 / size_of(type)));
}

}  // namespace

int run_of(const Work& work, const plan::Access& access, const Grid& grid) {
  const Buffer& buffer = work.buffers[access.buffer];
  return run_in(access.view, grid, buffer.dtype, buffer.kind);
}

Writer::Writer(const Work& work, std::string family, int threads) : work_(work), family_(std::move(family)) {
  kernel_.threads = threads;
}

void Writer::constant(std::string_view name, std::int64_t value) {
  if (value != static_cast<int>(value))
    unsupported("a layer has a dimension of {}, and the GPU takes less than 2^31", value);
  body_ += fmt::format("static constexpr int {} = {};\n", name, value);
}
void Writer::flag(std::string_view name, bool value) {
  body_ += fmt::format("static constexpr bool {} = {};\n", name, value);
}
void Writer::number(std::string_view name, float value) {
  body_ += fmt::format("TEMPRA_INLINE float {}() {{ return {}; }}\n", name, float_literal(value));
}
void Writer::alias(std::string_view name, std::string_view type) {
  body_ += fmt::format("using {} = {};\n", name, type);
}

void Writer::cluster(int blocks) {
  body_ += blocks == 1 ? "#define TEMPRA_CLUSTER\n"
                       : fmt::format("#define TEMPRA_CLUSTER __cluster_dims__({}, 1, 1)\n", blocks);
}

void Writer::note(const Dim& dim) {
  wide_ = wide_ || dim.upper_bound() >= 1 << 30 || dim.lower_bound() <= -(1 << 30);
}

std::string Writer::value_of(const Dim& dim) {
  note(dim);
  if (dim.is_constant()) return fmt::format("Index({})", dim.value());
  const auto same = std::ranges::find_if(kernel_.arguments, [&](const Argument& other) {
    return std::holds_alternative<Dim>(other) && std::get<Dim>(other) == dim;
  });
  return fmt::format("Index({})", same == kernel_.arguments.end()
                                      ? argument(dim, "i64")
                                      : fmt::format("p.a{}", same - kernel_.arguments.begin()));
}

void Writer::length(std::string_view name, const Dim& dim) {
  body_ +=
      fmt::format("static TEMPRA_INLINE Index {}(const Params& p) {{ return {}; }}\n", name, value_of(dim));
}

void Writer::scratch(std::string_view name, std::string_view type, const Dim& offset) {
  const std::string field = argument(Scratch{offset}, fmt::format("{}*", type));
  body_ += fmt::format("TEMPRA_INLINE auto {}(const Params& p) {{ return {}; }}\n", name, field);
}

std::string Writer::argument(Argument argument, std::string_view type) {
  const std::size_t number = kernel_.arguments.size();
  kernel_.arguments.push_back(std::move(argument));
  fields_ += fmt::format("  {} a{};\n", type, number);
  return fmt::format("p.a{}", number);
}

std::string Writer::map(TensorMap map) {
  kernel_.maps.push_back(std::move(map));
  return fmt::format("p.maps[{}]", kernel_.maps.size() - 1);
}

std::string Writer::offset_in(const View& view, const std::string& position) {
  std::string sum, rest = position;
  for (std::size_t axis = view.shape.size(); axis-- > 0;) {
    const std::string length = axis == 0 ? "" : value_of(view.shape[axis]);
    if (view.strides[axis] != 0) {
      sum += fmt::format(" + {} * {}", axis == 0 ? rest : fmt::format("modulo({}, {})", rest, length),
                         value_of(view.strides[axis]));
    }
    rest = fmt::format("quotient({}, {})", rest, length);
  }
  return sum;
}

void Writer::define_accessor(std::string_view name, const std::string& base, DType type, Buffer::Kind kind,
                             const View& view, const Grid& grid) {
  note(product(view.shape));
  const std::vector<View> parts = parts_of(view, grid);
  std::string offset;
  if (parts.size() == 1) {
    const std::string rows = value_of(grid.rows), columns = value_of(grid.columns);
    offset = offset_in(parts[0], fmt::format("((batch * {} + row) * {} + column)", rows, columns));
  } else {
    offset = offset_in(parts[0], "batch");
    offset += offset_in(parts[1], "row");
    offset += offset_in(parts[2], "column");
  }
  body_ += fmt::format(
      "struct {} {{\n  using Stored = {};\n  static constexpr int kRun = {}, kRepeat = {};\n"
      "  static constexpr bool kWeights = {}, kIota = {};\n"
      "  static TEMPRA_INLINE auto base(const Params& p) {{ return {}; }}\n"
      "  static TEMPRA_INLINE Index offset(const Params& p, Index column, Index row, Index batch) {{ return "
      "0{}; }}\n}};\n",
      name, stored_type(type), run_in(view, grid, type, kind), vector_length(view, grid, 0, 16),
      kind == Buffer::Kind::Constant, kind == Buffer::Kind::Iota, base, offset);
}

void Writer::accessor(std::string_view name, const plan::Access& access, const Grid& grid) {
  const Buffer& buffer = work_.buffers[access.buffer];
  note(buffer.count);
  const std::string base = buffer.kind == Buffer::Kind::Iota
                               ? argument(access.view.offset, "i64")
                               : argument(Pointer{access.buffer, access.view.offset},
                                          fmt::format("{}*", stored_type(buffer.dtype)));
  define_accessor(name, base, buffer.dtype, buffer.kind, access.view, grid);
}

void Writer::accessor(std::string_view name, const Packed& packed, DType type, const View& view,
                      const Grid& grid) {
  define_accessor(name, argument(packed, fmt::format("{}*", stored_type(type))), type, Buffer::Kind::Constant,
                  view, grid);
}

void Writer::weights(std::string_view name, const Product& p, const Packed& packed) {
  const std::int64_t depth = packed.request.padded_depth;
  accessor(name, packed, p.element, View::dense({p.batches, p.columns, depth}),
           {depth, p.columns, p.batches});
}

void Writer::epilogue(const plan::Step& step, const Grid& grid, int results) {
  constant("kResults", results);
  alias("Result", step.op ? wide_type(step.results[0].dtype) : "bool");
  std::vector<std::string> inputs, outputs;
  for (int i = 0; step.op && i < results; ++i) inputs.push_back(fmt::format("result[{} * N + j]", i));
  std::string fields, fetches, declarations, stores;
  for (std::size_t i = 0; i < step.extras.size(); ++i) {
    accessor(fmt::format("Extra{}", i), step.extras[i], grid);
    fields += fmt::format("  Vec<Extra{0}::Stored, N> x{0};\n", i);
    fetches += fmt::format("fetch<Extra{}, N>(p, at, valid), ", i);
    inputs.push_back(fmt::format("extras.x{}[j]", i));
  }
  bool quick = true;
  for (std::size_t i = 0; i < step.stores.size(); ++i) {
    accessor(fmt::format("Store{}", i), step.stores[i], grid);
    declarations += fmt::format("  Wide<Store{0}::Stored> y{0}[N];\n", i);
    stores += fmt::format("  store<Store{0}>(p, at, y{0}, valid);\n", i);
    outputs.push_back(fmt::format("y{}[j]", i));
    quick = quick && is_half(work_.buffers[step.stores[i].buffer].dtype);
  }
  const ir::Expr expr =
      step.epilogue.results.empty() ? ir::Expr::identity(step.results[0].dtype) : step.epilogue;
  body_ += fmt::format(
      "template <int N> struct Extras {{\n{}}};\n"
      "template <int N> TEMPRA_INLINE Extras<N> fetch_extras(const Params& p, const Place& at, int valid) "
      "{{\n  return {{{}}};\n}}\n"
      "template <int N> TEMPRA_INLINE auto finish(const Params& p, const Place& at, const Result "
      "(&result)[N * kResults], "
      "const Extras<N>& extras, int valid) {{\n{}  FOR_UNROLLED (int j = 0; j < N; ++j) {{\n{}  "
      "}}\n{}  return Vec<Store0::Stored, N>::from(y0);\n}}\n",
      fields, fetches, declarations, statements_for(expr, inputs, outputs, quick), stores);
}

void Writer::sliding(std::string_view name, const plan::Access& input, const ir::Sliding& sliding,
                     const Dims& result, const Dim& group_channels) {
  const View& view = input.view;
  Grid grid{view.shape.back(), 1, 1, {group_channels}};
  for (std::size_t i = 0; i + 1 < view.shape.size(); ++i)
    grid.shifts.push_back(view.shape[i] == 1 ? 0 : view.strides[i]);
  accessor(name, {input.type, input.buffer, {{view.shape.back()}, {view.strides.back()}, view.offset}}, grid);
  constant("kAxes", std::ssize(sliding.taps));
  length("image_pitch", grid.shifts[1]);
  body_ +=
      "struct Axis { int taps, stride, dilation, pad, in, out; Index pitch; };\nTEMPRA_INLINE Axis "
      "axis(const Params& p, int i) {\n";
  for (std::size_t i = 0; i < sliding.taps.size(); ++i) {
    std::string fields;
    for (const Dim& dim : {sliding.pads[i], view.shape[i + 1], result[i + 1]})
      fields += fmt::format("int({}), ", value_of(dim));
    body_ += fmt::format("  if (i == {}) return {{{}, {}, {}, {}{}}};\n", i, sliding.taps[i],
                         sliding.strides[i], sliding.dilations[i], fields, value_of(grid.shifts[i + 2]));
  }
  body_ += "  return {};\n}\n";
}

Kernel Writer::finish(const Dim& blocks, int shared_bytes, const Dim& counted) {
  kernel_.entry = "tempra_" + family_;
  kernel_.blocks = blocks;
  kernel_.shared_bytes = shared_bytes;
  kernel_.counted = counted;
  kernel_.source = fmt::format(
      "#include \"prelude.cuh\"\nusing Index = {};\nconstexpr int kThreads = {}, kSharedBytes = {};\n"
      "struct Params {{\n{}  int eager, backwards;\n  Fault fault;\n{}}};\n#include "
      "\"access.cuh\"\n{}#include "
      "\"{}.cuh\"\n",
      wide_ ? "i64" : "int", kernel_.threads, shared_bytes,
      kernel_.maps.empty() ? "" : fmt::format("  TensorMap maps[{}];\n", kernel_.maps.size()), fields_, body_,
      family_);
  return std::move(kernel_);
}

}  // namespace tempra::cuda
