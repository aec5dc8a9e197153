#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/file.h"
#include "ir/graph.h"
#include "lower/lower.h"
#include "plan/executor.h"
#include "tempra/engine.h"

namespace tempra::engine {

/// Gives an input of the present call on the host.
using InputReader = std::function<Tensor(std::size_t position)>;

/// The model compiled under assumptions about its inputs.
struct Variant {
  std::vector<ir::Type> inputs, outputs;
  /// Inputs whose elements were taken as constants, by position.
  std::map<std::size_t, Tensor> known;
  std::unique_ptr<plan::Executable> executable;

  /// The symbols' values for inputs of these shapes, unless they break an assumption.
  std::optional<Sizes> bind(const std::vector<Shape>& shapes) const;
  bool accepts(const std::vector<Shape>& shapes, const InputReader& read) const;
  /// Absent if they depend on data, or if the shapes do not suit the model.
  std::optional<std::vector<Shape>> output_shapes(const std::vector<Shape>& shapes) const;
};

/// The compiled forms of one model. Most models have just one, which takes every size. A model gets more if a
/// call gives different lengths to axes of one name, or if it can be lowered only for particular inputs.
/// Any thread may call it.
class Variants {
 public:
  /// How many are kept beside the general one.
  static constexpr std::size_t kCapacity = 8;

  /// Compiles what can be compiled ahead. The back end outlives this.
  /// `source` owns the bytes that the weights lie in.
  Variants(onnx::Model model, const Settings& settings, plan::Backend& backend,
           std::shared_ptr<const void> source = {});

  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const std::vector<std::vector<Shape>>& tuned_shapes() const { return tuned_; }

  /// Whether each call passes one more input, as lower::Options::entropy describes.
  bool takes_entropy() const { return lowering_.entropy; }

  /// The one for nearly all calls. Null if each call needs its own.
  const std::shared_ptr<const Variant>& general() const { return general_; }
  /// One that accepts these inputs, compiled now if need be. Without `read`, null if it needs their elements.
  std::shared_ptr<const Variant> find(const std::vector<Shape>& shapes, const InputReader& read);

 private:
  std::vector<ir::Type> open_types(bool share_names) const;
  std::shared_ptr<const Variant> compile(std::vector<ir::Type> types, std::map<std::size_t, Tensor> known);
  std::shared_ptr<const Variant> compile_open(bool share_names);
  std::shared_ptr<const Variant> compile_general();
  std::shared_ptr<const Variant> compile_exact(const std::vector<Shape>& shapes, const InputReader& read);
  std::vector<Sizes> sizes_to_tune(const ir::Graph& graph, const Variant& variant) const;
  void describe_outputs();

  std::shared_ptr<const void> source_;
  onnx::Model model_;
  lower::Options lowering_;
  plan::Backend& backend_;
  bool shapes_are_given_;
  std::vector<TensorInfo> inputs_, outputs_;
  std::vector<std::vector<Shape>> tuned_;
  std::shared_ptr<const Variant> general_;

  std::mutex mutex_;
  /// The most recently used comes first.
  std::list<std::shared_ptr<const Variant>> others_;
};

}  // namespace tempra::engine
