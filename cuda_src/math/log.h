// log and log1p: x = 2^k (1 + f) with 1 + f near 1, so that log x = k ln 2 + log(1 + f).
#pragma once

#include "math/coefficients.h"
#include "math/format.h"

namespace pm::detail {

template <class T> struct LogReduction {
    T k;
    T f;
};

// The exponent field of 2^k, for the k that brings a positive normal x into the mantissa's interval.
template <class T> PM_FN Bits<T> exponent_field(T x) {
    Bits<T> carry = to_bits(T(1)) - to_bits(Constants<T>::least_mantissa);
    return (to_bits(x) + carry) >> Format<T>::fraction_bits;
}

// field - origin, as a float.
template <class T> PM_FN T field_difference(Bits<T> field, Bits<T> origin = Format<T>::bias) {
    Bits<T> binade = to_bits(integer_binade<T>);
    return from_bits(binade | field) - from_bits(binade | origin);
}

// x / 2^k, where `field` is the exponent field of 2^k and the quotient is normal or x itself.
template <class T> PM_FN T scale_down(T x, Bits<T> field) {
    return from_bits(to_bits(x) + to_bits(T(1)) - (field << Format<T>::fraction_bits));
}

template <class T> PM_FN LogReduction<T> reduce_normal_for_log(T x) {
    Bits<T> field = exponent_field(x);
    return {field_difference<T>(field), scale_down(x, field) - 1};
}

template <class T> PM_FN LogReduction<T> reduce_for_log(T x) {
    // Subnormals are boosted into the normal range, and the boost is taken out of k.
    T boost = pick(x < Format<T>::least_normal, integer_binade<T>, T(1));
    T boosted = x * boost;
    Bits<T> field = exponent_field(boosted);
    Bits<T> boost_field = to_bits(boost) >> Format<T>::fraction_bits;
    return {field_difference<T>(field, boost_field), scale_down(boosted, field) - 1};
}

// u = 2f / (2 + f). log(1 + f) is odd in u, so its series has a third as many terms as the one in f.
PM_FN f64 odd_variable(f64 f) { return f / fma(f, 0.5, 1.0); }

PM_FN f32 log_of_reduced(LogReduction<f32> reduced) {
    f32 f = reduced.f;
    f32 mantissa_log = fma(fma(log_tail(f), f, -0.5f) * f, f, f);
    // ln 2 happens to lie within 0.04 ULP of an f32, so its low part is not needed.
    return fma(reduced.k, Constants<f32>::ln2_high, mantissa_log);
}

PM_FN f64 log_of_reduced(LogReduction<f64> reduced) {
    f64 f = reduced.f;
    f64 u = odd_variable(f);
    f64 z = u * u;
    // The series starts with u, which is f - u f / 2. Written so, the division's error touches only the tail.
    f64 tail = fma(u, fma(z, log_odd_tail(z), -0.5 * f), reduced.k * Constants<f64>::ln2_low);
    return fma(reduced.k, Constants<f64>::ln2_high, f + tail);
}

// The logarithm of any x that is not negative, given what it is when x is positive and finite.
template <class T> PM_FN T with_log_limits(T x, T finite_log) {
    T result = pick(x < infinity<T>(), finite_log, x);
    return pick(x == 0, -infinity<T>(), result);
}

// The same for any x at all.
template <class T> PM_FN T with_log_domain(T x, T finite_log) {
    return pick(x < 0, quiet_nan<T>(), with_log_limits(x, finite_log));
}

template <class T> PM_FN T log(T x) { return with_log_domain(x, log_of_reduced(reduce_for_log(x))); }

// The reduction of 1 + x, for finite x > -1.
template <class T> PM_FN LogReduction<T> reduce_for_log1p(T x) {
    // The rounded sum only chooses k. f = x / 2^k - (1 - 1 / 2^k) comes from x, whose low bits the sum lost.
    Bits<T> field = exponent_field(1 + x);
    // 4 / 2^k is a normal number for every k, unlike 1 / 2^k.
    T f = scale_down(x, field) + fma(scale_down(T(4), field), T(0.25), T(-1));
    return {field_difference<T>(field), f};
}

template <class T> PM_FN T finite_log1p(T x) { return log_of_reduced(reduce_for_log1p(x)); }

template <class T> PM_FN T log1p(T x) {
    T result = copysign(with_log_limits(1 + x, finite_log1p(x)), x);
    return pick(x < -1, quiet_nan<T>(), result);
}

}  // namespace pm::detail
