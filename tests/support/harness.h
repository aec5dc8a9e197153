#pragma once

#include <gtest/gtest.h>

#include <string>

#include "plan/backend.h"
#include "support/case.h"

// A test only builds a graph. These functions run it, and hold the results to the reference evaluator's.
namespace tempra::test {

/// Runs the graph on a back end, at each of its sizes. It runs twice at each, the second time at addresses
/// that are aligned only to an element. Outputs are poisoned first, and so is the memory around every tensor.
::testing::AssertionResult agrees(plan::Backend& backend, const Recipe& recipe, std::uint64_t seed = 1);

/// Whether running the graph throws an Error that mentions `words`, and the queue still works afterwards.
::testing::AssertionResult refuses(plan::Backend& backend, const Recipe& recipe, const std::string& words);

/// Empty if the outputs agree, as closely as the types and precisions in `graph` allow.
std::string differences(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                        const ir::Graph& graph, std::optional<double> scale = {});

}  // namespace tempra::test
