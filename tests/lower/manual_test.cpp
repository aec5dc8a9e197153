#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "lower/registry.h"

namespace tempra::lower {
namespace {

TEST(OperatorManual, IsCurrent) {
  const std::string path = "docs/operators.md", expected = operator_manual();
  if (std::getenv("TEMPRA_UPDATE_DOCS") != nullptr) std::ofstream(path) << expected;
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  EXPECT_EQ(text.str(), expected) << "Run this test from the repository's root, with TEMPRA_UPDATE_DOCS=1.";
}

}  // namespace
}  // namespace tempra::lower
