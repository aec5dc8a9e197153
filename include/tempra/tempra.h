#pragma once

#include "tempra/engine.h"
#include "tempra/error.h"
#include "tempra/io.h"
#include "tempra/load_plugin.h"
#include "tempra/model_info.h"
#include "tempra/options.h"
#include "tempra/simplify.h"
#include "tempra/tensor.h"
