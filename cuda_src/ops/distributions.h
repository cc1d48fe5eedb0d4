// From random words to draws. `bits` does the 64-bit multiplications, which no CPU vectorises, and `values`
// the rest. Each parameter of a distribution travels in one 64-bit word.
//
// Nothing here is fused, so that pmat/_ops/random/numpy_draws.py can take the same steps to the same bits.
#pragma once

#include "math/arithmetic.h"
#include "math/log.h"
#include "ops/normal_coefficients.h"
#include "ops/philox.h"

namespace pm {

template <class T> struct Pair { T first, second; };

namespace detail {

// Exact for `bits` below 2^fraction_bits.
template <class T> PM_FN T whole_number(u64 bits) { return field_difference<T>((Bits<T>)bits, 0); }

// The word's leading bits, as many as T has digits, as a fraction in [0, 1).
template <class T> PM_FN T unit_fraction(u64 word) {
    constexpr int digits = Format<T>::fraction_bits + 1;
    return (T)(Choose<sizeof(T) == 4, i32, i64>)(word >> (64 - digits)) * (1 / T(1ull << digits));
}

// A fraction in (0, 1] from more bits than T has digits. The smallest ones make a normal's tails.
template <class T> PM_FN T fine_fraction(u64 word) {
    constexpr int leading = Format<T>::fraction_bits, more = 2 * leading < 64 ? leading : 64 - leading;
    const T fine = whole_number<T>(word << leading >> (64 - more)) + T(0.5);
    return (whole_number<T>(word >> (64 - leading)) + fine * (1 / T(1ull << more))) * (1 / integer_binade<T>);
}

// sqrt(-2 log u), by log(1 + f) = 2 atanh(f / (2 + f)).
template <class T> PM_FN T normal_radius(T u) {
    const LogReduction<T> reduced = reduce_normal_for_log(u);
    const T x = reduced.f / (reduced.f + 2), z = x * x;
    return sqrt((atanh_tail(z) * z * x + x) * -4 + reduced.k * (-2 * Constants<T>::ln2_high));
}

// A point on the unit circle. The leading bits give an angle in the first octant; the last three mirror it.
template <class T> PM_FN Pair<T> direction(u64 word) {
    const T x = (whole_number<T>(word >> (64 - Format<T>::fraction_bits)) + T(0.5)) * (1 / integer_binade<T>);
    const T z = x * x, sine = octant_sine(z) * x, cosine = octant_cosine(z) * z + 1;
    const Bits<T> mirrors = (Bits<T>)word, swap = (to_bits(sine) ^ to_bits(cosine)) & -(mirrors >> 2 & 1);
    constexpr int sign = 8 * sizeof(T) - 1;
    return {from_bits(to_bits(cosine) ^ swap ^ (mirrors << sign)),
            from_bits(to_bits(sine) ^ swap ^ (mirrors >> 1 << sign))};
}

}  // namespace detail

template <class T> struct Uniform {
    alignas(8) T low, width, largest;

    PM_FN Block bits(const Philox& philox, u64 index) const { return philox.block(main_stream, index); }
    PM_FN T value(u64 word) const {
        return detail::at_most(detail::unit_fraction<T>(word) * width + low, largest);
    }
    PM_FN Pair<T> values(u64 first, u64 second) const { return {value(first), value(second)}; }
};

// Box and Muller's method. A draw needs its neighbour's word too, which another distribution may have been
// given, so normals have a stream of their own.
template <class T> struct Normal {
    alignas(8) T mean, deviation;

    PM_FN Block bits(const Philox& philox, u64 index) const { return philox.block(normal_stream, index); }
    PM_FN Pair<T> values(u64 first, u64 second) const {
        const T radius = detail::normal_radius(detail::fine_fraction<T>(first));
        const Pair<T> point = detail::direction<T>(second);
        return {radius * point.first * deviation + mean, radius * point.second * deviation + mean};
    }
};

// low + floor(span * x), for a fraction x of 128 bits. A span of 0 stands for 2^64.
template <class T> struct Integers {
    u64 low, span;

    PM_FN Block bits(const Philox& philox, u64 index) const {
        const Block high_bits = philox.block(main_stream, index);
        Block offsets, remainders;
        bool may_carry = false;
        PM_UNROLL
        for (int lane = 0; lane < words_in_block; ++lane) {
            const Product scaled = full_product(high_bits.at[lane], span);
            offsets.at[lane] = span ? scaled.high : high_bits.at[lane];
            remainders.at[lane] = scaled.low;
            may_carry |= span > ~remainders.at[lane];
        }
        // The low half of x can matter in only span / 2^64 of draws, so it is seldom made.
        if (may_carry) {
            const Block low_bits = philox.block(low_bits_stream, index);
            PM_UNROLL
            for (int lane = 0; lane < words_in_block; ++lane) {
                offsets.at[lane] += full_product(low_bits.at[lane], span).high > ~remainders.at[lane];
            }
        }
        return offsets;
    }
    PM_FN Pair<T> values(u64 first, u64 second) const { return {(T)(low + first), (T)(low + second)}; }
};

struct Bernoulli {
    i64 threshold;  // The probability, in units of 2^-53.

    PM_FN Block bits(const Philox& philox, u64 index) const { return philox.block(main_stream, index); }
    PM_FN Pair<i32> values(u64 first, u64 second) const {
        return {(i64)(first >> 11) < threshold, (i64)(second >> 11) < threshold};
    }
};

}  // namespace pm
