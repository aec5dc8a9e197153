#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "plan/view.h"

// Fusion: a straight-line graph becomes steps that read and write buffers through views.
namespace tempra::plan {

struct Buffer {
  enum class Kind : std::uint8_t {
    Input,
    Output,
    Constant,
    Temporary,
    Iota,  ///< has no memory: the I64 element at any place, even a negative one, is that place
  };
  Kind kind = Kind::Temporary;
  DType dtype = DType::F32;
  Dim count;
  /// Which of the graph's inputs or outputs it is.
  int position = 0;
  Tensor constant;
};

/// A tensor that a step reads or writes. Its elements, in row-major order, are those of `view` in row-major
/// order. The view has the tensor's own shape whenever strides can express that.
struct Access {
  /// Its dtype is the buffer's, except that F32 may be kept in an F16 or BF16 buffer where Abilities allow.
  ir::Type type;
  int buffer = 0;
  View view;
};

/// One kernel's work: an operation, element-wise code on its result, or both.
struct Step {
  /// Never a source, a Map, movement or a decision of the host.
  std::optional<ir::Op> op;
  /// Each view has its operand's own shape.
  std::vector<Access> operands;
  std::vector<ir::Type> results;

  /// Its inputs are the operation's result, if there is an operation, and then `extras`. Result i goes to
  /// `stores[i]`. All of these have equally many elements, and are matched in row-major order. Where an
  /// operation takes no epilogue this is empty, and `stores[i]` is its result i, dense.
  ir::Expr epilogue;
  std::vector<Access> extras;
  std::vector<Access> stores;

  Precision precision = Precision::FP32;
  /// The ONNX nodes that it covers.
  std::vector<std::string> origins;
};

/// Steps in an order that they can run in. Several may write parts of one buffer, but no element is written
/// twice, and every element of each output is written. A step whose stores have no elements is to be skipped.
struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
};

/// What a back end's kernels can fuse. A step without an operation takes any views.
class Abilities {
 public:
  virtual ~Abilities() = default;
  /// Whether operand number `operand` may be read through `view`. Dense views and views of constants always
  /// may.
  virtual bool reads(const ir::Op& op, int operand, const View& view) const = 0;
  /// Whether an operation with one result takes an epilogue.
  virtual bool takes_epilogue(const ir::Op& op) const = 0;
  /// Whether that epilogue may read an extra, or store, through `view`. Dense views always may.
  virtual bool epilogue_takes(const ir::Op& op, const ir::Type& result, const View& view) const = 0;
  /// Whether F32 may be read straight from an F16 or BF16 buffer, which saves the Cast its step.
  virtual bool widens_on_load() const = 0;
};

/// Fuses an optimised graph that has no If, Loop, ReadSizes or Call. Requirements are the executor's, and
/// are dropped.
Schedule make_schedule(const ir::Graph& graph, const Abilities& abilities);

/// The schedule with the symbols that have a value replaced.
Schedule substitute(Schedule schedule, const Sizes& sizes);

/// The symbols that it mentions, ascending.
std::vector<Symbol> symbols_of(Schedule schedule);

/// "conv1 + relu1".
std::string name_of(const Step& step);
/// The arithmetic that a step must do, and the fewest bytes that it must move.
double flops_of(const Step& step, const Sizes& sizes);
double bytes_of(const Step& step, const Schedule& schedule, const Sizes& sizes);
/// One line a step.
std::string to_string(const Schedule& schedule);

}  // namespace tempra::plan
