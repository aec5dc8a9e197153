#pragma once

#include <vector>

#include "plan/schedule.h"

namespace tempra::plan {

/// Drops the stores, the code and the steps that no output needs. `order` lists the steps, writers first.
void drop_unread(Schedule& schedule, const std::vector<int>& order);

/// Puts writers before their readers, and otherwise keeps the order, which is the model's own.
void sort_steps(Schedule& schedule);

/// Inputs and outputs stay.
void drop_unused_buffers(Schedule& schedule);

}  // namespace tempra::plan
