#include "plan/schedule.h"

#include <algorithm>

#include "core/dtype.h"

namespace tempra::plan {
namespace {

void for_each_dim(Schedule& schedule, const std::function<void(Dim&)>& f) {
  for (Buffer& buffer : schedule.buffers) f(buffer.count);
  for (Step& step : schedule.steps) {
    if (step.op) ir::for_each_dim(*step.op, f);
    for (ir::Type& result : step.results) std::ranges::for_each(result.shape, std::ref(f));
    for (auto* accesses : {&step.operands, &step.extras, &step.stores}) {
      for (Access& access : *accesses) {
        for (Dims* dims : {&access.type.shape, &access.view.shape, &access.view.strides}) {
          std::ranges::for_each(*dims, std::ref(f));
        }
        f(access.view.offset);
      }
    }
  }
}

double count_of(const Dims& shape, const Sizes& sizes) {
  double count = 1;
  for (const Dim& length : shape) count *= static_cast<double>(length.evaluate(sizes));
  return count;
}

double operation_flops(const Step& step, const Sizes& sizes) {
  const auto operand = [&](int i) -> const Dims& { return step.operands[i].type.shape; };
  const auto length = [&](int i, int from_end) { return count_of({operand(i).end()[-from_end]}, sizes); };
  const double results = count_of(step.results[0].shape, sizes);
  const double inputs = count_of(operand(0), sizes);
  const ir::Overloaded flops{
      [&](const ir::MatMul&) { return 2 * results * length(0, 1); },
      [&](const ir::Conv&) {
        return 2 * results * count_of({operand(1).begin() + 1, operand(1).end()}, sizes);
      },
      [&](const ir::Attention&) { return 2 * (inputs + results) * length(1, 2); },
      [&](const ir::Window& window) { return results * count_of(to_dims(window.sliding.taps), sizes); },
      [&](const ir::Recurrent&) {
        double weights = 0;
        for (int i = 2; i < std::ssize(step.operands); ++i) weights += count_of(operand(i), sizes);
        return 2 * weights * length(0, 4) * length(0, 3);
      },
      [&](const ir::Resample&) {
        double taps = 1;
        for (int i = 1; i < std::ssize(step.operands); i += 2) taps *= length(i, 1);
        return 2 * results * taps;
      },
      [&](const ir::Softmax&) { return 5 * inputs; },
      [&](const ir::Normalize&) { return 5 * inputs; },
      [](const ir::Gather&) { return 0.0; },
      [&](const auto&) { return inputs; },
  };
  return std::visit(flops, *step.op);
}

/// What a broadcast repeats counts once.
double bytes_of(const Access& access, const Schedule& schedule, const Sizes& sizes) {
  const Buffer& buffer = schedule.buffers[access.buffer];
  double bytes = buffer.kind == Buffer::Kind::Iota ? 0 : static_cast<double>(size_of(buffer.dtype));
  for (std::size_t axis = 0; axis < access.view.shape.size(); ++axis) {
    const double length = count_of({access.view.shape[axis]}, sizes);
    bytes *= access.view.strides[axis].evaluate(sizes) == 0 ? std::min(length, 1.0) : length;
  }
  return bytes;
}

std::string to_string(const Access& access, const Schedule& schedule) {
  const Buffer& buffer = schedule.buffers[access.buffer];
  std::string text;
  switch (buffer.kind) {
    case Buffer::Kind::Input: text = fmt::format("in{}", buffer.position); break;
    case Buffer::Kind::Output: text = fmt::format("out{}", buffer.position); break;
    case Buffer::Kind::Constant: text = fmt::format("c{}", access.buffer); break;
    case Buffer::Kind::Temporary: text = fmt::format("t{}", access.buffer); break;
    case Buffer::Kind::Iota: text = "iota"; break;
  }
  const View& view = access.view;
  if (view.offset != 0) text += "+" + view.offset.to_string();
  if (buffer.dtype != DType::F32) text += fmt::format(":{}", name_of(buffer.dtype));
  text += "[" + tempra::to_string(view.shape);
  for (std::size_t i = 0; !view.is_dense() && i < view.strides.size(); ++i) {
    text += (i == 0 ? " by " : ",") + view.strides[i].to_string();
  }
  return text + "]";
}

std::string to_string(const std::vector<Access>& accesses, const Schedule& schedule) {
  std::string text;
  for (const Access& access : accesses) text += (text.empty() ? "" : ", ") + to_string(access, schedule);
  return text;
}

std::string_view kind_of(const Step& step) {
  if (step.op) return ir::name_of(*step.op);
  return step.epilogue.code.size() == 1 && !step.extras.empty() ? "Copy" : "Map";
}

}  // namespace

Schedule substitute(Schedule schedule, const Sizes& sizes) {
  for_each_dim(schedule, [&](Dim& dim) {
    if (!dim.is_constant()) dim = dim.substitute(sizes);
  });
  return schedule;
}

std::vector<Symbol> symbols_of(Schedule schedule) {
  std::vector<Symbol> symbols;
  for_each_dim(schedule, [&](Dim& dim) { dim.collect_symbols(symbols); });
  std::ranges::sort(symbols);
  return symbols;
}

std::string name_of(const Step& step) {
  std::string name;
  for (const std::string& origin : step.origins) name += (name.empty() ? "" : " + ") + origin;
  return name.empty() ? std::string(kind_of(step)) : name;
}

double flops_of(const Step& step, const Sizes& sizes) {
  const auto computes = [](const ir::Instruction& instruction) {
    return instruction.opcode > ir::Opcode::Bitcast;
  };
  const auto arithmetic = static_cast<double>(std::ranges::count_if(step.epilogue.code, computes));
  return (step.op ? operation_flops(step, sizes) : 0) +
         arithmetic * count_of(step.stores[0].type.shape, sizes);
}

double bytes_of(const Step& step, const Schedule& schedule, const Sizes& sizes) {
  double bytes = 0;
  for (const auto* accesses : {&step.operands, &step.extras, &step.stores}) {
    for (const Access& access : *accesses) bytes += bytes_of(access, schedule, sizes);
  }
  if (step.op && std::holds_alternative<ir::Gather>(*step.op)) {
    // Only the rows that are picked are read.
    const auto element = static_cast<double>(size_of(schedule.buffers[step.operands[0].buffer].dtype));
    const double picked = element * count_of(step.results[0].shape, sizes);
    bytes -= std::max(0.0, bytes_of(step.operands[0], schedule, sizes) - picked);
  }
  return bytes;
}

std::string to_string(const Schedule& schedule) {
  std::string text;
  for (const Step& step : schedule.steps) {
    text += fmt::format("{} = {}", to_string(step.stores, schedule), kind_of(step));
    if (step.op) text += "(" + to_string(step.operands, schedule) + ")";
    if (step.precision != Precision::FP32) text += fmt::format(" in {}", name_of(step.precision));
    if (!step.epilogue.results.empty() && !step.epilogue.is_identity())
      text += " " + step.epilogue.to_string();
    if (!step.extras.empty()) text += " of " + to_string(step.extras, schedule);
    text += step.origins.empty() ? "\n" : "  # " + name_of(step) + "\n";
  }
  return text;
}

}  // namespace tempra::plan
