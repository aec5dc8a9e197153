#pragma once

#include <optional>
#include <vector>

#include "plan/fusion/formula.h"

namespace tempra::plan {

/// A schedule while it is made. Its steps stay open: element-wise code and stores can join one at any time.
/// Every value that a step computes gets a dense buffer, and those that nothing reads are dropped at the end.
class Draft {
 public:
  explicit Draft(const Abilities& abilities) : abilities_(abilities) {}

  const std::vector<Buffer>& buffers() const { return schedule_.buffers; }
  int add_buffer(Buffer buffer);
  /// A dense temporary that nothing writes yet.
  Place add_temporary(const ir::Type& type);
  /// Notes that what is in a buffer has several users.
  void share(int buffer) { contents_[buffer].shared = true; }
  /// Whether `place` is all of its buffer, in some order.
  bool is_whole(const Place& place) const;
  /// Whether `place` is a value of its writer's epilogue, in some order.
  bool is_computed(const Place& place) const;
  /// Notes that a requirement makes `count` the number of elements at `place`.
  void recount(const Place& place, const Dim& count);
  /// Makes a temporary an output, if `place` is all of it in order.
  bool rename_as_output(const Place& place, int position);

  /// Adds the step of a node's operation, and returns where its results are.
  std::vector<Place> add_operation(const ir::Node& node, std::vector<Access> operands,
                                   std::vector<ir::Type> results);
  /// Computes a formula in a step of its own.
  Place add_elementwise(const Formula& formula);
  Place add_copy(const ir::Type& type, const Place& from, const std::string& origin);
  /// Computes a formula in the last of the steps that feed it, if that step can.
  std::optional<Place> fuse(const Formula& formula);
  /// Writes the tensor at `from` to `to` as well: from the step that computes it, or else in a copy.
  void store(const ir::Type& type, const Place& from, const Place& to, const std::string& origin);

  Schedule finish() &&;

 private:
  struct Progress {
    /// That of the elements which the epilogue works on.
    Dims shape;
    /// How many operations lead up to it, itself included.
    int depth = 0;
    /// No fewer than its extras and the stores that will stay.
    std::size_t buffers = 0;
  };
  struct Contents {
    /// The step that finishes it, if any does.
    int writer = -1;
    /// The instruction of that step's epilogue, if the buffer is its dense result.
    int instruction = -1;
    bool shared = false;
    /// The forms that its count is known by.
    Dims counts;
  };

  bool comes_after(int step, int other) const;
  int last_writer(const std::vector<Place>& places) const;
  int add_step(Step step, Progress progress);

  /// `place`, which is matched with the computed value `along`, as an access of that value's step.
  std::optional<Access> access_for(const Place& place, const Place& along) const;
  int add_extra(int step, Access extra);
  void add_store(int step, int instruction, Access store);
  /// Gives an instruction of a step its buffer.
  Place add_value(int step, int instruction);

  const Abilities& abilities_;
  Schedule schedule_;
  std::vector<Progress> progress_;
  std::vector<Contents> contents_;
};

}  // namespace tempra::plan
