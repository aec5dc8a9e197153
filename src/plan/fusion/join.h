#pragma once

#include "plan/schedule.h"

namespace tempra::plan {

/// Whether a step's element-wise code may read an extra, or store, through `view`.
bool takes_view(const Step& step, const View& view, const Abilities& abilities);

/// Makes `extra` an input of a step's element-wise code, unless it is one. Returns its instruction.
int load(Step& step, Access extra);

/// Lets element-wise steps ride along with nearby steps of their shape that they do not depend on: those that
/// write another part of the same concatenation, or that are too small to fill a device.
void join_independent_steps(Schedule& schedule, const Abilities& abilities);

}  // namespace tempra::plan
