// Exact steps of elementwise programs, in the forms that compile well for x86-64. The bits are those of math/.
#pragma once

#include "cpu/vectors.h"
#include "math/arithmetic.h"
#include "math/format.h"

namespace pm {

#if defined(__x86_64__) && !defined(__AVX512DQ__)
// No vector has this conversion, and one element at a time a branch is cheaper than the selections.
template <> PM_FN i64 cast<i64, f64>(f64 x) {
    if (__builtin_expect(fabs(x) < 0x1p63, true)) return (i64)x;
    return x > 0 ? highest<i64>() : x < 0 ? lowest<i64>() : 0;
}
#endif

#if defined(__AVX2__) && !defined(__AVX512DQ__)
// Nor this one. Each half goes into the fraction of a float, and only their sum rounds.
template <> PM_FN f64 cast<f64, i64>(i64 x) {
    const f64 high = from_bits((u64)x >> 32 ^ to_bits(0x1p84 + 0x1p63)) - (0x1p84 + 0x1p63 + 0x1p52);
    return high + from_bits(((u64)x & 0xffffffff) | to_bits(0x1p52));
}
#endif

#if defined(__AVX2__) && !defined(__clang__)
// GCC leaves complex numbers interleaved if both parts take the same steps. Else it spends half the time on shuffles.
PM_UNSEEN f32 signs_f32[] = {0, -0.0f};
PM_UNSEEN f64 signs_f64[] = {0, -0.0};
PM_FN f32 flipped_if(bool flips, f32 x) { return from_bits(to_bits(x) ^ to_bits(signs_f32[flips])); }
PM_FN f64 flipped_if(bool flips, f64 x) { return from_bits(to_bits(x) ^ to_bits(signs_f64[flips])); }

template <class T> PM_FN Complex<T> multiply(Complex<T> a, Complex<T> b) {
    return {a.re * b.re + a.im * flipped_if(true, b.im), a.im * b.re + a.re * flipped_if(false, b.im)};
}

PM_FN c64 conjugate(c64 z) { return {flipped_if(false, z.re), flipped_if(true, z.im)}; }
PM_FN c128 conjugate(c128 z) { return {flipped_if(false, z.re), flipped_if(true, z.im)}; }
#endif

#if defined(__AVX2__) && !defined(__AVX512BW__) && !defined(__clang__)
constexpr int packed_flags = 32;

// So many masks of 4 or 8 bytes, as bools. GCC would put the lanes back in order after every halving.
template <class Mask> PM_FN void pack_flags(u8* to, const Mask* masks) {
    const auto halved = [](auto a, auto b) PM_INLINE {
        return __builtin_ia32_packssdw256((Vector<i32>)a, (Vector<i32>)b);
    };
    const auto eight = [&](int first) PM_INLINE {
        if constexpr (sizeof(Mask) == 4) return load<Vector<i32>>(masks + first);
        else return halved(load<Vector<i32>>(masks + first), load<Vector<i32>>(masks + first + 4));
    };
    const auto bytes = __builtin_ia32_packsswb256(halved(eight(0), eight(8)), halved(eight(16), eight(24)));
    auto pairs = (Vector<i16>)__builtin_shuffle((Vector<i32>)bytes, Vector<i32>{0, 4, 1, 5, 2, 6, 3, 7});
    if constexpr (sizeof(Mask) == 8)
        pairs = __builtin_shuffle(pairs, Vector<i16>{0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15});
    store(to, pairs & 0x0101);
}
#else
constexpr int packed_flags = 0;
template <class Mask> void pack_flags(u8* to, const Mask* masks);
#endif

}  // namespace pm
