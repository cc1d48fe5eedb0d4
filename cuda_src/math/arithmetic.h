// Exact elementwise operations for every dtype, as the contract defines them.
#pragma once

#include "math/complex.h"

namespace pm {

// A bool lies in memory as a byte, of which any value but 0 is true.
template <class T> using Stored = Choose<is_same<T, bool>, u8, T>;

// Integers wrap around. Signed overflow is undefined in C++, so they are computed unsigned.
template <class T> using Wrapping = Choose<is_float<Real<T>>, T, Choose<sizeof(T) == 8, u64, u32>>;

template <class T> PM_FN T highest() {
    if constexpr (is_float<T>) return infinity<T>();
    else return (T)(~0ull >> (64 - 8 * sizeof(T) + is_signed<T>));
}

template <class T> PM_FN T lowest() {
    if constexpr (is_float<T>) return -infinity<T>();
    else return is_signed<T> ? (T)(-1 - (i64)highest<T>()) : T(0);
}

// Floats saturate on their way to integers, and NaN becomes 0. A real type takes only the real part.
template <class To, class From> PM_FN To cast(From x) {
    if constexpr (is_complex<From> && !is_complex<To> && !is_same<To, bool>) {
        return cast<To>(x.re);
    } else if constexpr (is_float<From> && !is_float<Real<To>> && !is_same<To, bool>) {
        // Both bounds are 0 or powers of two, so `From` holds them exactly.
        const From low = (From)lowest<To>(), high = 2 * (From)(highest<To>() / 2 + 1);
        const To inside = (To)((x > low) & (x < high) ? x : From(0));
        return x >= high ? highest<To>() : x <= low ? lowest<To>() : inside;
    } else {
        return (To)x;
    }
}

template <class T> PM_FN bool isnan(T x) { return x != x; }

template <class T> PM_FN bool isinf(T x) {
    if constexpr (is_float<T>) return fabs(x) == infinity<T>();
    else if constexpr (is_complex<T>) return isinf(x.re) | isinf(x.im);
    else return false;
}

template <class T> PM_FN bool isfinite(T x) {
    if constexpr (is_float<T>) return fabs(x) < infinity<T>();
    else if constexpr (is_complex<T>) return isfinite(x.re) & isfinite(x.im);
    else return true;
}

// The power of two that brings the size of `x` into [1, 2), as far as a normal float can. 1 if there is none.
template <class T> PM_FN T binade(T x) {
    const T power = from_bits(to_bits(x) & to_bits(infinity<T>()));
    const T least = is_same<T, f32> ? 0x1p-126 : 0x1p-1022;
    return !isfinite(x) | (x == 0) ? T(1) : power < least ? least : power;
}

template <class T> PM_FN T add(T a, T b) { return (T)((Wrapping<T>)a + (Wrapping<T>)b); }
template <class T> PM_FN T subtract(T a, T b) { return (T)((Wrapping<T>)a - (Wrapping<T>)b); }
template <class T> PM_FN T multiply(T a, T b) { return (T)((Wrapping<T>)a * (Wrapping<T>)b); }
template <class T> PM_FN T negative(T x) { return (T)-(Wrapping<T>)x; }
PM_FN bool add(bool a, bool b) { return a | b; }
PM_FN bool multiply(bool a, bool b) { return a & b; }

template <class T> PM_FN T invert(T x) { return (T)~x; }
PM_FN bool invert(bool x) { return !x; }

template <class T> PM_FN bool is_negative(T x) {
    if constexpr (is_signed<T>) return x < 0;
    else return false;
}

PM_FN i64 wrap_index(i64 index, i64 extent) { return index < 0 ? index + extent : index; }

template <class T> PM_FN T abs(T x) {
    if constexpr (is_float<T>) return fabs(x);
    else return is_negative(x) ? negative(x) : x;
}

template <class T> PM_FN T sign(T x) { return isnan(x) ? x : x > 0 ? T(1) : is_negative(x) ? T(-1) : T(0); }
template <class T> PM_FN T relu(T x) { return x <= T(0) ? T(0) : x; }

template <class T> PM_FN T reciprocal(T x) {
    if constexpr (is_float<Real<T>>) return T(1) / x;
    else return abs(x) == 1 ? x : T(0);
}

template <class T> PM_FN T round_down(T x) {
    if constexpr (is_float<T>) return floor(x);
    else return x;
}

template <class T> PM_FN T round_up(T x) {
    if constexpr (is_float<T>) return ceil(x);
    else return x;
}

// Equal floats differ at most in the sign of zero, which the bitwise operations settle.
template <class T> PM_FN T maximum(T a, T b, bool nan_wins = true) {
    const T larger = (a > b) | isnan(nan_wins ? a : b) ? a : b;
    if constexpr (is_float<T>) return a == b ? from_bits(to_bits(a) & to_bits(b)) : larger;
    else return larger;
}

template <class T> PM_FN T minimum(T a, T b, bool nan_wins = true) {
    const T smaller = (a < b) | isnan(nan_wins ? a : b) ? a : b;
    if constexpr (is_float<T>) return a == b ? from_bits(to_bits(a) | to_bits(b)) : smaller;
    else return smaller;
}

template <class T> PM_FN T nan_to_num(T x, T nan, T posinf, T neginf) {
    return isfinite(x) ? x : isnan(x) ? nan : x > 0 ? posinf : neginf;
}

template <class T> PM_FN Complex<T> nan_to_num(Complex<T> z, T nan, T posinf, T neginf) {
    return {nan_to_num(z.re, nan, posinf, neginf), nan_to_num(z.im, nan, posinf, neginf)};
}

template <class T> PM_FN bool equal(T a, T b) { return a == b; }
template <class T> PM_FN bool less(T a, T b) { return a < b; }
template <class T> PM_FN bool less_equal(T a, T b) { return a <= b; }

// No type holds both of these.
PM_FN bool equal(i64 a, u64 b) { return (a >= 0) & ((u64)a == b); }
PM_FN bool equal(u64 a, i64 b) { return equal(b, a); }
PM_FN bool less(i64 a, u64 b) { return (a < 0) | ((u64)a < b); }
PM_FN bool less(u64 a, i64 b) { return (b >= 0) & (a < (u64)b); }
PM_FN bool less_equal(i64 a, u64 b) { return !less(b, a); }
PM_FN bool less_equal(u64 a, i64 b) { return !less(b, a); }

// Whether truncating division, which left `rest`, stopped one above the floor.
template <class T> PM_FN bool overshot(T rest, T divisor) {
    return rest != 0 && is_negative(rest) != is_negative(divisor);
}

// fmod, which the host's library computes a bit at a time. A quotient that is small enough to be a whole
// float is right or one too large, and either way the fused product leaves an exact rest.
template <class T> PM_FN T truncated_rest(T a, T b) {
#ifndef __CUDACC__
    const T size = fabs(b), quotient = floor(fabs(a) / size);
    if (quotient < T(sizeof(T) == 4 ? 0x1p23 : 0x1p52) && isfinite(size)) {
        const T rest = fma(-quotient, size, fabs(a));
        return copysign(rest < 0 ? rest + size : rest, a);
    }
#endif
    return fmod(a, b);
}

template <class T> PM_FN T remainder(T a, T b) {
    if constexpr (is_float<T>) {
        const T rest = truncated_rest(a, b);
        return rest == 0 ? copysign(T(0), b) : overshot(rest, b) ? rest + b : rest;
    } else {
        if (b == 0 || (is_signed<T> && b == T(-1))) return 0;  // The lowest integer over -1 would trap.
        const T rest = a % b;
        return overshot(rest, b) ? T(rest + b) : rest;
    }
}

template <class T> PM_FN T floor_divide(T a, T b) {
    if constexpr (is_float<T>) {
        if (b == 0) return a / b;
        // Taking off the exact remainder first makes 1.0 // 0.1 come to 9, where floor(a / b) is 10.
        const T rest = truncated_rest(a, b);
        const T near_whole = (a - rest) / b - (overshot(rest, b) ? 1 : 0);
        if (near_whole == 0) return copysign(T(0), a / b);
        const T below = floor(near_whole);
        return near_whole - below > T(0.5) ? below + 1 : below;
    } else {
        if (b == 0) return 0;
        if (is_signed<T> && b == T(-1)) return negative(a);
        return T(a / b - (overshot(T(a % b), b) ? 1 : 0));
    }
}

template <class T> PM_FN T integer_power(T base, T exponent) {
    if (is_negative(exponent)) return abs(base) != 1 ? T(0) : exponent & 1 ? base : T(1);
    T result = 1;
    for (; exponent != 0; exponent = T(exponent >> 1), base = multiply(base, base)) {
        if (exponent & 1) result = multiply(result, base);
    }
    return result;
}

}  // namespace pm
