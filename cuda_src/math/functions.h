// Everything that an op's C++ expression may call.
#pragma once

#include "math/arithmetic.h"
#include "math/transcendental.h"

namespace pm {

PM_FN f32 power(f32 base, f32 exponent) { return pow(base, exponent); }
PM_FN f64 power(f64 base, f64 exponent) { return pow(base, exponent); }

}  // namespace pm
