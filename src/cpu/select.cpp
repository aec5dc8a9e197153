#include "cpu/select.h"

namespace tempra::cpu {
namespace {

bool has_contiguous_rows(const plan::View& view) {
  return view.strides.back() == 1 || view.shape.back() == 1;
}

/// Whether the usual kernel of an operation takes this view.
bool usually_reads(const ir::Op& op, int operand, const plan::View& view) {
  // A picture's few colour planes are read where they lie. More planes would fight over the cache.
  const auto is_thin = [&](const ir::Conv& conv) {
    return conv.groups == 1 && view.shape.back().upper_bound() <= 8;
  };
  return std::visit(
      ir::Overloaded{
          [&](const ir::Conv& conv) { return operand == 1 || has_contiguous_rows(view) || is_thin(conv); },
          [&](const ir::MatMul&) { return operand == 1 || has_contiguous_rows(view); },
          [&](const ir::Window&) { return has_contiguous_rows(view); },
          [&](const ir::Recurrent&) { return operand >= 2; }, [](const ir::Attention&) { return true; },
          [](const auto&) { return false; }},
      op);
}

class KernelAbilities final : public plan::Abilities {
 public:
  bool reads(const ir::Op& op, int operand, const plan::View& view) const override {
    // Whether planes suit a depthwise convolution depends on its stores too, so that is settled later.
    const auto* conv = std::get_if<ir::Conv>(&op);
    const bool may_be_planar =
        conv != nullptr && view.shape.back() == conv->groups && view.strides.rbegin()[1] == 1;
    return may_be_planar || usually_reads(op, operand, view);
  }

  bool takes_epilogue(const ir::Op& op) const override {
    return is_any<ir::Conv, ir::MatMul, ir::Window, ir::Attention, ir::Softmax, ir::Normalize, ir::Reduce>(
        op);
  }

  bool epilogue_takes(const ir::Op& op, const ir::Type& result, const plan::View& view) const override {
    const std::size_t split = first_column_axis(op, result);
    return view.factored({product(result.shape, 0, split), product(result.shape, split, result.shape.size())})
        .has_value();
  }

  bool widens_on_load() const override { return false; }

 private:
  template <class... Ops>
  static bool is_any(const ir::Op& op) {
    return (std::holds_alternative<Ops>(op) || ...);
  }
};

/// For a kernel that packs nothing. What it declines goes to the reference evaluator, as do empty operands.
Recipe plain(std::unique_ptr<Kernel> (*make)(const plan::Step&)) {
  return {[make](const plan::Step& step) {
    const auto is_empty = [](const plan::Access& access) { return product(access.type.shape) == 0; };
    std::unique_ptr<Kernel> kernel = std::ranges::any_of(step.operands, is_empty) ? nullptr : make(step);
    return kernel ? std::move(kernel) : make_reference(step);
  }};
}

Recipe choose_conv(const plan::Step& step, const Setup& setup) {
  if (product(step.operands[1].type.shape) == 0) return {make_reference};
  if (suits_planar(step)) return plain(make_planar);
  if (is_depthwise(step)) return prepare_depthwise(step, setup);
  if (has_one_channel(step) && !is_constant(step.results[0].shape)) {
    // Only its sizes tell whether its lines are long enough.
    return {[general = prepare_conv(step, setup).make](const plan::Step& sized) {
      return suits_planar(sized) ? plain(make_planar).make(sized) : general(sized);
    }};
  }
  if (std::optional<Recipe> recipe = prepare_winograd(step, setup)) return *recipe;
  return prepare_conv(step, setup);
}

}  // namespace

const plan::Abilities& kernel_abilities() {
  static const KernelAbilities abilities;
  return abilities;
}

bool can_read(const plan::Step& step, std::size_t operand) {
  const plan::View& view = step.operands[operand].view;
  return view.is_dense() || usually_reads(*step.op, static_cast<int>(operand), view) || suits_planar(step);
}

Recipe prepare(const plan::Step& step, const Setup& setup) {
  if (!step.op) return {make_map};
  const DType type = step.operands[0].type.dtype;
  if (std::holds_alternative<ir::Gather>(*step.op)) return plain(make_gather);
  if (std::holds_alternative<ir::Scatter>(*step.op) && type != DType::Bool) return plain(make_scatter);
  if (std::holds_alternative<ir::Reduce>(*step.op)) return plain(make_reduce);
  if (std::holds_alternative<ir::Cumulate>(*step.op)) return plain(make_cumulate);
  if (type != DType::F32) return {make_reference};
  return std::visit(ir::Overloaded{[&](const ir::Conv&) { return choose_conv(step, setup); },
                                   [&](const ir::MatMul&) { return prepare_matmul(step, setup); },
                                   [&](const ir::Recurrent&) { return prepare_recurrent(step, setup); },
                                   [](const ir::Window&) { return Recipe{make_pool}; },
                                   [](const ir::Attention&) { return plain(make_attention); },
                                   [](const ir::Softmax&) { return plain(make_softmax); },
                                   [](const ir::Normalize&) { return plain(make_normalize); },
                                   [](const ir::ArgReduce&) { return plain(make_arg_reduce); },
                                   [](const ir::TopK&) { return plain(make_top_k); },
                                   [](const ir::Resample&) { return plain(make_resample); },
                                   [](const auto&) { return Recipe{make_reference}; }},
                    *step.op);
}

}  // namespace tempra::cpu
