// Quicker forms of costly functions, for usual arguments. Wherever `holds`, `apply` has the bits of the general
// function. A record names its form in `usual`, and `WithUsual` chooses for each block of elements.
#pragma once

#include "cpu/map.h"
#include "math/bases.h"
#include "math/gamma.h"

namespace pm {

// A program with such a form, which takes each block in which it holds throughout.
template <class Program, class Usual> struct WithUsual;
constexpr int usual_block = 256;

template <class Program, class Usual> struct Loop<WithUsual<Program, Usual>> {
    template <class T, Step S, class... In>
    static PM_FN void run(i64 first, i64 count, const Run<T, S> to, const In... in) {
        for (i64 done = 0; done < count; done += usual_block) {
            const i64 start = first + done, length = smaller(usual_block, count - done);
            const Run<T, S> part{&to[done], to.stride};
            // It is as wide as an element, so that no vector has to be narrowed.
            detail::Unsigned<T> misses = !Usual::holds(in[start]...);
            for (i64 index = 0, end = misses ? 0 : length; index < end; ++index)
                misses |= !Usual::holds(in[start + index]...);
            if (misses) Loop<Program>::run(start, length, part, in...);
            else Loop<Usual>::run(start, length, part, in...);
        }
    }
};

}  // namespace pm

namespace pm::usual {

using namespace detail;

struct OfPositiveNormal {
    template <class T> static PM_FN bool holds(T x) { return (x >= Format<T>::least_normal) & isfinite(x); }
};

struct Log : OfPositiveNormal {
    template <class T> static PM_FN T apply(T x) { return log_of_reduced(reduce_normal_for_log(x)); }
};

struct Log2 : OfPositiveNormal {
    template <class T> static PM_FN T apply(T x) { return log2_of_reduced(reduce_normal_for_log(x)); }
};

struct Log10 : OfPositiveNormal {
    template <class T> static PM_FN T apply(T x) { return log10_of_reduced(reduce_normal_for_log(x)); }
};

struct Power {
    template <class T> static PM_FN bool holds(T x, T y) { return OfPositiveNormal::holds(x) & isfinite(y); }
    template <class T> static PM_FN T apply(T x, T y) { return pick(y == 2, x * x, pow_of_nonnegative<true>(x, y)); }
};

struct Gamma : OfPositiveNormal {
    template <class T, class W = CarrierFor<T>> static PM_FN T apply(T x) {
        return T(Carried<W>::exp(carried_log_gamma<W>(x, false)));
    }
};

struct LogGamma : OfPositiveNormal {
    template <class T, class W = CarrierFor<T>> static PM_FN T apply(T x) {
        return T(Carried<W>::rounded(carried_log_gamma<W>(x, false)));
    }
};

// Vectors of two 64-bit lanes gain too little to pay for the test.
#ifdef __AVX2__
constexpr bool has_wide_lanes = true;
#else
constexpr bool has_wide_lanes = false;
#endif

// No vector divides integers, but floats hold small ones exactly. Adding `rounder` leaves an integer in the low bits.
template <class T> struct AsFloat {
    using F = Choose<sizeof(T) < 4, f32, f64>;
    static constexpr F rounder = F(1.5) * integer_binade<F>;

    static PM_FN bool fits(T x) {
        return sizeof(T) < 8 || (has_wide_lanes && ((u64)x + ((u64)is_signed<T> << 48)) >> 49 == 0);
    }
    static PM_FN T nearest(F x) { return T(to_bits(x + rounder) - to_bits(rounder)); }
    static PM_FN F of(T x) {
        if constexpr (sizeof(T) < 4 || is_same<T, i32>) return F(x);
        else return from_bits((u64)x + to_bits(rounder)) - rounder;
    }
};

struct Quotient {
    template <class T> static PM_FN bool holds(T a, T b) {
        if constexpr (is_float<T>) return (fabs(a) < fabs(b) * (integer_binade<T> / 4)) & isfinite(b);
        else return AsFloat<T>::fits(a) & AsFloat<T>::fits(b) & (b > 0);
    }

    template <class T> static PM_FN T apply(T a, T b) {
        if constexpr (is_float<T>) {
            const T guess = floor(a / b);  // Right, or one too large.
            return guess - pick(fma(-guess, b, a) * copysign(T(1), b) < 0, T(1), T(0));
        } else {
            // Moved so, the quotient is within 1/2 - 1/2b of its floor, which leaves room for the roundings.
            const auto divisor = AsFloat<T>::of(b);
            return AsFloat<T>::nearest((AsFloat<T>::of(a) - (divisor - 1) / 2) * (1 / divisor));
        }
    }
};

struct Remainder : Quotient {
    template <class T> static PM_FN T apply(T a, T b) {
        if constexpr (is_float<T>) {
            const T rest = fma(-floor(a / b), b, a);
            return copysign(pick(rest * copysign(T(1), b) < 0, rest + b, rest), b);
        } else {
            return subtract(a, multiply(Quotient::apply(a, b), b));
        }
    }
};

struct NearestMultiple {
    template <class T> static PM_FN bool holds(T x, u64 unit) { return AsFloat<T>::fits(x) & AsFloat<u64>::fits(unit); }
    template <class T> static PM_FN T apply(T x, u64 unit) {
        return multiply(AsFloat<T>::nearest(AsFloat<T>::of(x) / AsFloat<u64>::of(unit)), T(unit));
    }
};

template <bool FirstIsHighest> struct PackedFlags;

}  // namespace pm::usual

// This form always holds. One instruction packs 32 flags, but no compiler finds it.
template <class Program, bool FirstIsHighest>
struct pm::Loop<pm::WithUsual<Program, pm::usual::PackedFlags<FirstIsHighest>>> {
    template <class Out, class In> static PM_FN void run(i64 first, i64 count, const Out to, const In in) {
        i64 done = 0;
#ifdef __AVX2__
        if constexpr (width_of<Out> == 1 && width_of<In> == 8) {
            constexpr u64 reversed = 0x0001020304050607, next = 0x0808080808080808;
            const auto order = (Vector<char>)Vector<u64>{reversed, reversed + next, reversed, reversed + next};
            for (; done + 4 <= count; done += 4) {
                const auto signs = (Vector<char>)(load<Vector<u64>>(&in[first + done]) << 7);
                const auto placed = FirstIsHighest ? __builtin_ia32_pshufb256(signs, order) : signs;
                store<i32>(&to[done], __builtin_ia32_pmovmskb256(placed));
            }
        }
#endif
        for (; done < count; ++done) to[done] = Program::apply(in[first + done]);
    }
};
