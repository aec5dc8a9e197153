#include "ir/reference.h"

#include <cstring>

#include "core/dtype.h"
#include "cpu/kernels/kernel.h"

namespace tempra::cpu {
namespace {

/// Serves the types and the primitives that are too rare for a kernel of their own.
class Reference final : public Kernel {
 public:
  explicit Reference(plan::Step step) : step_(std::move(step)) {
    if (!step_.epilogue.code.empty()) output_.emplace(step_, Output::Fuses::Nothing);
  }

  std::string name() const override { return "reference"; }

  void run(const Call& call) const override {
    std::vector<Tensor> operands;
    for (const plan::Access& access : step_.operands) operands.push_back(load(call, access));
    Sizes none;
    const std::vector<Tensor> results = ir::evaluate(*step_.op, operands, step_.results, none);
    if (output_) {
      const Block all{{0, output_->rows()}, {0, output_->columns()}};
      return output_->store(call, all, results[0].data(), call.team.leader());
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].size() == 0) continue;
      std::memcpy(Start(step_.stores[i]).at<std::byte>(call), results[i].data(), results[i].byte_size());
    }
  }

 private:
  static Tensor load(const Call& call, const plan::Access& access) {
    const Shape shape = shape_of(access.type);
    const Index count = element_count(shape);
    if (count > 0 && access.view.is_dense())
      return {access.type.dtype, shape, Start(access).at<std::byte>(call)};
    Tensor copy(access.type.dtype, shape);
    Grid::of(access, shape.size()).read(call, {{0, 1}, {0, count}}, copy.data(), count);
    return copy;
  }

  plan::Step step_;
  std::optional<Output> output_;
};

}  // namespace

std::unique_ptr<Kernel> make_reference(const plan::Step& step) { return std::make_unique<Reference>(step); }

}  // namespace tempra::cpu
