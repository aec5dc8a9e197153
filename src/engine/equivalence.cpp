#include "engine/equivalence.h"

#include <algorithm>
#include <random>

#include "core/dtype.h"
#include "cpu/backend.h"
#include "engine/difference.h"
#include "engine/plugins.h"
#include "engine/variants.h"

namespace tempra::engine {
namespace {

class PlainRunner {
 public:
  PlainRunner(const onnx::Model& model, plan::Backend& backend)
      : variants_(linked(model), {.fast = true}, backend), queue_(backend.make_queue()) {}

  const std::vector<TensorInfo>& inputs() const { return variants_.inputs(); }

  std::vector<Tensor> run(std::vector<Tensor> inputs) {
    std::vector<Shape> shapes;
    for (const Tensor& input : inputs) shapes.push_back(input.shape());
    const auto variant = variants_.find(shapes, [&](std::size_t i) { return inputs[i]; });
    // Both models draw the same random numbers.
    if (variants_.takes_entropy()) inputs.push_back(Tensor::from<std::int64_t>({1, 1}, {2}));
    plan::Executor executor(*variant->executable, *queue_);
    std::vector<Tensor> outputs = executor.run(inputs);
    queue_->synchronize();
    return outputs;
  }

 private:
  Variants variants_;
  std::unique_ptr<plan::Queue> queue_;
};

/// An open leading axis is taken for a batch of 2, and any other open axis gets 64.
Shape trial_shape(const TensorInfo& input) {
  if (!input.shape) fail("input \"{}\" declares no shape", input.name);
  Shape shape = *input.shape;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = axis == 0 ? 2 : 64;
  }
  return shape;
}

/// Floats are judged by the norm, since folding a scale into weights changes how they round.
bool is_equivalent(const Difference& found, DType type) {
  if (!is_float(type)) return found.agrees();
  return found.conflict.empty() && found.overflows == 0 && found.nans == found.expected_nans &&
         found.relative <= (is_half(type) ? 1e-2 : 1e-4);
}

}  // namespace

Agreement check_equivalence(const onnx::Model& before, const onnx::Model& after, int count) {
  Agreement agreement;
  std::string mismatch;
  try {
    const auto backend = cpu::make_backend({.fast = true, .cache = std::make_shared<plan::Cache>()});
    PlainRunner original(before, *backend), simplified(after, *backend);
    std::mt19937 random(0);  // a check must repeat
    for (int round = 0; round < count && mismatch.empty(); ++round) {
      std::vector<Tensor> inputs;
      for (const TensorInfo& input : simplified.inputs()) {
        agreement.shapes[input.name] = trial_shape(input);
        inputs.push_back(random_tensor(input.dtype, trial_shape(input), random));
      }
      const std::vector<Tensor> expected = original.run(inputs), actual = simplified.run(inputs);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const Difference found = difference(actual[i], expected[i], {});
        agreement.difference = std::max(agreement.difference, found.relative);
        if (is_equivalent(found, expected[i].dtype())) continue;
        mismatch = fmt::format(
            "output \"{}\" differs ({})", before.graph.outputs[i].name,
            found.conflict.empty() ? fmt::format("by a relative {:.2g}", found.relative) : found.conflict);
      }
    }
  } catch (const Error& error) {
    fail("the check could not run: {}\nGive shapes that the model takes, or leave the check out.",
         error.what());
  }
  if (!mismatch.empty()) fail("the check failed: {}. Please report this with the model.", mismatch);
  return agreement;
}

}  // namespace tempra::engine
