#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "plan/backend.h"
#include "plan/plugin_call.h"

// What an Executable holds, and an Executor runs.
namespace tempra::plan {

/// One length of one of several tensors that gives a symbol its value.
struct Binding {
  Symbol symbol;
  int tensor, axis;
};

/// A straight run of kernels.
struct Kernels {
  /// Counts all such runs in the executable.
  int number = 0;
  /// Null where there are only requirements.
  std::unique_ptr<Program> program;
  std::vector<Symbol> program_symbols;
  /// All that the program, the requirements and the results mention.
  std::vector<Symbol> symbols;
  std::vector<ir::Node> requirements;
};

struct Block;

struct Branch {
  std::unique_ptr<Block> then_block, else_block;
};

struct Repeat {
  std::unique_ptr<Block> body;
  int carried = 0;
  /// The body always goes on, and has no output that says so.
  bool endless = false;
};

struct Stage {
  std::variant<Kernels, ir::ReadSizes, Branch, Repeat, PluginCall> work;
  /// Slots of the block. An input is -1 if `known` or the plugin's call has its value.
  std::vector<int> inputs, outputs;
  Dims known;
  std::vector<ir::Type> results;
  std::vector<Binding> bindings;
  /// The slots that no later stage needs.
  std::vector<int> released;
  std::string origin;
};

/// A graph, a branch or a body. Tensors pass between its stages in slots, of which the first hold its inputs.
struct Block {
  int slots = 0;
  std::vector<Binding> bindings;
  std::vector<Stage> stages;
  std::vector<int> outputs;
};

}  // namespace tempra::plan
