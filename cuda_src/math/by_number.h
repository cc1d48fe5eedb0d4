// Quotients and powers whose second operand is one number for all elements. The compiler takes what depends on
// that number alone out of the loop.
#pragma once

#include "math/arithmetic.h"
#include "math/format.h"

namespace pm {

// By a product with the reciprocal. `IsSigned` says that `a` is the size of a signed number.
template <bool IsSigned, class U> PM_FN U unsigned_quotient(U a, U b) {
#ifdef __CUDACC__
    return a / b;  // A thread has too few elements to pay for a reciprocal.
#else
    using Double = Choose<sizeof(U) == 8, unsigned __int128, Choose<sizeof(U) == 4, u64, u32>>;
    constexpr int width = 8 * sizeof(U);
    if constexpr (width == 8) {
        // One of twice the width that is rounded up is exact. That of 1 wraps round to 0.
        const u16 reciprocal = u16(0xffff) / u16(b) + 1;
        return U(u16((u32)a * reciprocal >> 16)) | (a & -U(b == 1));
    } else if constexpr (IsSigned && width >= 32) {
        // The spare bit makes one that is rounded up exact. Of 64 bits, `a` is not the lowest number's size.
        const int bits = 63 - __builtin_clzll(2 * (u64)b - 1);
        const U reciprocal = U((((Double)1 << (width - 1 + bits)) - 1) / b + 1);
        if constexpr (width == 32) return U((Double)a * reciprocal >> (31 + bits));
        else return U((Double)(2 * a) * reciprocal >> 64) >> bits;
    } else {
        // This is the quotient or one less, and the rest says which.
        const U guess = U((Double)a * U(U(~U(0)) / b) >> width);
        return U(guess + (subtract(a, multiply(guess, b)) >= b));
    }
#endif
}

// `floor_divide` of integers. A negative quotient is the complement of one that is not.
template <class T> PM_FN T quotient_by_number(T a, T b) {
    using U = detail::Unsigned<T>;
    if constexpr (sizeof(T) == 8) {  // No vector has such products, so a branch for the rare case costs nothing.
        const U below = -U(is_negative(a));
        return b > 0 ? T(unsigned_quotient<is_signed<T>, U>(a ^ below, b) ^ below) : floor_divide(a, b);
    }
    const U flip = -U(is_negative(b)), below = -U(flip ? a > 0 : is_negative(a));
    const U size = subtract<U>(b ^ flip, flip) | U(b == 0), dividend = subtract<U>(a ^ flip, flip) ^ below;
    return T((unsigned_quotient<is_signed<T>>(dividend, size) ^ below) & -U(b != 0));
}

template <class T> PM_FN T remainder_by_number(T a, T b) {
    return T(subtract(a, multiply(quotient_by_number(a, b), b)) & -T(b != 0));
}

// The nearest multiple of an even `unit`, from a half the even one, for 64 bits. It saturates.
template <class T> PM_FN T nearest_multiple(T x, u64 unit) {
    const u64 below = -u64(is_negative(x)), size = (x ^ below) - below, limit = highest<T>() - below;
    const u64 count = unsigned_quotient<false>(size, unit), down = count * unit;
    const u64 step = size - down + (count & 1) > unit / 2 ? unit : 0;
    return T(((step > limit - down ? limit : down + step) ^ below) - below);
}

// x^n, by squaring from the highest of the `Bits` bits of n. Floats carry their rounding errors along.
template <int Bits, class T> PM_FN T small_power(T x, T exponent) {
    const int n = (int)exponent;
    if constexpr (!is_float<T>) {
        T power = x;
        for (int bit = Bits - 2; bit >= 0; --bit) power = multiply(multiply(power, power), n >> bit & 1 ? x : T(1));
        return power;
    } else {
        // A step towards 1 leaves room for those errors at both ends of the range.
        const bool is_large = fabs(x) > 1;
        const T base = x * (is_large ? T(0.5) : T(2)), up = T(1 << n), down = 1 / up;
        T high = base, low = 0;
        for (int bit = Bits - 2; bit >= 0; --bit) {
            const T square = high * high, factor = n >> bit & 1 ? base : T(1);
            low = fma(high + high, low, fma(high, high, -square));
            high = square * factor;
            low = fma(low, factor, fma(square, factor, -high));
        }
        return (isfinite(high) & (high != 0) ? high + low : high) * (is_large ? up : down);
    }
}

}  // namespace pm
