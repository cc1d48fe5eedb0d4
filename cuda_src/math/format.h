// The layout of f32 and f64, and the small steps that the math functions share.
#pragma once

#include "math/prelude.h"

// Declares a host's constant whose value GCC may not assume, since the symbol is weak.
#define PM_UNSEEN extern __attribute__((weak, visibility("hidden"))) const

namespace pm::detail {

template <class T> struct Format;

template <> struct Format<f32> {
    using Bits = u32;
    static constexpr int fraction_bits = 23;
    static constexpr int bias = 127;
    static constexpr f32 least_normal = 0x1p-126f;
    static constexpr f32 exp_limit = 104;  // from this size of x on, e^x rounds to 0 or to infinity
};

template <> struct Format<f64> {
    using Bits = u64;
    static constexpr int fraction_bits = 52;
    static constexpr int bias = 1023;
    static constexpr f64 least_normal = 0x1p-1022;
    static constexpr f64 exp_limit = 746;
};

template <class T> using Bits = typename Format<T>::Bits;
template <class T>
using Unsigned = Choose<sizeof(T) == 8, u64, Choose<sizeof(T) == 4, u32, Choose<sizeof(T) == 2, u16, u8>>>;

// From this power of two to the next, the floats are the integers, and the fraction field counts them.
// That converts between floats and integers by addition: AVX2 has no instruction for it in 64 bits, and
// a cast of NaN would be undefined.
template <class T> constexpr T integer_binade = T(1ull << Format<T>::fraction_bits);

// The power of two whose exponent field is the low bits of `field`.
template <class T> PM_FN T power_of_two(Bits<T> field) {
    return from_bits(field << Format<T>::fraction_bits);
}

// condition ? a : b. GCC reads that as a branch and copies the code after it into both arms, which slows
// a fused loop or stops it from vectorising, so the host selects with a mask.
template <class T> PM_FN T pick(bool condition, T a, T b) {
#ifdef __CUDACC__
    return condition ? a : b;
#else
    Bits<T> mask = -Bits<T>(condition);
    return from_bits(to_bits(b) ^ ((to_bits(a) ^ to_bits(b)) & mask));
#endif
}

// NaN passes through all three.
template <class T> PM_FN T at_most(T x, T limit) { return pick(limit < x, limit, x); }
template <class T> PM_FN T at_least(T x, T limit) { return pick(limit > x, limit, x); }
template <class T> PM_FN T clamp_size(T x, T limit) { return copysign(at_most(fabs(x), limit), x); }

}  // namespace pm::detail
