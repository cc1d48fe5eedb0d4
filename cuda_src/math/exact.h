// The less common exact operations: rounding, signs and neighbours of floats, and shifts.
#pragma once

#include "math/arithmetic.h"
#include "math/format.h"

namespace pm {

PM_FN f32 rint(f32 x) { return PM_BUILTIN(rintf)(x); }
PM_FN f64 rint(f64 x) { return PM_BUILTIN(rint)(x); }
template <class T> PM_FN Complex<T> rint(Complex<T> z) { return {rint(z.re), rint(z.im)}; }

template <class T> PM_FN T round_inward(T x) {
    if constexpr (is_float<T>) return copysign(floor(fabs(x)), x);
    else return x;
}

// Rounds x to a multiple of a power of ten, or of its inverse. That may not fit in T, so it has two factors.
template <bool Inverse, class T> PM_FN T round_to_unit(T x, T first, T second) {
    const T units = Inverse ? x * first * second : x / first / second, whole = rint(units);
    const T rounded = Inverse ? whole / second / first : whole * second * first;
    // Past this size, x has no digits at that place.
    return fabs(units) < T(sizeof(T) == 4 ? 0x1p24 : 0x1p53) ? rounded : x;
}

template <bool Inverse, class T> PM_FN Complex<T> round_to_unit(Complex<T> z, T first, T second) {
    return {round_to_unit<Inverse>(z.re, first, second), round_to_unit<Inverse>(z.im, first, second)};
}

// f64 holds integers of up to 32 bits exactly, and divides them fast.
template <class T> PM_FN T round_integer(T x, f64 unit) { return cast<T>(rint(x / unit) * unit); }

// The sign of a NaN depends on the processor that made it, so these take it as positive.
template <class T> PM_FN T with_sign_of(T x, T other) { return copysign(x, other == other ? other : T(0)); }
template <class T> PM_FN bool signbit(T x) {
    using Signed = Choose<sizeof(T) == 4, i32, i64>;  // As these, the floats from -0.0 to -inf come first.
    return (Signed)to_bits(x) <= (Signed)to_bits(-infinity<T>());
}

// The floats of one sign are in the order of their bits.
template <class T> PM_FN T nextafter(T x, T toward) {
    const auto bits = to_bits(x == 0 ? copysign(x, toward) : x);
    const bool grows = (x == 0) | ((x < toward) == (x > 0));
    const T next = from_bits(grows ? bits + 1 : bits - 1);
    return x == toward ? toward : isnan(x) | isnan(toward) ? quiet_nan<T>() : next;
}

template <class T> PM_FN T fmax(T a, T b) { return maximum(a, b, false); }
template <class T> PM_FN T fmin(T a, T b) { return minimum(a, b, false); }

template <class T> PM_FN T heaviside(T x, T at_zero) { return x == 0 ? at_zero : relu(sign(x)); }

template <class T> PM_FN T to_radians(T x) { return x * T(3.141592653589793 / 180); }
template <class T> PM_FN T to_degrees(T x) { return x * T(180 / 3.141592653589793); }

template <class T> PM_FN T truncated_remainder(T a, T b) {
    if constexpr (is_float<T>) return truncated_rest(a, b);
    else return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

// C++ leaves a shift undefined if the count is negative or reaches the width. Here every bit is shifted out.
template <class T> PM_FN bool is_within_width(T count) { return (Wrapping<T>)count < 8 * sizeof(T); }

// For a count within the width. A host's vectors shift narrow lanes only by constants, so it goes bit by bit.
template <bool Left, int Bit = 1, class T> PM_FN T shifted(T x, T count) {
#ifndef __CUDACC__
    if constexpr (sizeof(T) < 4) {
        const T far = Left ? T((Wrapping<T>)x << Bit) : T(x >> Bit), mask = -T((count & Bit) != 0);
        const T moved = x ^ ((x ^ far) & mask);
        if constexpr (2 * Bit < 8 * sizeof(T)) return shifted<Left, 2 * Bit>(moved, count);
        return moved;
    }
#endif
    const T places = count & T(8 * sizeof(T) - 1);
    return Left ? T((Wrapping<T>)x << places) : T(x >> places);
}

template <class T> PM_FN T left_shift(T x, T count) {
    const T moved = shifted<true>(x, count);
    return is_within_width(count) ? moved : T(0);
}

template <class T> PM_FN T right_shift(T x, T count) {
    const T moved = shifted<false>(x, count);
    return is_within_width(count) ? moved : is_negative(x) ? T(-1) : T(0);
}

}  // namespace pm
