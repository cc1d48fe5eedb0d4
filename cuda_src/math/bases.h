// Powers and logarithms in other bases than e, the cube root, and sums in the logarithmic domain.
// As in transcendental.h, the host and a GPU give the same bits.
#pragma once

#include "math/arithmetic.h"
#include "math/elementary_coefficients.h"
#include "math/exp.h"
#include "math/log.h"
#include "math/wide.h"

namespace pm::detail {

// log(1 + f) - f.
PM_FN f32 log_excess(f32 f) { return fma(log_tail(f), f, -0.5f) * (f * f); }
PM_FN f64 log_excess(f64 f) {
    f64 u = odd_variable(f), z = u * u;
    return u * fma(z, log_odd_tail(z), -0.5 * f);
}

// The logarithm to a base, from those of 2 and of e. `of_two.high` is so short that k times it is exact.
template <class T> PM_FN T log_in_base(LogReduction<T> reduced, WideOf<T> of_two, WideOf<T> of_e) {
    WideOf<T> linear = wide_product(of_e, reduced.f), head = exact_sum(reduced.k * of_two.high, linear.high);
    T rest = head.low + linear.low;
    rest = of_two.low == 0 ? rest : fma(reduced.k, of_two.low, rest);
    return head.high + fma(log_excess(reduced.f), of_e.high, rest);
}

template <class T> PM_FN T log2_of_reduced(LogReduction<T> reduced) {
    using C = Elementary<T>;
    return log_in_base<T>(reduced, {1, 0}, {C::log2_e_high, C::log2_e_low});
}

template <class T> PM_FN T log10_of_reduced(LogReduction<T> reduced) {
    using C = Elementary<T>;
    return log_in_base<T>(reduced, {C::log10_2_high, C::log10_2_low}, {C::log10_e_high, C::log10_e_low});
}

template <class T> PM_FN T exp2(T x) {
    constexpr T rounder = T(1.5) * integer_binade<T> + 2 * Format<T>::bias;
    T clamped = clamp_for_exp(x, T(1.5)), rounded = clamped + rounder;
    T r = clamped - (rounded - rounder);
    return scale_in_halves(fma(exp2_tail(r), r, T(1)), to_bits(rounded));
}

// -|a - b|, which is 0 for equal infinities too.
template <class T> PM_FN T shortfall(T a, T b) { return pick(a == b, T(0), -fabs(a - b)); }

}  // namespace pm::detail

namespace pm {

template <class T> PM_FN T exp2(T x) { return detail::exp2(x); }

template <class T> PM_FN T log2(T x) {
    return detail::with_log_domain(x, detail::log2_of_reduced(detail::reduce_for_log(x)));
}

template <class T> PM_FN T log10(T x) {
    return detail::with_log_domain(x, detail::log10_of_reduced(detail::reduce_for_log(x)));
}

// |x| = 2^(3q) v, where v = 2^j (1 + f) and j is -1, 0 or 1. A guess at v^(-2/3) with half the digits gives
// both the root and the slope for one step of Newton's method.
template <class T> PM_FN T cbrt(T x) {
    using namespace detail;
    using C = Elementary<T>;
    constexpr T rounder = T(1.5) * integer_binade<T> + Format<T>::bias;
    const LogReduction<T> reduced = reduce_for_log(fabs(x));
    const T rounded = fma(reduced.k, T(1) / 3, rounder), j = fma(rounded - rounder, T(-3), reduced.k);
    const T v = (1 + reduced.f) * power_of_two<T>(to_bits(j + rounder));
    const T guess = inverse_square_of_cbrt(reduced.f) * fma(fma(C::cbrt_bend, j, C::cbrt_slope), j, T(1));
    const T root = v * guess;
    const WideOf<T> square = exact_product(root, root);
    const T rest = fma(-square.low, root, fma(-square.high, root, v));
    const T result = fma(rest, guess * (T(1) / 3), root) * power_of_two<T>(to_bits(rounded));
    return pick((x != 0) & isfinite(x), copysign(result, x), x);
}

// A NaN comes through the maximum.
template <class T> PM_FN T logaddexp(T a, T b) {
    return maximum(a, b) + detail::finite_log1p(detail::exp_of_nonpositive(detail::shortfall(a, b)));
}

template <class T> PM_FN T logaddexp2(T a, T b) {
    const T natural = detail::finite_log1p(detail::exp2(detail::shortfall(a, b)));
    return maximum(a, b) + natural * detail::Constants<T>::log2_e;
}

}  // namespace pm
