// Explicit vectors, for the few loops that the compiler does not vectorise well by itself.
#pragma once

#include "cpu/common.h"

namespace pm {

#if defined(__AVX512F__)
constexpr int register_bytes = 64, register_count = 32;
#elif defined(__AVX__)
constexpr int register_bytes = 32, register_count = 16;
#elif defined(__aarch64__)
constexpr int register_bytes = 16, register_count = 32;
#else
constexpr int register_bytes = 16, register_count = 16;
#endif

template <class T, int Lanes> struct VectorOf {
    typedef T Type __attribute__((vector_size(Lanes * sizeof(T))));
};
template <class T, int Lanes = 32 / sizeof(T)> using Vector = typename VectorOf<T, Lanes>::Type;

template <class T, class V, class Join> PM_FN T fold_lanes(V vector, Join join) {
    constexpr int lanes = sizeof(V) / sizeof(T);
    if constexpr (lanes == 2) {
        return join((T)vector[0], (T)vector[1]);
    } else {
        Vector<T, lanes / 2> halves[2];
        __builtin_memcpy(halves, &vector, sizeof vector);
        return fold_lanes<T>(join(halves[0], halves[1]), join);
    }
}

// A bit for each lane of a comparison, in lanes of 4 or 8 bytes. With AVX it has 32 bytes in all.
template <class Mask> PM_FN u32 lane_bits(Mask mask) {
#ifdef __AVX__
    if constexpr (sizeof mask[0] == 4) return __builtin_ia32_movmskps256((Vector<f32>)mask);
    else return __builtin_ia32_movmskpd256((Vector<f64>)mask);
#else
    Mask weights;
    for (int lane = 0; lane < int(sizeof mask / sizeof mask[0]); ++lane) weights[lane] = 1 << lane;
    using Lane = Choose<sizeof mask[0] == 4, i32, i64>;
    return fold_lanes<Lane>(mask & weights, [](auto a, auto b) PM_INLINE { return a | b; });
#endif
}

// Hides where a number or an address came from. GCC would keep all that can be derived from it in memory, or
// compute it in a vector, from which reading it back stalls. A loop with such a counter is neither unrolled nor
// vectorised, which saves compiling where that gains nothing.
template <class T> PM_FN T opaque(T value) {
    asm("" : "+r"(value));
    return value;
}

// Four floats of either kind as f64, or one.
using Wide = Vector<f64>;
template <class T> PM_FN Wide widened(const T* x, Wide) { return Wide{x[0], x[1], x[2], x[3]}; }
template <class T> PM_FN f64 widened(const T* x, f64) { return *x; }

// One core reads memory a third faster from four distant places than from one.
constexpr int interleaved_rows = 4;

// Of `count` rows, those that task number `task` interleaves. The last row stands in for any beyond it.
PM_FN i64 interleaved_row(i64 count, i64 task, int place) {
    return smaller(task + place * ceil_div(count, interleaved_rows), count - 1);
}

}  // namespace pm
