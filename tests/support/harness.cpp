#include "support/harness.h"

#include <algorithm>
#include <cstring>

#include "core/dtype.h"
#include "ir/reference.h"
#include "plan/executor.h"

namespace tempra::test {
namespace {

/// Notes what a back end is given, for the message of a failure.
class Witness : public plan::Backend {
 public:
  explicit Witness(plan::Backend& inner) : inner_(inner) {}
  Device device() const override { return inner_.device(); }
  std::string description() const override { return inner_.description(); }
  passes::Target target() const override { return inner_.target(); }
  const plan::Abilities& abilities() const override { return inner_.abilities(); }
  std::unique_ptr<plan::Queue> make_queue() override { return inner_.make_queue(); }
  std::unique_ptr<plan::Program> compile(plan::Schedule schedule, const std::vector<Sizes>& tuned) override {
    schedules += to_string(schedule);
    return inner_.compile(std::move(schedule), tuned);
  }

  std::string schedules;

 private:
  plan::Backend& inner_;
};

/// A device tensor in the middle of poisoned memory.
class Guarded {
 public:
  Guarded(plan::Queue& queue, const Tensor& host, bool is_input, bool aligned)
      : queue_(queue),
        start_(kGuard + (aligned ? 0 : size_of(host.dtype()))),
        poison_(is_input ? kNan : kHuge),
        image_(DType::U8, {static_cast<std::int64_t>(start_ + host.byte_size() + kGuard)}),
        memory_(queue.allocate(DType::U8, image_.shape())),
        tensor_(host.dtype(), host.shape(), bytes(memory_) + start_, memory_.device()) {
    std::memset(image_.data(), poison_, image_.byte_size());
    if (is_input) std::memcpy(bytes(image_) + start_, host.data(), host.byte_size());
    queue.copy(image_, memory_);
  }

  const Tensor& tensor() const { return tensor_; }

  Tensor read() const {
    queue_.copy(memory_, image_);
    const std::uint8_t *first = bytes(image_), *end = first + start_ + tensor_.byte_size();
    if (std::count(first, first + start_, poison_) + std::count(end, end + kGuard, poison_) !=
        start_ + kGuard) {
      fail("memory next to an output was written");
    }
    return {tensor_.dtype(), tensor_.shape(), bytes(image_) + start_, {}, image_.owner()};
  }

 private:
  static constexpr std::size_t kGuard = 512;
  static constexpr std::uint8_t kNan = 0xFF, kHuge = 0xEE;
  static std::uint8_t* bytes(const Tensor& tensor) { return static_cast<std::uint8_t*>(tensor.data()); }

  plan::Queue& queue_;
  std::size_t start_;
  std::uint8_t poison_;
  Tensor image_, memory_, tensor_;
};

std::vector<Tensor> run_guarded(plan::Executor& executor, plan::Queue& queue,
                                const std::vector<Tensor>& inputs, const std::vector<Tensor>& like_outputs,
                                bool aligned) {
  std::vector<Guarded> in, out;
  std::vector<Tensor> arguments, results;
  for (const Tensor& input : inputs)
    arguments.push_back(in.emplace_back(queue, input, true, aligned).tensor());
  for (const Tensor& like : like_outputs)
    results.push_back(out.emplace_back(queue, like, false, aligned).tensor());
  executor.run(arguments, results);
  queue.synchronize();
  for (std::size_t i = 0; i < out.size(); ++i) results[i] = out[i].read();
  return results;
}

std::string shapes_of(const std::vector<Tensor>& tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) text += (text.empty() ? "" : ", ") + to_string(tensor.shape());
  return text;
}

}  // namespace

::testing::AssertionResult agrees(plan::Backend& backend, const Recipe& recipe, std::uint64_t seed) {
  Case c(seed);
  const ir::Graph graph = c.builder.finish(recipe(c));
  Witness witness(backend);
  std::string stage = "while compiling";
  try {
    ir::verify(graph);
    const plan::Executable executable(graph, witness, {});
    const std::unique_ptr<plan::Queue> queue = backend.make_queue();
    plan::Executor executor(executable, *queue);
    for (std::size_t run = 0; run < c.runs(); ++run) {
      const std::vector<Tensor> inputs = c.inputs_for(run);
      stage = "in the reference evaluator";
      const std::vector<Tensor> expected = ir::evaluate(graph, inputs);
      for (const bool aligned : {true, false}) {
        stage = fmt::format("on {} inputs {}", aligned ? "aligned" : "unaligned", shapes_of(inputs));
        const std::vector<Tensor> actual = run_guarded(executor, *queue, inputs, expected, aligned);
        if (const std::string wrong = differences(actual, expected, graph, c.scale); !wrong.empty())
          fail("{}", wrong);
      }
    }
  } catch (const Error& error) {
    return ::testing::AssertionFailure()
           << fmt::format("{}, seed {}, {}:\n{}\n{}", backend.description(), seed, stage, error.what(),
                          witness.schedules.empty() ? to_string(graph) : witness.schedules);
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult refuses(plan::Backend& backend, const Recipe& recipe, const std::string& words) {
  Case c;
  const ir::Graph graph = c.builder.finish(recipe(c));
  const plan::Executable executable(graph, backend, {});
  const std::unique_ptr<plan::Queue> queue = backend.make_queue();
  plan::Executor executor(executable, *queue);
  try {
    run_guarded(executor, *queue, c.inputs_for(0), {}, true);
  } catch (const Error& error) {
    queue->synchronize();
    if (std::string_view(error.what()).find(words) != std::string_view::npos)
      return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "\"" << error.what() << "\" does not mention \"" << words << "\"";
  }
  return ::testing::AssertionFailure() << "nothing was thrown by\n" << to_string(graph);
}

}  // namespace tempra::test
