#pragma once

#include "support/harness.h"
#include "support/layers.h"

namespace tempra::test {

/// Each test runs on every back end. With TEMPRA_COMPILE_FOR=90, or another architecture, the CUDA ones need
/// no GPU and only compile their kernels.
class Backends : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  void check(const Recipe& recipe, std::uint64_t seed = 1);
  /// In each precision that the back end tells apart.
  void check_precisions(const Recipe& recipe);
  void check_refused(const Recipe& recipe, const std::string& words);

 private:
  std::unique_ptr<plan::Backend> backend_;
  bool only_compiles_ = false;
};

extern const std::vector<DType> kFloats, kIntegers, kNumbers;

}  // namespace tempra::test
