// exp, log, log1p, expm1, tanh, sigmoid, softplus, pow, gamma and lgamma, with the same bits on the host
// and on a GPU.
//
// The bits agree because every step is an IEEE 754 operation, a selection or integer arithmetic, and
// neither compiler may fuse or reorder them. Every path is computed and the answer selected, so loops over
// these functions vectorise. docs/accuracy.md gives the error bounds.
#pragma once

#include "math/exp.h"
#include "math/gamma.h"
#include "math/log.h"
#include "math/pow.h"

namespace pm::detail {

template <class T> PM_FN T tanh(T x) {
    // Past this size the result rounds to 1, and e^2x must stay finite.
    constexpr T saturated = 20;
    T grown = scaled_expm1<0>(2 * at_most(fabs(x), saturated));
    return copysign(grown / (grown + 2), x);
}

// Both of these work from e^-|x|, which cannot overflow and is itself the answer in the far negative tail.
template <class T> PM_FN T sigmoid(T x) {
    T decay = exp_of_nonpositive(-fabs(x));
    return pick(x < 0, decay, T(1)) / (1 + decay);
}

template <class T> PM_FN T softplus(T x) {
    return at_least(x, T(0)) + finite_log1p(exp_of_nonpositive(-fabs(x)));
}

}  // namespace pm::detail

namespace pm {

PM_FN f32 exp(f32 x) { return detail::exp(x); }
PM_FN f64 exp(f64 x) { return detail::exp(x); }
PM_FN f32 expm1(f32 x) { return detail::expm1(x); }
PM_FN f64 expm1(f64 x) { return detail::expm1(x); }
PM_FN f32 log(f32 x) { return detail::log(x); }
PM_FN f64 log(f64 x) { return detail::log(x); }
PM_FN f32 log1p(f32 x) { return detail::log1p(x); }
PM_FN f64 log1p(f64 x) { return detail::log1p(x); }
PM_FN f32 tanh(f32 x) { return detail::tanh(x); }
PM_FN f64 tanh(f64 x) { return detail::tanh(x); }
PM_FN f32 sigmoid(f32 x) { return detail::sigmoid(x); }
PM_FN f64 sigmoid(f64 x) { return detail::sigmoid(x); }
PM_FN f32 softplus(f32 x) { return detail::softplus(x); }
PM_FN f64 softplus(f64 x) { return detail::softplus(x); }
PM_FN f32 pow(f32 x, f32 y) { return detail::pow(x, y); }
PM_FN f64 pow(f64 x, f64 y) { return detail::pow(x, y); }

// Templates, so that a kernel which does not call these two does not instantiate all that they need.
template <class T> PM_FN T gamma(T x) { return detail::gamma(x); }
template <class T> PM_FN T lgamma(T x) { return detail::lgamma(x); }

}  // namespace pm
