#include "cpu/kernels/panels.h"

namespace tempra::cpu {

Panels::Panels(Index matrices, Index depth, Index columns, Index width)
    : matrices_(matrices), depth_(depth), columns_(columns) {
  const simd::Machine machine = simd::machine();
  padded_ = round_up(columns, machine.lanes);
  width_ = width > 0 ? round_up(width, machine.lanes) : machine.panel_width;
  // A panel of one vector would spend its time on loads, so a lone last vector joins the panel before it.
  count_ = divide_up(padded_ > width_ ? padded_ - machine.lanes : padded_, width_);
}

void Panels::pack(const Call& call, const Grid& source, float* to) const {
  call.team.run(matrices_ * count_, static_cast<double>(size()) / 2, [&](Index task, Worker&) {
    const Index matrix = task / count_, panel = task % count_;
    pack_panel(call, source, matrix, panel, to + offset(matrix, panel));
  });
}

void Panels::pack_panel(const Call& call, const Grid& source, Index matrix, Index panel, float* to) const {
  const Index stride = stride_of(panel);
  if (columns_of(panel).size() < stride) std::fill_n(to, depth_ * stride, 0.F);
  source.read(call, {{matrix * depth_, (matrix + 1) * depth_}, columns_of(panel)}, to, stride);
}

void Panels::multiply(const simd::Product& product, const float* packed, const simd::Destination& to) const {
  for (Index panel = 0; panel < count_; ++panel) multiply(product, packed, to, panel);
}

void Panels::multiply(simd::Product product, const float* packed, const simd::Destination& to,
                      Index panel) const {
  product.depth = depth_;
  product.panel = packed + offset(0, panel);
  product.columns = columns_of(panel).size();
  simd::multiply(product, to.from(0, panel * width_));
}

void Weights::fix(const Call& call) { panels_.pack(call, source_, memory_.reserve<float>(panels_.size())); }

void Weights::fix_for_gemm(const Call& call) {
  if (!Pairing::suits(panels_)) return fix(call);
  pairing_ = std::make_shared<Pairing>(panels_);
  auto* to = memory_.reserve<float>(panels_.size());
  call.team.run(panels_.count(), static_cast<double>(panels_.size()), [&](Index panel, Worker&) {
    panels_.pack_panel(call, source_, 0, panel, to + panels_.offset(0, panel));
    if (panels_.stride_of(panel) == panels_.width()) pairing_->balance(panel, to + panels_.offset(0, panel));
  });
}

const float* Weights::packed(const Call& call, Memory& scratch) const {
  if (const float* fixed = memory_.data<float>()) return fixed;
  panels_.pack(call, source_, scratch.reserve<float>(panels_.size()));
  return scratch.data<float>();
}

std::vector<Index> spaced(Index count, Index stride) {
  std::vector<Index> offsets(count);
  for (Index i = 0; i < count; ++i) offsets[i] = i * stride;
  return offsets;
}

}  // namespace tempra::cpu
