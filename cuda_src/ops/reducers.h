// Every reducer.
#pragma once

#include "ops/exponentials.h"
#include "ops/extremes.h"
#include "math/functions.h"
#include "ops/sums.h"
#include "ops/variance.h"
