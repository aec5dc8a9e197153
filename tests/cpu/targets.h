#pragma once

#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {

/// Each test runs once for each instruction set that the machine has.
class Targets : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Holds the graph to the reference evaluator, and returns the names of the kernels that it runs on.
  std::string check(const Recipe& recipe, int threads = 3, std::uint64_t seed = 1);
};

}  // namespace tempra::test
