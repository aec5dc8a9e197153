#pragma once

#include <string>
#include <unordered_map>

#include "onnx/graph.h"

namespace tempra::simplifier {

using Renaming = std::unordered_map<std::string, std::string>;

/// `hint`, with a number after it if need be, so that `taken` does not contain it.
template <class Set>
std::string unused_name(const std::string& hint, const Set& taken) {
  std::string name = hint;
  for (int number = 2; taken.contains(name); ++number) name = hint + "_" + std::to_string(number);
  return name;
}

/// Leaves each graph only the inputs that a caller must give.
void drop_initialized_inputs(onnx::Model& model);

/// Renames values wherever they stand, in subgraphs too.
void rename_values(onnx::Graph& graph, const Renaming& renaming);

/// Renames values in subgraphs until no two values of the model share a name. Afterwards scopes do not
/// matter, and a branch can be moved into the graph around it.
void make_names_unique(onnx::Graph& graph);

/// Removes the nodes and initializers that no output needs, in subgraphs too. Names must be unique.
void remove_dead(onnx::Graph& graph);

/// Removes the functions that nothing calls.
void remove_dead_functions(onnx::Model& model);

}  // namespace tempra::simplifier
