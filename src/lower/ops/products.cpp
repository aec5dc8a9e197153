#include "lower/einsum.h"
#include "lower/registry.h"
#include "lower/support.h"

namespace tempra::lower {
namespace {

Value swapped(Value x, bool swap) {
  return swap && x.rank() > 1 ? move_axis(x, x.rank() - 1, x.rank() - 2) : x;
}

Value scaled(Value x, float factor) {
  if (factor == 1) return x;
  return is_float(x.dtype()) ? x * factor : cast(cast(x, DType::F64) * factor, x.dtype());
}

Value gemm(Node& n) {
  const Value a = swapped(n.input(0), n.flag("transA")), b = swapped(n.input(1, 2), n.flag("transB"));
  Value y = scaled(widened(numpy_matmul(a, b)), n.attr("alpha", 1.0F));
  const float beta = n.attr("beta", 1.0F);
  if (n.has_input(2) && beta != 0) y = y + broadcast_to(scaled(widened(n.input(2)), beta), y.shape());
  return narrow(y, a.dtype());
}

Value grouped_matmul(Node& n) {
  const Value x = n.input(0, 2), weights = swapped(n.input(1, 3), n.flag("transB"));
  const Dim rows = x.dim(0), groups = weights.dim(0), width = weights.dim(2), picks = n.input(2, 2).dim(1);
  const Value chosen = with_shape(as_indices(n.input(2)), {rows, picks}, "group_indices");
  Value y;
  // A few rows fetch their own weights. Many are multiplied by every group's, which takes less memory.
  if ((groups - rows * picks).lower_bound() > 0) {
    y = reshape(matmul(reshape(x, {rows, 1, 1, x.dim(1)}), gather(weights, chosen, 0)), {rows, picks, width});
  } else {
    const Value positions = flat_position({chosen, counting(n.builder(), rows, 0, 2)}, {groups, rows});
    y = gather(reshape(matmul(x, weights), {groups * rows, width}), positions, 0);
  }
  return n.has_input(3) ? y + gather(with_shape(n.input(3), {groups, width}, "bias"), chosen, 0) : y;
}

/// Gaussian elimination with partial pivoting, on all matrices at once.
Value determinant(Node& n) {
  const Value x = n.input(0);
  expect_rank_at_least(x, 2);
  constexpr std::int64_t kLargest = 512;
  const std::int64_t order = n.fixed(x.dim(-1));
  if (order > kLargest) unsupported("the matrix has {} rows, and the limit is {}", order, kLargest);
  const Dims batch = part(x.shape(), 0, x.rank() - 2);
  Value rest =
      reshape(with_shape(x, joined({batch, {order, order}}), "the input"), {product(batch), order, order});
  Value result = full(n.builder(), {product(batch), 1, 1}, 1, x.dtype());
  for (std::int64_t size = order; size > 0; --size) {
    const Value best = arg_reduce(abs(slice(rest, 2, 0, 1)), 1, true);
    const Value is_best = equal(counting(n.builder(), size, 1, 3), best);
    const Value row = reduce(where(is_best, rest, 0), Combine::Sum, {1}), pivot = slice(row, 2, 0, 1);
    const Value others = slice(where(is_best, slice(rest, 1, 0, 1), rest), 1, 1, size - 1);
    result = result * where(equal(best, 0), pivot, -pivot);
    rest = slice(others - slice(others, 2, 0, 1) / where(equal(pivot, 0), 1, pivot) * row, 2, 1, size - 1);
  }
  return reshape(result, batch);
}

}  // namespace

Family products() {
  return {"Matrix products",
          {
              {"Det", determinant, Mode::Widened, "up to 512 rows."},
              {"Einsum", [](Node& n) { return einsum(n.attr<std::string>("equation"), n.inputs()); }},
              {"Gemm", gemm},
              {"GroupedMatMul", grouped_matmul},
              {"MatMul", [](Node& n) { return numpy_matmul(n.input(0), n.input(1)); }},
          }};
}

}  // namespace tempra::lower
