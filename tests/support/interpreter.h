#pragma once

#include "plan/backend.h"

namespace tempra::test {

/// A back end that runs schedules step by step on the reference evaluator. It throws if one breaks a promise
/// of plan/schedule.h or asks for more than the back end said it could do.
class Interpreter : public plan::Backend, public plan::Abilities {
 public:
  enum class Fuses : std::uint8_t {
    Nothing,
    /// Takes epilogues, and views whose last axis is dense or repeated.
    Rows,
    Everything,
  };
  explicit Interpreter(Fuses fuses = Fuses::Everything) : fuses_(fuses) {}

  Device device() const override { return {}; }
  std::string description() const override;
  passes::Target target() const override;
  const Abilities& abilities() const override { return *this; }
  std::unique_ptr<plan::Program> compile(plan::Schedule schedule, const std::vector<Sizes>& tuned) override;
  std::unique_ptr<plan::Queue> make_queue() override;

  bool reads(const ir::Op& /*op*/, int /*operand*/, const plan::View& view) const override {
    return takes(view);
  }
  bool takes_epilogue(const ir::Op& /*op*/) const override { return fuses_ != Fuses::Nothing; }
  bool epilogue_takes(const ir::Op& /*op*/, const ir::Type& /*result*/,
                      const plan::View& view) const override {
    return takes(view);
  }
  bool widens_on_load() const override { return fuses_ == Fuses::Everything; }

  /// All that it was asked for, in order.
  std::vector<plan::Schedule> schedules;
  std::vector<std::vector<Sizes>> tunings;
  std::vector<Sizes> plans;

 private:
  bool takes(const plan::View& view) const;
  void check(const plan::Step& step, const plan::Schedule& schedule) const;

  Fuses fuses_;
};

}  // namespace tempra::test
