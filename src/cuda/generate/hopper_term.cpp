#include "cuda/generate/hopper_term.h"

#include <algorithm>

#include "core/dtype.h"
#include "cuda/generate/scalar_source.h"
#include "cuda/generate/wgmma.h"

namespace tempra::cuda {
namespace {

int row_elements(const Product& p) { return static_cast<int>(128 / size_of(p.element)); }

TensorMap map_of(const Product& p, const plan::View& view) {
  TensorMap map{{p.a.buffer, view.offset},
                {view.shape.rbegin(), view.shape.rend()},
                {view.strides.rbegin(), view.strides.rend()}};
  map.rounds = p.precision == Precision::TF32;
  for (std::size_t i = 1; i < map.shape.size();
       ++i) {  // an axis of length 1 may have any stride, but TMA checks it
    if (map.shape[i] == 1) map.strides[i] = ceil_div(map.shape[i - 1] * map.strides[i - 1], 8) * 8;
  }
  return map;
}

}  // namespace

std::optional<Term> Term::of(const plan::Step& step, const Work& work) {
  const std::optional<Product> p = Product::of(step, work.buffers);
  const std::optional<std::int64_t> joined = p ? p->hopper_groups() : std::nullopt;
  if (!joined || !p->is_streamable(work.buffers)) return std::nullopt;
  Term term{*p, p->columns.value() * *joined, p->channels.value() * *joined,
            (p->columns * p->batches).value()};
  const int row = row_elements(*p);
  term.blocks_per_tap = static_cast<int>(round_up(term.group_channels, row) / row);
  term.blocks = static_cast<int>(p->taps) * term.blocks_per_tap;
  term.slices = static_cast<int>(std::min<std::int64_t>(4, round_up(term.group_channels * 4, row) / row));
  term.longest_run = cuda::longest_run(step, work.buffers);
  return term;
}

bool Term::takes_width(int tile_columns) const {
  if (group_columns < columns) return group_columns % tile_columns == 0;
  return tile_columns <= std::max<std::int64_t>(16, round_up(columns, columns <= 16 ? 16 : 32));
}

TensorMap Term::map_of_rows(int rows) const {
  const Product& p = product;
  TensorMap map = map_of(p, p.sliding ? p.a.view : p.a.view.reshaped({p.rows, p.depth}).value());
  map.box = {row_elements(p), rows};
  for (int i = 1; p.sliding && i >= 0; --i) {
    map.steps.push_back(static_cast<int>(p.sliding->strides[i]));
    map.lower.push_back(-p.sliding->pads[i]);
    map.upper.push_back((p.result.shape[i + 1] - 1) * p.sliding->strides[i] + 1 - p.sliding->pads[i] -
                        p.a.type.shape[i + 1]);
  }
  return map;
}

TensorMap Term::map_of_patch(int width, int height) const {
  TensorMap map = map_of(product, product.a.view);
  map.box = {row_elements(product), width, height, 1};
  return map;
}

void Term::write(Writer& writer, std::string_view name, TensorMap map, int tile_columns) const {
  const Product& p = product;
  Packed packed = packing(p.b, columns, p.taps, p.channels.value(), p.precision);
  PackRequest& request = packed.request;
  request.layout = PackRequest::kSwizzled;
  request.run = run(tile_columns);
  request.group_rows = p.columns.value();
  request.merged_groups = group_columns / request.group_rows;
  request.padded_rows = round_up(columns, tile_columns);
  request.padded_channels = blocks_per_tap * row_elements(p);
  request.padded_depth = blocks * row_elements(p);
  if (in_thirds()) {
    request.layout = PackRequest::kThirds;
    request.to_type = PackRequest::kBFloat;
    request.padded_depth *= 3;
  }

  const ir::Sliding sliding = p.sliding.value_or(ir::Sliding{{1, 1}, {1, 1}, {1, 1}, {0, 0}});
  writer.text(fmt::format("struct {} {{\n", name));
  writer.flag("kSlides", p.sliding.has_value());
  writer.constant("kBlocks", blocks);
  writer.constant("kBlocksPerTap", blocks_per_tap);
  writer.constant("kGroupColumns", group_columns < columns ? group_columns : request.padded_rows);
  writer.constant("kGroupChannels", group_channels);
  writer.constant("kTapsX", sliding.taps[1]);
  for (const int i : {0, 1}) {
    const char axis = "YX"[i];
    writer.constant(fmt::format("kStride{}", axis), sliding.strides[i]);
    writer.constant(fmt::format("kDilation{}", axis), sliding.dilations[i]);
    writer.constant(fmt::format("kPad{}", axis), sliding.pads[i].value());
    writer.length(i == 0 ? "height" : "width", p.sliding ? p.result.shape[i + 1] : 1);
  }
  writer.text(fmt::format("static TEMPRA_INLINE const TensorMap& map(const Params& p) {{ return {}; }}\n",
                          writer.map(std::move(map))));
  writer.text(fmt::format("static TEMPRA_INLINE const char* weights(const Params& p) {{ return {}; }}\n}};\n",
                          writer.argument(packed, "const char*")));
}

void Term::write_common(Writer& writer, const Job& job, int tiles_down, int tile_columns) const {
  const int results = job.is_gated ? 2 : 1;
  writer.alias("Element", stored_type(product.element));
  writer.flag("kTensorCores", true);
  writer.constant("kTilesDown", tiles_down);
  writer.constant("kTilesAcross", tile_columns / 8);
  writer.constant("kColumns", columns);
  writer.constant("kPaddedColumns", round_up(columns, tile_columns));
  writer.length("rows", product.rows);
  writer.constant("kLongestRun", longest_run);
  writer.text(fmt::format("#define TEMPRA_THIRDS {:d}\n", in_thirds()));
  writer.text(in_thirds()
                  ? define_wgmma("wgmma", Precision::BF16, tile_columns * results, Operands::Registers)
                  : define_wgmma("wgmma", product.precision, tile_columns * results));
  writer.epilogue(job.step, {columns, product.rows}, results);
}

}  // namespace tempra::cuda
