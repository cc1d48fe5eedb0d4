// gamma and lgamma, both from log |gamma(x)|. With |x| = n + f and |f| <= 1/2:
//
//   small x:     gamma(2 + f) from a polynomial, then gamma(a + 1) = a gamma(a) until n is reached
//   large x:     Stirling's series
//   negative x:  |gamma(x)| = pi / (|sin(pi f)| gamma(1 + |x|))
//
// The exponential turns the logarithm's absolute error into a relative one, so the logarithm is carried in a
// type `W` of about twice the result's precision: f64 for f32, and `Wide` for f64.
#pragma once

#include "math/gamma_coefficients.h"
#include "math/pow.h"

namespace pm::detail {

template <class W> struct Carried;

template <> struct Carried<f64> {
    static PM_FN f64 of(f64 larger, f64 smaller) { return larger + smaller; }
    static PM_FN f64 either(bool first, f64 a, f64 b) { return pick(first, a, b); }
    static PM_FN f64 negated(f64 a) { return -a; }
    static PM_FN f64 sum(f64 a, f64 b) { return a + b; }
    static PM_FN f64 product(f64 a, f64 b) { return a * b; }
    static PM_FN f64 log_of_size(f64 a) { return log_of_reduced(reduce_normal_for_log(fabs(a))); }
    static PM_FN f64 rounded(f64 a) { return a; }
    static PM_FN f64 exp(f64 a) { return detail::exp(a); }
};

template <> struct Carried<Wide> {
    static PM_FN Wide of(f64 larger, f64 smaller) { return exact_sum(larger, smaller); }
    static PM_FN Wide either(bool first, Wide a, Wide b) {
        return {pick(first, a.high, b.high), pick(first, a.low, b.low)};
    }
    static PM_FN Wide negated(Wide a) { return {-a.high, -a.low}; }
    // Unlike `wide_sum`, this need not know which is larger.
    static PM_FN Wide sum(Wide a, Wide b) {
        f64 high = a.high + b.high;
        f64 from_b = high - a.high;
        return {high, ((a.high - (high - from_b)) + (b.high - from_b)) + (a.low + b.low)};
    }
    static PM_FN Wide product(Wide a, Wide b) { return wide_product(a, b); }
    static PM_FN Wide log_of_size(Wide a) {
        Wide logarithm = wide_log(reduce_for_log(fabs(a.high)));
        return {logarithm.high, logarithm.low + a.low / a.high};
    }
    // After an overflow the low part is NaN.
    static PM_FN f64 rounded(Wide a) { return a.high + pick(a.low == a.low, a.low, 0.0); }
    static PM_FN f64 exp(Wide a) { return exp_of_wide(a); }
};

template <class T> using CarrierFor = Choose<is_same<T, f32>, f64, Wide>;

// log gamma(2 + f) for |f| <= 1/2.
template <class W> PM_FN W log_gamma_near_two(f64 f) {
    using C = Carried<W>;
    return C::product(C::of(slope_at_two_high, fma(f, log_gamma_tail(f), slope_at_two_low)), C::of(f, 0));
}

// log |gamma(x)|, for finite x that is not a pole. A caller that knows the sign saves the reflection.
template <class W> PM_FN W carried_log_gamma(f64 x, bool is_negative) {
    using C = Carried<W>;
    const W one = C::of(1, 0);
    f64 a = fabs(x), below = floor(a);
    f64 n = below + pick(a - below > 0.5, 1.0, 0.0), f = a - n;
    // The reflection needs gamma(a + 1), and that sum might round.
    f64 shift = pick(is_negative, 1.0, 0.0), whole = n + shift;

    // The factors between gamma(2 + f) and gamma(whole + f). They divide if `whole` is below 2.
    W factors = C::product(C::of(pick(whole < 1, f, 1.0), 0), C::of(1, pick(whole < 2, f, 0.0)));
    for (int step = 2; step <= least_stirling; ++step)
        factors = C::product(factors, C::of(pick(step < whole, step + f, 1.0), 0));

    bool is_large = a >= least_stirling;
    W logarithm = C::log_of_size(C::either(is_large, C::of(a, 0), factors));
    W near_two = log_gamma_near_two<W>(f);
    W by_recurrence = C::sum(near_two, C::either(whole < 2, C::negated(logarithm), logarithm));

    // (a + half) (log a - 1), since (a + half) log a would overflow before the result does.
    f64 half = shift - 0.5, inverse = 1 / a;
    W leading = C::product(C::of(a, half), C::sum(logarithm, C::negated(one)));
    W rest = C::sum(C::of(log_root_two_pi_high, log_root_two_pi_low),
                    C::of(half, inverse * stirling_tail(inverse * inverse)));
    W positive = C::either(is_large, C::sum(leading, rest), by_recurrence);

    // pi / sin(pi f) = gamma(2 + f) gamma(2 - f) / (f (1 + f) (1 - f)), so no sine is needed.
    W log_divisor = C::log_of_size(C::product(C::of(f, 0), C::product(C::of(1, f), C::of(1, -f))));
    W log_dividend = C::sum(near_two, log_gamma_near_two<W>(-f));
    W reflected = C::sum(log_dividend, C::negated(C::sum(log_divisor, positive)));
    return C::either(is_negative, reflected, positive);
}

template <class T> PM_FN T lgamma(T x) {
    using W = CarrierFor<T>;
    T result = T(Carried<W>::rounded(carried_log_gamma<W>(x, x < 0)));
    result = pick((x <= 0) & (floor(x) == x), infinity<T>(), result);
    return pick(fabs(x) < infinity<T>(), result, fabs(x));
}

template <class T> PM_FN T gamma(T x) {
    using W = CarrierFor<T>;
    T size = T(Carried<W>::exp(carried_log_gamma<W>(x, x < 0)));
    T below = floor(x);
    bool is_negative = (x < 0) & (2 * floor(T(0.5) * below) != below);
    T result = pick(x < infinity<T>(), pick(is_negative, -size, size), x);
    result = pick(x == 0, copysign(infinity<T>(), x), result);
    return pick((x < 0) & (below == x), quiet_nan<T>(), result);
}

}  // namespace pm::detail
