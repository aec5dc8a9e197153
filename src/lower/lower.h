#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/builder.h"
#include "onnx/graph.h"
#include "tempra/error.h"

namespace tempra::lower {

/// The model can be lowered only once more is known about its inputs: all their lengths, and the elements of
/// those that are named here (the axes of a reduction, say). The engine then lowers it for each call.
class NeedsInputs : public UnsupportedError {
 public:
  NeedsInputs(const std::string& message, std::vector<std::string> inputs)
      : UnsupportedError(message), inputs_(std::move(inputs)) {}
  const std::vector<std::string>& inputs() const { return inputs_; }

 private:
  std::vector<std::string> inputs_;
};

struct Options {
  /// One for each of onnx::required_inputs. Open lengths are bare symbols, numbered from 0 up.
  std::vector<ir::Type> inputs;
  /// Inputs whose elements are taken as constants. They stay inputs of the graph.
  std::map<std::string, Tensor> known;
  Precision precision = Precision::FP32;
  /// Nodes that stay in fp32 whatever `precision` says.
  std::vector<std::string> fp32_layers;
  /// Adds a last input, which a model that draws random numbers needs. It is an I64 vector of the call's
  /// number and of random bits.
  bool entropy = false;
};

/// The model as primitives, with its inputs and outputs in order. Errors name the node.
ir::Graph lower_model(const onnx::Model& model, const Options& options);

/// One sentence for each node that Tempra cannot run, in subgraphs and functions too.
std::vector<std::string> unsupported_nodes(const onnx::Model& model);

bool draws_random_numbers(const onnx::Model& model);

/// The names of one ONNX graph while its nodes are lowered one by one. The simplifier uses it to learn shapes
/// and constants.
class Scope {
 public:
  /// Names that this scope lacks are looked up in `parent`.
  Scope(ir::Builder& builder, const onnx::Model& model, const Scope* parent = nullptr);
  ~Scope();

  void define(const std::string& name, ir::Value value);
  /// Absent if the name is unknown, or is not a tensor.
  std::optional<ir::Value> find(const std::string& name) const;
  /// Lowers a node and defines its outputs. Errors name the node.
  void lower(const onnx::Node& node);

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace tempra::lower
