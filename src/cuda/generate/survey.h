#pragma once

#include "cuda/generate/writer.h"

namespace tempra::cuda {

/// The Job::survey of a step that is about to join `work`. A long mask that heads share is worth a look at
/// which parts of it can be skipped, so this adds a job for that, unless an earlier layer has.
std::vector<plan::Access> survey_for(Work& work, const plan::Step& step, const Gpu& gpu);

/// Defines the accessors Squares and Unmasked. Without a survey they stand for Bias.
void write_survey(Writer& writer, const std::vector<plan::Access>& survey);

}  // namespace tempra::cuda
