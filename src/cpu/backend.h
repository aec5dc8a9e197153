#pragma once

#include <memory>

#include "plan/backend.h"

namespace tempra::cpu {

std::unique_ptr<plan::Backend> make_backend(plan::BackendOptions options);

}  // namespace tempra::cpu
