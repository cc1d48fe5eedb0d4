// pow: |x|^y = exp(y log |x|), then C99's rules for signs and special values.
//
// The exponential multiplies the logarithm's relative error by up to 745, so both are carried in more than
// the result's precision. The error before the last rounding stays under half an ULP, and that is why a
// result that can be represented comes out exactly.
#pragma once

#include "math/exp.h"
#include "math/log.h"
#include "math/wide.h"

namespace pm::detail {

// The logarithm to about 65 bits.
PM_FN Wide wide_log(LogReduction<f64> reduced) {
    using C = Constants<f64>;
    f64 f = reduced.f;
    f64 u = odd_variable(f);
    Wide z = exact_product(u, u);

    // What the division lost is its remainder over 1 + f/2, whose reciprocal is 1 - u/2.
    f64 u_low = fma(u, -0.5 * f, f - u) * fma(u, -0.5, 1.0);
    // The series is summed at the rounded u; u_low enters through its slope, 1 + z/4 + z^2/16 + ...
    f64 slope = fma(fma(z.high, 0.0625, 0.25), z.high, 1.0);

    Wide higher_terms = wide_product(z, precise_log_odd_tail(z.high));
    Wide cubic_factor = wide_sum({C::twelfth_high, C::twelfth_low}, higher_terms);
    Wide mantissa_log = wide_sum({u, u_low * slope}, wide_product(wide_product(z, u), cubic_factor));
    return wide_sum(wide_product({C::ln2_high, C::ln2_low}, reduced.k), mantissa_log);
}

PM_FN f64 exp_of_wide(Wide x) {
    using F = Format<f64>;
    f64 clamped = clamp_for_exp(x.high);
    // Out of range, the low part may be huge or NaN.
    f64 low = pick(clamped == x.high, x.low, 0.0);
    ExpReduction<f64> reduced = reduce_for_exp<2 * F::bias>(clamped);
    f64 r = reduced.rest;
    f64 r_low = fma(reduced.k, -Constants<f64>::ln2_low, low);
    Wide head = exact_sum(1.0, r);
    f64 tail = fma(r * r, exp_tail(r), head.low);
    // r_low is so small that e^r_low is 1 + r_low.
    return scale_in_halves(head.high + fma(r_low, head.high + tail, tail), reduced.field);
}

// `IsNormal` says that x is neither 0, subnormal, infinite nor NaN.
template <bool IsNormal = false> PM_FN f64 pow_of_nonnegative(f64 x, f64 y) {
    Wide logarithm = wide_log(IsNormal ? reduce_normal_for_log(x) : reduce_for_log(x));
    if (!IsNormal) logarithm.high = with_log_limits(x, logarithm.high);
    return exp_of_wide(wide_product(logarithm, y));
}

// Plain f64 is wide enough for f32. It also holds every f32 as a normal number, and 2^k in one piece.
template <bool IsNormal = false> PM_FN f32 pow_of_nonnegative(f32 x, f32 y) {
    constexpr f64 out_of_range = 160;
    constexpr f64 rounder = 1.5 * integer_binade<f64> + Format<f64>::bias;
    LogReduction<f64> reduced = reduce_normal_for_log(f64(x));
    f64 u = odd_variable(reduced.f);
    f64 log2_x = fma(u, coarse_log2_ratio(u * u), reduced.k);
    if (!IsNormal) log2_x = with_log_limits(f64(x), log2_x);
    f64 exponent = clamp_size(log2_x * f64(y), out_of_range);
    f64 rounded = exponent + rounder;
    return f32(coarse_exp2(exponent - (rounded - rounder)) * power_of_two<f64>(to_bits(rounded)));
}

template <class T> PM_FN T pow(T x, T y) {
    T size = fabs(x);
    T result = pow_of_nonnegative(size, y);
    // 1^y and x^0 are 1 even when the other operand is infinite or NaN.
    bool is_one = (x == 1) | (y == 0) | ((size == 1) & (fabs(y) == infinity<T>()));
    result = pick(is_one, T(1), result);

    // An infinite y counts as an even integer.
    bool integer = floor(y) == y;
    bool odd = integer & (2 * floor(T(0.5) * y) != y);
    result = pick(odd, copysign(result, x), result);
    bool not_real = !integer & (x < 0) & (size < infinity<T>());
    result = pick(not_real, quiet_nan<T>(), result);

    // x ** 2 with a scalar exponent runs as a product, and must not differ from a matrix of twos.
    return pick(y == 2, x * x, result);
}

}  // namespace pm::detail
