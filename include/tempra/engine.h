#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tempra/error.h"
#include "tempra/layer.h"
#include "tempra/options.h"
#include "tempra/tensor.h"

namespace tempra {

/// "0.1.0".
std::string_view version();

/// A model compiled for one device. It never changes, threads may share it, and copies are cheap.
class Engine {
 public:
  struct State;
  explicit Engine(std::shared_ptr<State> state);

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// Throws unless `names` are those of the inputs, in any order.
  void check_input_names(const std::vector<std::string>& names) const;
  /// The outputs' shapes for inputs of these shapes, unless they depend on the inputs' values.
  std::optional<std::vector<Shape>> output_shapes(const std::vector<Shape>& inputs) const;
  /// The sizes that it was tuned for, each with a shape for every input.
  const std::vector<std::vector<Shape>>& tuned_shapes() const;
  /// The build option of that name.
  const std::vector<ShapeRanges>& ranges() const;

  Device device() const;
  /// "NVIDIA H100 80GB HBM3 (sm_90)", or "CPU (AVX2, 2 threads)".
  const std::string& device_name() const;
  Precision precision() const;
  /// A sentence for each way in which the engine is not what its user may expect, such as fp16 on a CPU.
  const std::vector<std::string>& notes() const;

  /// If this fails, a file already at `path` stays whole.
  void save(const std::filesystem::path& path) const;
  /// The bytes that `save` writes.
  std::vector<std::byte> serialize() const;

 private:
  friend class Context;
  std::shared_ptr<State> state_;
};

/// Compiles an ONNX model, from a file or from memory.
Engine build(const std::filesystem::path& model, const BuildOptions& options = {});
Engine build(std::span<const std::byte> model, const BuildOptions& options = {});

/// Opens a saved engine. It holds GPU code, so trust it as you would a program.
Engine load(const std::filesystem::path& engine, const LoadOptions& options = {});
Engine load(std::span<const std::byte> engine, const LoadOptions& options = {});

/// Runs an engine, and holds the stream and the working memory for that. Use one for each thread or stream.
class Context {
 public:
  explicit Context(const Engine& engine);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Tensors are in the model's order, and each is on the host or on the engine's GPU. The results are
  /// written into `outputs` if those are given. Otherwise they are new tensors: on the GPU if any input is,
  /// and else on the host. Results on the host are complete. Those on the GPU may still be on their way on
  /// the stream, and until then GPU inputs must stay as they are.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs = {});
  /// The same, by name.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs);

  /// The tensor itself if it is there already, and otherwise a copy.
  Tensor to_device(const Tensor& tensor);
  Tensor to_host(const Tensor& tensor);
  /// Copies between tensors of one type and shape, in order with the runs.
  void copy(const Tensor& from, const Tensor& to);

  /// Puts later work on the caller's CUstream, in place of the context's own. Null is CUDA's default stream.
  void set_stream(void* stream);
  /// Makes later work wait for what is now on the caller's CUstream.
  void wait_for(void* stream);
  /// Waits for all work, and throws what went wrong in it.
  void synchronize();

  /// The device's time for the runs that `work` makes on this context, in milliseconds.
  double time(const std::function<void()>& work);
  /// While a profiler is set, each run times its kernels one by one and reports them in order.
  void set_profiler(std::function<void(const Layer&)> profiler);
  /// `check` is called now and then while a run loops or compiles, and may throw to stop the run.
  void set_interrupt_check(std::function<void()> check);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tempra
