#include "cuda/generate/partners.h"

#include <algorithm>
#include <utility>

#include "cuda/generate/product.h"

namespace tempra::cuda {
namespace {

using plan::Access;
using plan::Buffer;
using plan::Step;

// The largest sum that input `number` enters, through additions whose results are used for nothing else.
int sum_around(const ir::Expr& expr, int number) {
  const auto input = std::ranges::find_if(expr.code, [&](const ir::Instruction& it) {
    return it.opcode == ir::Opcode::Input && it.args[0] == number;
  });
  for (int at = static_cast<int>(input - expr.code.begin());;) {
    int uses = static_cast<int>(std::ranges::count(expr.results, at)), user = -1;
    for (int i = at + 1; i < std::ssize(expr.code); ++i) {
      for (int k = 0; k < info(expr.code[i].opcode).arity; ++k) {
        if (expr.code[i].args[k] == at) ++uses, user = i;
      }
    }
    if (uses != 1 || user < 0 || expr.code[user].opcode != ir::Opcode::Add)
      return input == expr.code.end() ? -1 - number : at;
    at = user;
  }
}

// Whether the step's epilogue only adds its result to that of `other`, which is its extra number `extra`.
bool are_summed(const Step& step, int extra, const Step& other) {
  return sum_around(other.epilogue, 0) == other.epilogue.results[0] &&
         sum_around(step.epilogue, 0) == sum_around(step.epilogue, extra + 1);
}

bool share_rows(const Product& one, const Product& other) {
  return !one.sliding && !other.sliding && one.depth == other.depth && one.a.buffer == other.a.buffer &&
         one.a.view.merged() == other.a.view.merged();
}

// Makes `other` the partner of a job whose extra number `extra` was its result.
void absorb(Job& job, int extra, Step other) {
  Step& step = job.step;
  ir::Expr expr;
  std::vector<Access> extras;
  const auto take = [&](const Access& access) {
    extras.push_back(access);
    return expr.input(static_cast<int>(extras.size()) + (job.is_gated ? 1 : 0), access.type.dtype);
  };
  std::vector<int> ours{expr.input(0, DType::F32)},
      theirs{job.is_gated ? expr.input(1, DType::F32)
                          : expr.add({ir::Opcode::Constant, DType::F32, {}, -0.0})};
  for (const Access& access : other.extras) theirs.push_back(take(access));
  for (int i = 0; i < std::ssize(step.extras); ++i) {
    ours.push_back(i == extra ? expr.inline_call(other.epilogue, theirs)[0] : take(step.extras[i]));
  }
  expr.results = expr.inline_call(step.epilogue, ours);
  step.epilogue = std::move(expr);
  step.extras = std::move(extras);
  step.origins.insert(step.origins.begin(), other.origins.begin(), other.origins.end());
  job.partner = std::move(other);
}

}  // namespace

void join_products(Work& work) {
  std::vector<int> readers(work.buffers.size()), writer(work.buffers.size(), -1);
  for (int i = 0; i < std::ssize(work.jobs); ++i) {
    for (const Access* access : work.jobs[i].reads()) ++readers[access->buffer];
    for (const Access& access : work.jobs[i].step.stores) writer[access.buffer] = i;
  }
  const auto joinable = [&](const Job& job) {
    std::optional<Product> p = job.partner ? std::nullopt : Product::of(job.step, work.buffers);
    return p && p->batches == 1 && p->hopper_groups() && p->is_streamable(work.buffers) ? p : std::nullopt;
  };
  const auto is_whole = [&](const Access& access) {
    const Buffer& buffer = work.buffers[access.buffer];
    return buffer.kind == Buffer::Kind::Temporary && access.view.is_dense() &&
           product(access.view.shape) == buffer.count;
  };
  for (Job& job : work.jobs) {
    const std::optional<Product> ours = joinable(job);
    for (int i = 0; ours && !job.partner && i < std::ssize(job.step.extras); ++i) {
      const Access& extra = job.step.extras[i];
      if (!is_whole(extra) || readers[extra.buffer] != 1) continue;
      Job& other = work.jobs[writer[extra.buffer]];
      const std::optional<Product> theirs = joinable(other);
      if (!theirs || theirs->columns != ours->columns || theirs->precision != ours->precision ||
          other.step.stores.size() != 1 || !is_whole(other.step.stores[0]))
        continue;
      const bool summed = are_summed(job.step, i, other.step);
      job.is_gated = !summed && share_rows(*ours, *theirs);
      if (summed || job.is_gated) absorb(job, i, std::exchange(other.step, {}));
    }
  }
}

}  // namespace tempra::cuda
