// exp and expm1: x = k ln 2 + r with |r| <= ln 2 / 2, so that e^x = 2^k e^r.
#pragma once

#include "math/coefficients.h"
#include "math/format.h"

namespace pm::detail {

template <class T> struct ExpReduction {
    T k;
    Bits<T> field;  // its low bits hold k + Offset
    T rest;         // x - k ln2_high, which is exact

    PM_FN T r() const { return fma(k, -Constants<T>::ln2_low, rest); }
};

// Offset puts the exponent's bias into the rounding constant, where it costs no instruction.
template <int Offset, class T> PM_FN ExpReduction<T> reduce_for_exp(T x) {
    constexpr T rounder = T(1.5) * integer_binade<T> + Offset;
    T rounded = fma(x, Constants<T>::log2_e, rounder);
    T k = rounded - rounder;
    return {k, to_bits(rounded), fma(k, -Constants<T>::ln2_high, x)};
}

// value * 2^k, where `field` holds k and twice the bias. 2^k itself may be out of range, but its halves are
// not, and the second product overflows or rounds to a subnormal just as it should.
template <class T> PM_FN T scale_in_halves(T value, Bits<T> field) {
    Bits<T> half = field >> 1;
    return value * power_of_two<T>(half) * power_of_two<T>(field - half);
}

template <class T> PM_FN T exp_of_clamped(T x) {
    ExpReduction<T> reduced = reduce_for_exp<2 * Format<T>::bias>(x);
    T r = reduced.r();
    return scale_in_halves(fma(fma(exp_tail(r), r, T(1)), r, T(1)), reduced.field);
}

#ifdef __CUDACC__
template <class T> PM_FN T exp_of_nonpositive(T x) {
    return exp_of_clamped(at_least(x, -Format<T>::exp_limit));
}

template <class T> PM_FN T clamp_for_exp(T x, T widening = 1) {
    return clamp_size(x, widening * Format<T>::exp_limit);
}
#else
// The same clamps take one instruction a side if GCC cannot see their limits; else it branches, as `pick`
// explains.
PM_UNSEEN f32 exp_range_f32[] = {-Format<f32>::exp_limit, Format<f32>::exp_limit};
PM_UNSEEN f64 exp_range_f64[] = {-Format<f64>::exp_limit, Format<f64>::exp_limit};
PM_FN const f32* exp_range(f32) { return exp_range_f32; }
PM_FN const f64* exp_range(f64) { return exp_range_f64; }

template <class T> PM_FN T exp_of_nonpositive(T x) {
    const T low = exp_range(x)[0];
    return exp_of_clamped(low > x ? low : x);
}

template <class T> PM_FN T clamp_for_exp(T x, T widening = 1) {
    const T low = widening * exp_range(x)[0], high = widening * exp_range(x)[1], capped = high < x ? high : x;
    return low > capped ? low : capped;
}
#endif

template <class T> PM_FN T exp(T x) { return exp_of_clamped(clamp_for_exp(x)); }

// (e^x - 1) / 2^Halvings, for x such that 2^(k - Halvings) is a normal number.
template <int Halvings, class T> PM_FN T scaled_expm1(T x) {
    constexpr T one = T(1) / (1 << Halvings);
    ExpReduction<T> reduced = reduce_for_exp<Format<T>::bias - Halvings>(x);
    T r = reduced.r();
    T scale = power_of_two<T>(reduced.field);
    // The terms that cancel are summed first, while they are still exact.
    T head = fma(scale, reduced.rest, scale - one);
    T tail = fma(r * r, exp_tail(r), reduced.k * -Constants<T>::ln2_low);
    return fma(scale, tail, head);
}

template <class T> PM_FN T expm1(T x) {
    constexpr T saturated = -40;  // the result rounds to -1 from here down
    constexpr T overflowed = (Format<T>::bias + T(1.25)) * Constants<T>::ln2_high;  // k is still bias + 1
    // Halved because 2^k overflows a little before e^x does.
    T result = 2 * scaled_expm1<1>(at_most(at_least(x, saturated), overflowed));
    // Halving would cost the tiniest numbers their last bit, and zero its sign.
    return pick(fabs(x) < 2 * Format<T>::least_normal, x, result);
}

}  // namespace pm::detail
