#pragma once

#include "cpu/kernels/kernel.h"
#include "cpu/queue.h"

namespace tempra::cpu {

/// Makes the kernels of a schedule without symbols, chains those that gain from it, and places the
/// temporaries.
std::unique_ptr<plan::Plan> make_plan(plan::Schedule schedule, const std::vector<Recipe>& recipes,
                                      Queue& queue);

/// An address for each buffer, which is null unless it is a constant.
std::vector<void*> constant_addresses(const plan::Schedule& schedule);

}  // namespace tempra::cpu
