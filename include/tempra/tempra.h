#pragma once

#include "tempra/engine.h"
#include "tempra/error.h"
#include "tempra/io.h"
#include "tempra/options.h"
#include "tempra/simplify.h"
#include "tempra/tensor.h"
