#include <algorithm>
#include <list>
#include <random>

#include "core/dtype.h"
#include "core/interrupt.h"
#include "core/trace.h"
#include "engine/device.h"
#include "engine/signature.h"
#include "engine/state.h"
#include "plan/layers.h"

namespace tempra {
namespace {

bool is_on_gpu(const Tensor& tensor) { return !tensor.device().is_cpu(); }

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<std::uintptr_t>(tensor.data()); };
  return a.device() == b.device() &&
         std::max(start(a), start(b)) < std::min(start(a) + a.byte_size(), start(b) + b.byte_size());
}

// A variant, running on one context's queue.
struct Session {
  Session(std::shared_ptr<const engine::Variant> compiled, plan::Queue& queue)
      : variant(std::move(compiled)), executor(*variant->executable, queue) {}

  std::shared_ptr<const engine::Variant> variant;
  plan::Executor executor;
};

}  // namespace

struct Context::State {
  explicit State(std::shared_ptr<Engine::State> shared)
      : engine(std::move(shared)),
        variants(*engine->variants),
        device(engine->backend->device()),
        queue(engine->backend->make_queue()),
        shapes(variants.inputs().size()),
        staged_inputs(variants.inputs().size() + 1),
        staged_outputs(variants.outputs().size()) {}

  void check_place(const Tensor& tensor, std::string_view role, const std::string& name) const {
    if (is_on_gpu(tensor) && tensor.device() != device) {
      fail("{} \"{}\" is on {}, but the engine runs on {}", role, name, engine::device_text(tensor.device()),
           engine::device_text(device));
    }
    if (tensor.data() == nullptr && tensor.size() > 0) fail("{} \"{}\" has no memory", role, name);
  }

  void check_inputs(const std::vector<Tensor>& inputs) const {
    engine::check_count(variants.inputs(), inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      engine::check_input(variants.inputs()[i], inputs[i]);
      check_place(inputs[i], "input", variants.inputs()[i].name);
    }
  }

  void check_outputs(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) const {
    if (!outputs.empty() && outputs.size() != variants.outputs().size()) {
      fail("got {} tensors for the model's {} outputs", outputs.size(), variants.outputs().size());
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = variants.outputs()[i].name;
      check_place(outputs[i], "output", name);
      const auto clashes = [&](const Tensor& other) { return overlap(outputs[i], other); };
      if (std::any_of(inputs.begin(), inputs.end(), clashes) ||
          std::any_of(outputs.begin(), outputs.begin() + i, clashes)) {
        fail("output \"{}\" shares memory with another tensor of the call. Give it its own.", name);
      }
    }
  }

  Tensor to_host(const Tensor& tensor) {
    if (!is_on_gpu(tensor)) return tensor;
    Tensor copy(tensor.dtype(), tensor.shape());
    queue->copy(tensor, copy);
    return copy;
  }

  Session& session_for(const std::vector<Tensor>& inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) shapes[i] = inputs[i].shape();
    const auto variant = variants.find(shapes, [&](std::size_t i) { return to_host(inputs[i]); });
    const auto found = std::find_if(sessions.begin(), sessions.end(),
                                    [&](const Session& session) { return session.variant == variant; });
    if (found != sessions.end()) {
      sessions.splice(sessions.begin(), sessions, found);
    } else {
      if (sessions.size() > engine::Variants::kCapacity) {
        queue->synchronize();
        sessions.pop_back();
      }
      sessions.emplace_front(variant, *queue);
    }
    return sessions.front();
  }

  std::vector<Tensor> execute(Session& session, const std::vector<Tensor>& inputs,
                              const std::vector<Tensor>& outputs) {
    if (!profiler) return session.executor.run(inputs, outputs);
    std::vector<plan::Layer> layers;
    std::vector<Tensor> results = session.executor.run(inputs, outputs, &layers);
    std::map<std::string, std::string> names;
    for (std::size_t i = 0; i < variants.inputs().size(); ++i)
      names[plan::input_name(i)] = variants.inputs()[i].name;
    for (std::size_t i = 0; i < results.size(); ++i) names[plan::output_name(i)] = variants.outputs()[i].name;
    plan::rename_tensors(layers, names);
    for (const Layer& layer : layers) profiler(layer);
    return results;
  }

  // GPU memory that stands in for a host tensor. It stays from call to call, as a CUDA graph likes it to.
  const Tensor& stage(Tensor& slot, DType type, const Shape& shape) {
    if (slot.device() != device || slot.dtype() != type || slot.shape() != shape) {
      slot = {};
      slot = queue->allocate(type, shape);
    }
    return slot;
  }

  std::vector<Tensor> upload(std::vector<Tensor> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_on_gpu(inputs[i])) continue;
      queue->copy(inputs[i], stage(staged_inputs[i], inputs[i].dtype(), inputs[i].shape()));
      inputs[i] = staged_inputs[i];
    }
    return inputs;
  }

  std::vector<Tensor> run_on_gpu_into(Session& session, const std::vector<Tensor>& inputs,
                                      const std::vector<Tensor>& outputs) {
    std::vector<Tensor> targets = outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_on_gpu(outputs[i]))
        targets[i] = stage(staged_outputs[i], outputs[i].dtype(), outputs[i].shape());
    }
    execute(session, upload(inputs), targets);
    if (std::all_of(outputs.begin(), outputs.end(), is_on_gpu)) return outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!is_on_gpu(outputs[i])) queue->copy(targets[i], outputs[i]);
    }
    queue->synchronize();
    return outputs;
  }

  std::vector<Tensor> run_on_gpu(Session& session, const std::vector<Tensor>& inputs) {
    if (std::any_of(inputs.begin(), inputs.end(), is_on_gpu)) return execute(session, upload(inputs), {});
    std::vector<Tensor> results;
    if (const auto known = session.variant->output_shapes(shapes)) {
      for (std::size_t i = 0; i < known->size(); ++i) {
        results.emplace_back(session.variant->outputs[i].dtype, (*known)[i]);
      }
      return run_on_gpu_into(session, inputs, results);
    }
    for (const Tensor& result : execute(session, upload(inputs), {})) results.push_back(to_host(result));
    queue->synchronize();
    return results;
  }

  std::vector<Tensor> run(Session& session, const std::vector<Tensor>& inputs,
                          const std::vector<Tensor>& outputs) {
    if (!device.is_cpu())
      return outputs.empty() ? run_on_gpu(session, inputs) : run_on_gpu_into(session, inputs, outputs);
    std::vector<Tensor> results = execute(session, inputs, outputs);
    queue->synchronize();
    return results;
  }

  std::vector<Tensor> with_entropy(std::vector<Tensor> inputs) {
    std::random_device source;
    ++entropy.values<std::int64_t>()[0];
    entropy.values<std::int64_t>()[1] = std::uniform_int_distribution<std::int64_t>()(source);
    inputs.push_back(entropy);
    return inputs;
  }

  std::shared_ptr<Engine::State> engine;
  engine::Variants& variants;
  Device device;
  std::unique_ptr<plan::Queue> queue;
  /// The most recently used comes first.
  std::list<Session> sessions;
  /// Those of the present call's inputs.
  std::vector<Shape> shapes;
  std::vector<Tensor> staged_inputs, staged_outputs;
  /// The number of calls so far, and random bits, for a model that draws random numbers.
  Tensor entropy = Tensor::from<std::int64_t>({0, 0}, {2});
  std::function<void(const Layer&)> profiler;
  std::function<void()> interrupt_check;
};

Context::Context(const Engine& engine) : state_(std::make_unique<State>(engine.state_)) {}
Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

std::vector<Tensor> Context::run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs) {
  const TraceRange range("run");
  state_->check_inputs(inputs);
  state_->check_outputs(inputs, outputs);
  return interruptible(state_->interrupt_check, [&] {
    Session& session = state_->session_for(inputs);
    if (state_->variants.takes_entropy()) return state_->run(session, state_->with_entropy(inputs), outputs);
    return state_->run(session, inputs, outputs);
  });
}

std::map<std::string, Tensor> Context::run(const std::map<std::string, Tensor>& inputs) {
  const engine::Variants& variants = state_->variants;
  std::vector<std::string> names;
  std::vector<Tensor> ordered(variants.inputs().size());
  for (const auto& [name, tensor] : inputs) {
    names.push_back(name);
    ordered[engine::find_input(variants.inputs(), name)] = tensor;
  }
  engine::check_names(variants.inputs(), names);
  const std::vector<Tensor> results = run(ordered);
  std::map<std::string, Tensor> named;
  for (std::size_t i = 0; i < results.size(); ++i) named[variants.outputs()[i].name] = results[i];
  return named;
}

Tensor Context::to_device(const Tensor& tensor) {
  if (tensor.device() == state_->device) return tensor;
  Tensor result = state_->queue->allocate(tensor.dtype(), tensor.shape());
  copy(tensor, result);
  return result;
}

Tensor Context::to_host(const Tensor& tensor) {
  state_->check_place(tensor, "argument", "tensor");
  return state_->to_host(tensor);
}

void Context::copy(const Tensor& from, const Tensor& to) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
    fail("cannot copy {} {} into {} {}", name_of(from.dtype()), to_string(from.shape()), name_of(to.dtype()),
         to_string(to.shape()));
  }
  state_->check_place(from, "argument", "from");
  state_->check_place(to, "argument", "to");
  state_->queue->copy(from, to);
}

void Context::set_stream(void* stream) { state_->queue->set_stream(stream); }
void Context::wait_for(void* stream) { state_->queue->wait_for(stream); }
void Context::synchronize() { state_->queue->synchronize(); }
double Context::time(const std::function<void()>& work) { return state_->queue->time(work); }
void Context::set_profiler(std::function<void(const Layer&)> profiler) {
  state_->profiler = std::move(profiler);
}
void Context::set_interrupt_check(std::function<void()> check) { state_->interrupt_check = std::move(check); }

}  // namespace tempra
