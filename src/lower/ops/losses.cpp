#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value likelihood_loss(Node& n, Value log_probabilities) {
  const Dims& shape = log_probabilities.shape();
  const Value given = with_shape(as_indices(n.input(1)), joined({{shape[0]}, part(shape, 2)}), "the labels");
  const Value ignored = n.has_attr("ignore_index") ? equal(given, n.builder().dim(n.attr("ignore_index", 0)))
                                                   : full(n.builder(), given.shape(), 0, DType::Bool);
  const Value labels = where(ignored, 0, given);
  const Value weight = n.has_input(2) ? gather(with_shape(n.input(2), {shape[1]}, "the weights"), labels, 0)
                                      : number_like(log_probabilities, 1);
  const Value loss =
      where(ignored, 0, -squeeze(take_along(log_probabilities, unsqueeze(labels, 1), 1), {1}) * weight);

  const std::string_view reduction = n.choice("reduction", {"mean", "sum", "none"});
  const auto total = [](Value x) { return reshape(reduce(flatten(x), Combine::Sum, {0}), {}); };
  if (reduction == "none") return loss;
  return reduction == "sum" ? total(loss) : total(loss) / total(where(ignored, 0, weight));
}

Value negative_log_likelihood(Node& n) {
  expect_rank_at_least(n.input(0), 2);
  return likelihood_loss(n, n.input(0));
}

Values softmax_cross_entropy(Node& n) {
  const Value log_probabilities = softmax(n.input(0), 1, true);
  return {likelihood_loss(n, log_probabilities), log_probabilities};
}

}  // namespace

Family losses() {
  return {"Losses",
          {
              {"NegativeLogLikelihoodLoss", negative_log_likelihood, Mode::Widened},
              {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, Mode::Widened},
          }};
}

}  // namespace tempra::lower
