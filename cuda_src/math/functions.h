// Everything that an op's C++ expression may call.
#pragma once

#include "math/arithmetic.h"
#include "math/transcendental.h"

namespace pm {

template <class T> PM_FN T power(T base, T exponent) {
    if constexpr (is_float<T>) return pow(base, exponent);
    else return integer_power(base, exponent);
}

}  // namespace pm
