#include "support/interpreter.h"

#include <algorithm>
#include <cstring>

#include "core/dtype.h"
#include "ir/reference.h"

namespace tempra::test {
namespace {

using plan::Access;
using plan::Buffer;

class HostQueue : public plan::Queue {
 public:
  Tensor allocate(DType type, Shape shape) override { return {type, std::move(shape)}; }
  void copy(const Tensor& from, const Tensor& to) override {
    std::memcpy(to.data(), from.data(), from.byte_size());
  }
  void synchronize() override {}
  double time(const std::function<void()>& work) override { return work(), 0; }
};

std::vector<std::int64_t> places_of(const plan::View& view) {
  std::vector<std::int64_t> places{view.offset.value()};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    const std::int64_t length = view.shape[axis].value(), stride = view.strides[axis].value();
    std::vector<std::int64_t> finer;
    for (const std::int64_t place : places) {
      for (std::int64_t i = 0; i < length; ++i) finer.push_back(place + i * stride);
    }
    places = std::move(finer);
  }
  return places;
}

Tensor apply(ir::Expr expr, int result, const std::vector<Tensor>& inputs, const Dims& shape) {
  expr.results = {result};
  Sizes none;
  return ir::evaluate(ir::Map{expr}, inputs, {{expr.result_type(), shape}}, none)[0];
}

/// One run of a schedule, which knows the elements that have been written.
class Run {
 public:
  Run(const plan::Schedule& schedule, std::span<void* const> inputs, std::span<void* const> outputs)
      : schedule_(schedule) {
    for (const Buffer& buffer : schedule.buffers) {
      const Shape shape{buffer.count.value()};
      const bool is_input = buffer.kind == Buffer::Kind::Input,
                 is_constant = buffer.kind == Buffer::Kind::Constant;
      if (is_input || buffer.kind == Buffer::Kind::Output) {
        memory_.emplace_back(buffer.dtype, shape, (is_input ? inputs : outputs)[buffer.position]);
      } else {
        memory_.push_back(is_constant ? buffer.constant : Tensor(buffer.dtype, shape));
      }
      written_.emplace_back(shape[0], is_input || is_constant);
    }
  }

  void all() {
    for (const plan::Step& step : schedule_.steps) run(step);
    for (std::size_t i = 0; i < written_.size(); ++i) {
      const bool whole = !std::ranges::contains(written_[i], false);
      ensure(whole || schedule_.buffers[i].kind != Buffer::Kind::Output, "an output is not all written");
    }
  }

 private:
  /// Copies between a dense tensor and the places of an access.
  void transfer(const Access& access, const Tensor& dense, bool storing) {
    const std::vector<std::int64_t> places = places_of(access.view);
    const Tensor& memory = memory_[access.buffer];
    ensure(std::ssize(places) == dense.size() && memory.dtype() == dense.dtype(),
           "a view does not fit its tensor");
    const std::size_t width = size_of(dense.dtype());
    auto* element = static_cast<std::byte*>(dense.data());
    for (const std::int64_t place : places) {
      if (schedule_.buffers[access.buffer].kind == Buffer::Kind::Iota && !storing) {
        std::memcpy(element, &place, width);
      } else {
        ensure(place >= 0 && place < memory.size(), "a view leaves its buffer");
        ensure(written_[access.buffer][place] != storing,
               "an element is written twice, or read before it is written");
        written_[access.buffer][place] = true;
        std::byte* stored = static_cast<std::byte*>(memory.data()) + place * width;
        std::memcpy(storing ? stored : element, storing ? element : stored, width);
      }
      element += width;
    }
  }

  Tensor load(const Access& access, const Dims& shape) {
    Tensor tensor(memory_[access.buffer].dtype(), evaluate(shape));
    transfer(access, tensor, false);
    if (tensor.dtype() == access.type.dtype) return tensor;
    ir::Expr cast;
    const int widened = cast.add({ir::Opcode::Cast, access.type.dtype, {cast.input(0, tensor.dtype())}});
    return apply(cast, widened, {tensor}, shape);
  }

  void run(const plan::Step& step) {
    if (std::ranges::all_of(step.stores, [](const Access& store) { return product(store.type.shape) == 0; }))
      return;
    std::vector<Tensor> values;
    for (const Access& operand : step.operands) values.push_back(load(operand, operand.type.shape));
    Sizes none;
    if (step.op) values = ir::evaluate(*step.op, values, step.results, none);
    const Dims& shape = step.op ? step.results[0].shape : step.stores[0].type.shape;
    for (const Access& extra : step.extras) values.push_back(load(extra, shape));
    for (std::size_t i = 0; i < step.stores.size(); ++i) {
      const std::vector<int>& results = step.epilogue.results;
      transfer(step.stores[i], results.empty() ? values[i] : apply(step.epilogue, results[i], values, shape),
               true);
    }
  }

  const plan::Schedule& schedule_;
  std::vector<Tensor> memory_;
  std::vector<std::vector<bool>> written_;
};

struct SizedSchedule : plan::Plan {
  explicit SizedSchedule(plan::Schedule sized) : schedule(std::move(sized)) {}
  void run(std::span<void* const> inputs, std::span<void* const> outputs) override {
    Run(schedule, inputs, outputs).all();
  }
  std::vector<plan::Layer> profile(std::span<void* const> inputs, std::span<void* const> outputs) override {
    run(inputs, outputs);
    std::vector<plan::Layer> layers;
    for (const plan::Step& step : schedule.steps) {
      layers.push_back({name_of(step), "reference", flops_of(step, {}), bytes_of(step, schedule, {})});
    }
    return layers;
  }

  plan::Schedule schedule;
};

struct OpenSchedule : plan::Program {
  OpenSchedule(plan::Schedule open, std::vector<Sizes>& log) : schedule(std::move(open)), plans(log) {}
  std::unique_ptr<plan::Plan> plan(const Sizes& sizes, plan::Queue& /*queue*/) const override {
    plans.push_back(sizes);
    return std::make_unique<SizedSchedule>(substitute(schedule, sizes));
  }

  plan::Schedule schedule;
  std::vector<Sizes>& plans;
};

}  // namespace

std::string Interpreter::description() const {
  constexpr const char* kNames[] = {"nothing", "rows", "everything"};
  return fmt::format("the interpreter that fuses {}", kNames[static_cast<int>(fuses_)]);
}

passes::Target Interpreter::target() const {
  if (fuses_ == Fuses::Nothing) return {};
  return {[](std::int64_t, std::int64_t, Precision) { return true; }, widens_on_load()};
}

bool Interpreter::takes(const plan::View& view) const {
  if (fuses_ != Fuses::Rows || view.is_dense()) return fuses_ == Fuses::Everything || view.is_dense();
  return view.strides.back() == 1 || view.strides.back() == 0;
}

void Interpreter::check(const plan::Step& step, const plan::Schedule& schedule) const {
  ensure(step.extras.size() + step.stores.size() <= 24, "a step has too many buffers");
  for (const Access& operand : step.operands) {
    const Buffer& buffer = schedule.buffers[operand.buffer];
    ensure(operand.view.shape == operand.type.shape, "an operand's view has another shape");
    ensure(buffer.kind == Buffer::Kind::Constant || takes(operand.view), "an operand cannot be read");
    ensure(buffer.dtype == operand.type.dtype || widens_on_load(), "an operand cannot be widened");
  }
  if (!step.op) return;
  ensure(step.epilogue.results.empty() || takes_epilogue(*step.op), "an operation takes no epilogue");
  for (const auto* accesses : {&step.extras, &step.stores}) {
    for (const Access& access : *accesses) ensure(takes(access.view), "an epilogue cannot take a view");
  }
}

std::unique_ptr<plan::Program> Interpreter::compile(plan::Schedule schedule,
                                                    const std::vector<Sizes>& tuned) {
  for (const plan::Step& step : schedule.steps) check(step, schedule);
  schedules.push_back(schedule);
  tunings.push_back(tuned);
  return std::make_unique<OpenSchedule>(std::move(schedule), plans);
}

std::unique_ptr<plan::Queue> Interpreter::make_queue() { return std::make_unique<HostQueue>(); }

}  // namespace tempra::test
