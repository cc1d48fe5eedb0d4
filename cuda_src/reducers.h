// Every reducer.
#pragma once

#include "exponentials.h"
#include "extremes.h"
#include "functions.h"
#include "sums.h"
#include "variance.h"
